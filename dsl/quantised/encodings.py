"""Chooses the instruction for a product, and how each operand is stored for it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from akg.dsl.analysis.value_ranges import ValueRange, value_range
from akg.dsl.ir.expression import Expression, constant
from akg.dsl.ir.index import ceiling
from akg.dsl.ir.types import Type
from akg.dsl.quantised.operands import NO_ZERO_POINT, minus
from akg.dsl.quantised.products import QuantisedProduct
from akg.dsl.target import BF16_DOT, DotProduct

# The widths of the bit planes that hold a code, lowest bits first. A plane's fields fill its words.
_PLANES = ((1,), (2,), (2, 1), (4,), (4, 1), (4, 2))
_LONGEST_RUN = 8  # words that are summed in 16 bits; a longer run saves next to nothing
_FLOATS = DotProduct(left=Type.F32, right=Type.F32)


@dataclass(frozen=True)
class Encoding:
    """Each operand is stored as its codes less its shift."""

    dot: DotProduct
    left_type: Type
    left_shift: Expression
    right_shift: int
    planes: tuple[int, ...]  # unsigned bit fields; with none, the right codes are stored as `right_type`
    right_type: Type
    run: int  # the words of a step, if the depth allows; a saturating instruction sums that many before it widens

    @property
    def terms_per_word(self) -> int:
        return 4 // self.left_type.bytes

    def terms_per_step(self, product: QuantisedProduct) -> int:
        """In one pass of the reduction's loop, which reads whole words of every plane."""
        fewest = 32 // min(self.planes) if self.planes else self.terms_per_word
        words = ceiling(product.depth.extent, self.terms_per_word).known or 1
        return product.block or max(fewest, math.gcd(words, self.run) * self.terms_per_word)


def choose_encoding(product: QuantisedProduct, dots: Sequence[DotProduct]) -> Encoding | None:
    """By the first instruction that is exact for the operands' ranges. A left zero point costs column sums."""
    if product.left.is_bf16:
        return Encoding(BF16_DOT, Type.I16, NO_ZERO_POINT, 0, (), Type.I16, 1) if BF16_DOT in dots else None
    for dot in [_FLOATS] if product.left.codes.type is Type.F32 else [dot for dot in dots if dot.left.is_integer]:
        if options := list(_encodings(product, dot)):
            return min(options, key=lambda option: option.left_shift is not product.left.zero_point)
    return None


def _encodings(product: QuantisedProduct, dot: DotProduct) -> Iterator[Encoding]:
    right = value_range(product.right.codes, product.ranges)
    planes = _planes_for(right, product.block)
    for left_type, lane_type in dict.fromkeys([(dot.left, dot.right), (dot.right, dot.left)]):
        # Wide lanes are filled from bytes as they are read.
        narrowest = [Type.I8, Type.I16] if lane_type.bytes > 1 else [lane_type]
        right_type = next((type for type in narrowest if _shift_into(right, type) is not None), None)
        if right_type is None or not (left_shift := _left_shift(product, left_type)):
            continue
        right_shift = right.low if planes else _shift_into(right, right_type) or 0
        run = dot.words
        if dot.saturates:
            left = value_range(minus(product.left.codes, left_shift), product.ranges)
            run = int(Type.I16.highest) // max(1, 2 * left.magnitude * right.less(right_shift).magnitude)
        if run:
            run = min(_LONGEST_RUN, 1 << run.bit_length() - 1)
            yield Encoding(dot, left_type, left_shift, right_shift, planes, right_type, run)


def _left_shift(product: QuantisedProduct, type: Type) -> Expression | None:
    """The zero point itself, if the differences fit the type."""
    left = product.left
    if type.is_float:
        return NO_ZERO_POINT
    if value_range(minus(left.codes, left.zero_point), product.ranges).fits(type):
        return left.zero_point
    shift = _shift_into(value_range(left.codes, product.ranges), type)
    return None if shift is None else constant(shift, Type.I32)


def _shift_into(codes: ValueRange, type: Type) -> int | None:
    return next((shift for shift in (0, codes.low - int(type.lowest)) if codes.less(shift).fits(type)), None)


def _planes_for(codes: ValueRange, block: int | None) -> tuple[int, ...]:
    bits = (codes.high - codes.low).bit_length()
    return next((planes for planes in _PLANES if sum(planes) >= bits and (block or 32) * min(planes) >= 32), ())
