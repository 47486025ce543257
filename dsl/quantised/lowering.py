"""Writes one quantised product as copies of its operands, a sum of dot products, and the corrections of that sum.

With `l` and `r` the stored codes and `zl` and `zr` their zero points,

    sum((l - zl) * (r - zr)) = sum(l * r) - zr * sum(l - zl) - zl * sum(r)

so only the first sum runs over both rows and columns. Scales and offsets apply to the whole of each block.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from akg.dsl.analysis.value_ranges import value_range
from akg.dsl.ir.expression import (
    TRUE,
    Apply,
    Axis,
    Cast,
    Expression,
    Load,
    Reduction,
    apply,
    cast,
    compare,
    constant,
    select,
)
from akg.dsl.ir.index import Index, Quotient, Symbol, ceiling, index, least
from akg.dsl.ir.program import Assign
from akg.dsl.ir.ranges import Simplifier
from akg.dsl.ir.traversal import loads, substitute, walk
from akg.dsl.ir.types import Type
from akg.dsl.ir.words import PACK, PAIRS, WIDEN
from akg.dsl.quantised.encodings import Encoding
from akg.dsl.quantised.operands import NO_OFFSET, is_number, minus, negated, plus, times
from akg.dsl.quantised.products import STEP, QuantisedProduct

# Defines a local over those of the axes that the value uses, and gives its element. It takes the end of a name.
Store = Callable[[str, Sequence[Axis], Expression], Load]

_PANEL, _LANE, _WORD, _TERM, _GROUP = (Symbol(f"@{name}") for name in ("panel", "lane", "word", "term", "group"))
_TWO_ONES, _SIGN_BITS = constant(0x10001, Type.I32), constant(0x80808080, Type.I32)


def _number(value: int) -> Expression:
    return constant(value, Type.I32)


class ProductLowering:
    def __init__(
        self, statement: Assign, product: QuantisedProduct, encoding: Encoding, width: int, store: Store
    ) -> None:
        """`width` is that of a panel."""
        self.statement, self.product, self.encoding, self.width, self.store = statement, product, encoding, width, store
        self.terms = encoding.terms_per_step(product)
        self.step = Axis(STEP, ceiling(product.depth.extent, self.terms))
        self.depth = Axis(product.depth.symbol, self.step.extent * self.terms)  # padded to whole steps
        self.reduced = (*product.outer, self.step)
        self.others = [axis for axis in statement.axes if axis is not product.columns]
        self.is_float = encoding.left_type.is_float
        self.nothing = constant(0, Type.F32 if encoding.dot.left.is_float else Type.I32)
        self.simplify = Simplifier(product.ranges.inside([self.step, self.depth]))

        self.left_zero = minus(product.left.zero_point, encoding.left_shift)
        self.left_zero = _number(0) if encoding.left_shift is product.left.zero_point else self.left_zero
        self.left = self._left_codes()
        self.right_zero = self._right_factor(minus(product.right.zero_point, _number(encoding.right_shift)))
        self.right = self._right_words()

    def result(self) -> Assign:
        """The statement that takes the place of the original, after those that were stored."""
        axes, type = [*self.others, self.product.columns], self.statement.target.type
        if self.product.block:
            value: Expression = self.store("dots", axes, Reduction("sum", self.reduced, self._corrected(None), TRUE))
        else:
            dots = self._dots(self.nothing)
            value = self._corrected(self.store("dots", axes, Reduction("sum", self.reduced, dots, TRUE)))
        return replace(self.statement, value=cast(value, type))

    # The left operand

    def _left_codes(self) -> Load:
        """With the depth innermost, and zeros beyond its end."""
        product, depth, left = self.product, self.depth, self.product.left
        codes = left.codes if self.is_float else minus(left.codes, self._by_term(self.encoding.left_shift))
        codes = self._zero_beyond_end(codes)
        axes = [*self.others, *product.outer, *product.windows, depth]
        if isinstance(codes, Cast) and codes.value.type is self.encoding.left_type:
            codes = codes.value  # a plain copy can be dropped, if its source ends up in the same layout
        stored = self.store("left", axes, cast(codes, self.encoding.left_type))
        placed = substitute(stored, {axis.symbol: at for axis, at in product.windows.items()})
        assert isinstance(placed, Load)
        return placed

    def _zero_beyond_end(self, term: Expression) -> Expression:
        is_inside = compare("lt", self.depth.index, self.product.depth.extent)
        return self.simplify(select(is_inside, term, constant(0, term.type)))

    def _by_term(self, value: Expression) -> Expression:
        return substitute(value, {STEP: self.depth.index // self.terms})

    def _left_word(self, first: int) -> Expression:
        start = self.step.index * self.terms + first
        terms = [substitute(self.left, {self.depth.symbol: start + n}) for n in range(self.encoding.terms_per_word)]
        return terms[0] if self.is_float else apply(PACK, *(cast(term, Type.I32) for term in terms))

    def _left_factor(self, value: Expression) -> Expression:
        return self.store("factor", [*self.others, *self.reduced], value) if loads(value) else value

    def _block_sum(self, term: Expression) -> Expression:
        """Over one block, or over all the terms."""
        term = self._zero_beyond_end(term)
        if not self.product.block:
            return Reduction("sum", (*self.product.outer, self.depth), term, TRUE)
        within = Axis(_TERM, index(self.terms))
        term = substitute(term, {self.depth.symbol: self.step.index * self.terms + within.index})
        return Reduction("sum", (within,), term, TRUE)

    def _row_sum(self) -> Expression:
        term = self.left if self.is_float else minus(cast(self.left, Type.I32), self.left_zero)
        return self._left_factor(self._block_sum(term))

    # The right operand

    def _right_code(self, position: Index, is_shifted: bool = True) -> Expression:
        """Beyond the end, where the left operand is zero, any code will do."""
        product = self.product
        is_whole = self.depth.extent is product.depth.extent
        at = position if is_whole else least(position, product.depth.extent - 1)
        code = substitute(product.right.codes, {self.depth.symbol: at})
        return minus(code, _number(self.encoding.right_shift)) if is_shifted else code

    def _in_panels(self, name: str, inner: Sequence[Axis], value: Expression) -> Expression:
        """Stores a value of each column as `[..., column // width, *inner, column % width]`."""
        columns = self.product.columns
        panel, lane = Axis(_PANEL, ceiling(columns.extent, self.width)), Axis(_LANE, index(self.width))
        column = panel.index * self.width + lane.index
        column = column if (columns.extent % self.width).known == 0 else least(column, columns.extent - 1)
        stored = self.store(name, [*self.others, panel, *inner, lane], substitute(value, {columns.symbol: column}))
        return substitute(stored, {_PANEL: columns.index // self.width, _LANE: columns.index % self.width})

    def _right_words(self) -> list[Expression]:
        """The codes of one step, as the instruction takes them."""
        encoding, group = self.encoding, self.encoding.terms_per_word
        if encoding.planes:
            planes = [self._plane(bits, sum(encoding.planes[:n])) for n, bits in enumerate(encoding.planes)]
            return [reduce(lambda low, high: apply("or", low, high), parts) for parts in zip(*planes, strict=True)]
        stored = Type(f"i{encoding.right_type.bits * group}")
        absent = [_number(0)] * (4 // encoding.right_type.bytes - group)
        flips_signs = group == 4 and abs(encoding.right_shift) == 128  # which it can do to a whole word at once
        codes = [self._right_code(index(_WORD) * group + n, not flips_signs) for n in range(group)]
        packed = apply(PACK, *codes, *absent) if group > 1 else codes[0]
        words = self._stored_words(cast(apply("xor", packed, _SIGN_BITS) if flips_signs else packed, stored), group)
        return [apply(WIDEN, word) if absent and group > 1 else word for word in words]

    def _stored_words(self, word: Expression, terms: int) -> list[Expression]:
        """Those of one step, where each holds this many terms."""
        count = self.terms // terms
        stored = self._in_panels("words", [*self.product.outer, Axis(_WORD, self.step.extent * count)], word)
        return [cast(substitute(stored, {_WORD: self.step.index * count + n}), Type.I32) for n in range(count)]

    def _plane(self, bits: int, lowest_bit: int) -> list[Expression]:
        """Some bits of each code. A word's fields lie so that one shift and one mask give an operand."""
        group, fields = self.encoding.terms_per_word, 32 // bits
        shifts = fields // group
        codes = [
            self._right_code(index(_WORD) * fields + n * group + lane) for lane in range(group) for n in range(shifts)
        ]
        words = self._stored_words(apply(PACK, *(_shifted(code, lowest_bit) for code in codes)), fields)
        mask = _number(sum((1 << bits) - 1 << lowest_bit + 32 // group * lane for lane in range(group)))
        # Unsigned, so that a shift brings in no copies of the sign.
        moved = [_shifted(cast(word, Type.U32), bits * n - lowest_bit) for word in words for n in range(shifts)]
        return [apply("and", cast(word, Type.I32), mask) for word in moved]

    def _right_factor(self, value: Expression) -> Expression:
        """Stores a scale, a zero point or an offset. One for each block is stored in its narrow parts."""
        columns = self.product.columns
        if not loads(value):
            return value
        if columns.symbol not in value.symbols or value.symbols.isdisjoint(axis.symbol for axis in self.reduced):
            return self.store("factor", [*self.others, *self.reduced, columns], value)
        match value:
            case Apply("mul" | "div" | "add" | "sub" | "neg" as operation, operands) if value.type.is_float:
                return apply(operation, *map(self._right_factor, operands))
            case Cast(inner, type) if inner.type.is_half or (type.is_float and inner.type.is_integer):
                return cast(self._right_factor(inner), type)
        type = value.type
        if type.is_integer:
            codes = value_range(value, self.product.ranges)
            type = next(each for each in (Type.I8, Type.U8, Type.I16, Type.U16, type) if codes.fits(each))
        shared, value = self._steps_alike(value)
        groups = Axis(_GROUP, ceiling(self.step.extent, shared))
        stored = self._in_panels("factors", [*self.product.outer, groups], cast(value, type))
        return cast(substitute(stored, {_GROUP: self.step.index // shared}), value.type)

    def _steps_alike(self, value: Expression) -> tuple[int, Expression]:
        """How many steps in a row have one value, and that value for each such group."""
        divisors = {node.right.known or 1 for node in walk(value) if isinstance(node, Quotient)}
        for count in sorted(divisors - {1}, reverse=True):
            ranges = self.product.ranges.inside([Axis(_TERM, index(count))])
            grouped = Simplifier(ranges)(substitute(value, {STEP: index(_GROUP) * count + index(_TERM)}))
            if _TERM not in grouped.symbols:
                return count, grouped
        return 1, substitute(value, {STEP: index(_GROUP)})

    def _column_sum(self) -> Expression:
        return self._right_factor(self._block_sum(self._right_code(self.depth.index)))

    # The product

    def _dots(self, total: Expression) -> Expression:
        """`total` plus the products of one step."""
        encoding, dot = self.encoding, self.encoding.dot
        # Floats need no row sums, whose rounding would spoil a small result.
        rights = [cast(minus(word, self.right_zero), Type.F32) for word in self.right] if self.is_float else self.right
        pairs = [(self._left_word(n * encoding.terms_per_word), right) for n, right in enumerate(rights)]
        pairs = pairs if encoding.left_type is dot.left else [pair[::-1] for pair in pairs]
        if not dot.saturates:
            return reduce(lambda sums, pair: apply(f"dot_{dot.left}_{dot.right}", sums, *pair), pairs, total)
        for first in range(0, len(pairs), encoding.run):
            halves = reduce(lambda sums, pair: apply(PAIRS, sums, *pair), pairs[first:][: encoding.run], _number(0))
            total = apply("dot_i16_i16", total, halves, _TWO_ONES)
        return total

    def _corrected(self, dots: Expression | None) -> Expression:
        """The sum of a block's terms, from that of its stored codes. Without `dots`, the block is one step."""
        left, right = self.product.left, self.product.right
        correction: Expression = self.nothing
        if not (self.is_float or is_number(self.right_zero, 0)):
            correction = times(negated(self.right_zero), self._row_sum())
            is_per_row = self.product.columns.symbol not in correction.symbols
            correction = self._left_factor(correction) if is_per_row else correction
        if not is_number(self.left_zero, 0):
            correction = minus(correction, times(self._left_factor(self.left_zero), self._column_sum()))
        total = plus(dots, correction) if dots else self._dots(correction)
        if self.statement.target.type.is_integer:
            return total
        scale = times(self._left_factor(left.scale), self._right_factor(right.scale))
        total = apply("mul", cast(total, Type.F32), scale)
        if right.offset is NO_OFFSET:
            return total
        scaled_sum = self._left_factor(apply("mul", cast(self._row_sum(), Type.F32), left.scale))
        return apply("add", total, apply("mul", scaled_sum, self._right_factor(right.offset)))


def _shifted(value: Expression, right: int) -> Expression:
    """To the right, or for a negative count to the left."""
    return apply("shr" if right > 0 else "shl", value, constant(abs(right), value.type)) if right else value
