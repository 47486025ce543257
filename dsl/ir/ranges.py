"""Quick bounds on indices from the ranges of the axes around them, and the simplifications that follow."""

from __future__ import annotations

import math
from collections.abc import Iterable

from akg.dsl.ir.expression import (
    FALSE,
    TRUE,
    Apply,
    Axis,
    Constant,
    Expression,
    Load,
    Reduction,
    Select,
    index_of,
    is_index,
)
from akg.dsl.ir.index import Atom, Checked, Data, Greatest, Index, Least, Quotient, Remainder, Symbol, index
from akg.dsl.ir.node import memoised
from akg.dsl.ir.traversal import Rewriter, substitute, walk
from akg.dsl.ir.types import Type

_EFFORT = 150  # steps for one question. Each min or max doubles the cases; after this many, plain intervals will do
_LARGEST_STUDIED = 60  # atoms of an index; a larger one gets its plain interval at once
_DEEPEST_QUESTION = 3  # questions about the sides of atoms within one another, each with an effort of its own


class Ranges:
    """Sound but incomplete, and far quicker than isl. A symbol that is no axis is a size: it is not negative."""

    def __init__(self, axes: Iterable[Axis] = ()) -> None:
        self.axes = tuple(axes)
        self.extents = {axis.symbol: axis.extent for axis in self.axes}
        self.known: dict[Index, float] = {}
        self.intervals: dict[Atom, tuple[float, float]] = {}
        self.effort: int | None = None  # what is left for the question at hand
        self.depth = 0

    def inside(self, axes: Iterable[Axis]) -> Ranges:
        return Ranges((*self.axes, *axes))

    def lowest(self, value: Index) -> float:
        if not value.terms:
            return value.constant
        if value in self.known:
            return self.known[value]
        if self.effort is None:
            self.effort = _EFFORT >> 2 * self.depth if self.depth < _DEEPEST_QUESTION else 0
            self.depth += 1
            self.known[value] = self._lowest(value)
            self.effort, self.depth = None, self.depth - 1
            return self.known[value]
        self.effort -= 1
        bound = self._lowest(value) if self.effort > 0 else self._interval(value)[0]
        if self.effort > 0:
            self.known[value] = bound
        return bound

    def highest(self, value: Index) -> float:
        return -self.lowest(-value)

    def within(self, value: Index, size: Index) -> bool:
        return self.lowest(value) >= 0 and self.lowest(size - value) >= 1

    def is_safe(self, load: Load) -> bool:
        """Whether the load is in range at every point, whatever conditions surround it."""
        return all(map(self.within, load.subscripts, load.tensor.shape))

    def _lowest(self, value: Index) -> float:
        if value.size > _LARGEST_STUDIED:
            return self._interval(value)[0]
        linear = [(product[0], n) for product, n in value.terms if len(product) == 1]
        choices = [(atom, n) for atom, n in linear if isinstance(atom, Least | Greatest)]
        if choices:
            atom, n = choices[0]
            cases = [self.lowest(value + (side - index(atom)) * n) for side in (atom.left, atom.right)]
            return min(cases) if isinstance(atom, Least) == (n > 0) else max(cases)
        best = self._interval(value)[0]
        for axis in reversed(self.axes):
            if axis.symbol in value.symbols and axis.symbol not in axis.extent.symbols:
                if direction := _direction(value, axis.symbol):
                    extreme = index(0) if direction > 0 else axis.extent - 1
                    return max(best, self.lowest(substitute(value, {axis.symbol: extreme})))
                break
        for term, n in linear:
            if isinstance(term, Quotient) and (divisor := term.right.known) and n % divisor == 0:
                unrounded = (term.left - (divisor - 1) * (n > 0)) * (n // divisor)
                return max(best, self.lowest(value - index(term) * n + unrounded))
        return best

    def _interval(self, value: Index) -> tuple[float, float]:
        low = high = value.constant + 0
        for product, n in value.terms:
            ends: list[float] = [n]
            for atom in product:
                if atom not in self.intervals:
                    effort, self.effort = self.effort, None
                    self.intervals[atom], self.effort = self._atom(atom), effort
                ends = [a * b if a and b else 0 for a in (min(ends), max(ends)) for b in self.intervals[atom]]
            low, high = low + min(ends), high + max(ends)  # type: ignore[assignment]
        return low, high

    def _atom(self, atom: Atom) -> tuple[float, float]:
        match atom:
            case Symbol():
                extent = self.extents.get(atom)
                return 0, math.inf if extent is None or atom in extent.symbols else max(self.highest(extent) - 1, 0)
            case Data():
                return -math.inf, math.inf
            case Checked(_, size):
                return 0, max(self.highest(size) - 1, 0)
        low, high = self.lowest(atom.left), self.highest(atom.left)
        match atom:
            case Least() | Greatest():
                pick = min if isinstance(atom, Least) else max
                return pick(low, self.lowest(atom.right)), pick(high, self.highest(atom.right))
            case Quotient() if divisor := atom.right.known:
                return low if math.isinf(low) else low // divisor, high if math.isinf(high) else high // divisor
            case Quotient() if low >= 0 and self.lowest(atom.right) >= 0:
                return 0, high
            case Remainder() if self.lowest(atom.right) >= 0:
                return 0, max(self.highest(atom.right) - 1, 0)
        return -math.inf, math.inf


def _direction(value: Index, variable: Symbol) -> int:
    """1 if the value never falls as the variable grows, -1 if it never rises, else 0."""
    signs = set()
    for product, n in value.terms:
        moving = [atom for atom in product if variable in index(atom).symbols]
        if moving == [variable] and all(isinstance(atom, Symbol) for atom in product):
            signs.add(1 if n > 0 else -1)
        elif moving and isinstance(atom := product[0], Quotient) and len(product) == 1 and atom.right.known:
            signs.add(_direction(atom.left, variable) * (1 if n > 0 else -1))
        elif moving:
            return 0
    return signs.pop() if len(signs) == 1 else 0


@memoised
def without_remainders(value: Index) -> Index:
    """With `a % b` written as `a - a // b * b`, so that a position cut up by a reshape adds up again."""

    def expand(atom: Atom) -> Index:
        if isinstance(atom, Remainder) and atom.right.known:
            return without_remainders(atom.left) - _one_quotient(atom.left, atom.right) * atom.right
        if isinstance(atom, Quotient) and atom.right.known:
            return _one_quotient(atom.left, atom.right)
        return index(atom)

    return value.map_atoms(expand)


def _one_quotient(left: Index, divisor: Index) -> Index:
    """`left // divisor`, where `(a // b + c) // d` is written as `(a + b * c) // (b * d)`."""
    factors = [divisor.constant, left.constant, *(factor for _, factor in left.terms)]
    for product, factor in left.terms if left.is_pure else ():
        match product:
            case [Quotient(a, b) as inner] if factor == 1 and 0 < (b.known or 0) * max(map(abs, factors)) < 1 << 31:
                return (a + (left - index(inner)) * b) // (b * divisor)
    return left // divisor


class Simplifier(Rewriter):
    """Removes the `//`, `%`, `min`, `max`, checks and conditions that the ranges decide."""

    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self.ranges = ranges

    def skips(self, node: Expression | Index) -> bool:
        return type(node) is Index and node.has_only_symbols

    def visit(self, node: Expression) -> Expression:
        if isinstance(node, Reduction):
            axes = tuple(Axis(a.symbol, self._inside(node.axes[:n])(a.extent)) for n, a in enumerate(node.axes))
            inner = self._inside(axes)
            return self.expression(Reduction(node.kind, axes, inner(node.value), inner(node.where)))
        return super().visit(node)

    def _inside(self, axes: tuple[Axis, ...]) -> Simplifier:
        return type(self)(self.ranges.inside(axes)) if axes else self

    def expression(self, node: Expression) -> Expression:
        match node:
            case Load(tensor, subscripts):
                return Load(tensor, tuple(map(_rejoin, subscripts)))
            case Select(condition, Constant() as then, otherwise) if then is otherwise and not _checks(condition):
                return then
            case Apply("lt" | "le" | "eq" | "ne" as test, sides) if is_index_test(node):
                gap = index_of(sides[1]) - index_of(sides[0])
                low, high = self.ranges.lowest(gap), self.ranges.highest(gap)
                if test in ("eq", "ne"):
                    return node if low <= 0 <= high else TRUE if test == "ne" else FALSE
                return TRUE if low >= (test == "lt") else FALSE if high < (test == "lt") else node
        return node

    def atom(self, node: Atom) -> Index:
        match node:
            case Checked(position, size) if self.ranges.within(position, size):
                return position
            case Least(left, right) | Greatest(left, right) if is_pure(left + right):
                if self.ranges.lowest(right - left) >= 0:
                    return left if isinstance(node, Least) else right
                if self.ranges.lowest(left - right) >= 0:
                    return right if isinstance(node, Least) else left
            case Quotient(left, right) | Remainder(left, right) if is_pure(left):
                if parts := self._divide(_rejoin(left), right):
                    return parts[isinstance(node, Remainder)]
        return index(node)

    def _divide(self, value: Index, divisor: Index) -> tuple[Index, Index] | None:
        """The quotient and remainder, if `value` is `high * unit + low` with `low < unit`, a factor of the divisor."""
        if self.ranges.within(value, divisor):
            return index(0), value
        if whole := divisor.known:
            least, most = self.ranges.lowest(value), self.ranges.highest(value)
            if whole > 0 and most - least < whole and (quotient := int(least) // whole) == int(most) // whole:
                return index(quotient), value - quotient * whole
            for unit in sorted({math.gcd(n, whole) for _, n in value.terms} - {1}, reverse=True):
                high, low = value.divide(unit)
                if self.ranges.within(low, index(unit)):
                    return self(high // (whole // unit)), self(high % (whole // unit)) * unit + low
        elif isinstance(size := divisor.atom, Symbol):
            low = substitute(value, {size: index(0)})
            high = substitute(value - low, {size: index(1)})
            if high * divisor + low is value and self.ranges.within(low, divisor):
                return high, low
        return None


def is_index_test(node: Expression) -> bool:
    """Whether this compares two indices that read no data."""
    return (
        isinstance(node, Apply)
        and node.type is Type.BOOL
        and len(node.operands) == 2
        and all(is_index(side) and is_pure(index_of(side)) for side in node.operands)
    )


def is_pure(value: Index) -> bool:
    """Whether it reads no data and checks nothing. What does may wrap around or fault, so it is left as it is."""
    return value.is_pure


def _checks(value: Expression) -> bool:
    return any(isinstance(node, Checked) for node in walk(value))


def _rejoin(value: Index) -> Index:
    joined = without_remainders(value)
    return (
        joined
        if len(joined.atoms) < len(value.atoms) and not any(isinstance(a, Quotient) for a in joined.atoms)
        else value
    )
