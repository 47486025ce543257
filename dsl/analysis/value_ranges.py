"""The least and the greatest value of an integer expression, from its types, masks and shifts."""

from __future__ import annotations

from typing import NamedTuple

from akg.dsl.ir.expression import Apply, Cast, Constant, Expression, IndexValue, Select
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.traversal import Part, walk
from akg.dsl.ir.types import Type


class ValueRange(NamedTuple):
    low: int
    high: int

    @classmethod
    def of_type(cls, type: Type) -> ValueRange:
        return cls(int(type.lowest), int(type.highest))

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def fits(self, type: Type) -> bool:
        return type.lowest <= self.low and self.high <= type.highest

    def less(self, shift: int) -> ValueRange:
        return ValueRange(self.low - shift, self.high - shift)


def value_range(value: Expression, ranges: Ranges) -> ValueRange:
    """What may wrap around has the whole range of its type."""
    found: dict[Part, ValueRange] = {}
    for node in walk(value):
        if isinstance(node, Expression) and not node.type.is_float:
            exact = _unwrapped(node, found, ranges)
            found[node] = exact if exact and exact.fits(node.type) else ValueRange.of_type(node.type)
    return found[value]


def _unwrapped(node: Expression, found: dict[Part, ValueRange], ranges: Ranges) -> ValueRange | None:
    match node:
        case Constant(number):
            return ValueRange(int(number), int(number))
        case IndexValue(position):
            low, high = ranges.lowest(position), ranges.highest(position)
            return ValueRange(int(low), int(high)) if high - low < 1 << 32 else None
        case Cast(value):
            return found.get(value)
        case Select(_, then, otherwise):
            return _hull(*found[then], *found[otherwise])
        case Apply("neg", [value]):
            return _hull(*(-end for end in found[value]))
        case Apply(operation, [left, right]) if node.type.is_integer:
            return _combined(operation, found[left], found[right], node.type)
    return None


def _combined(operation: str, a: ValueRange, b: ValueRange, type: Type) -> ValueRange | None:
    is_shift = b.low >= 0 and b.high < type.bits
    match operation:
        case "add":
            return ValueRange(a.low + b.low, a.high + b.high)
        case "sub":
            return ValueRange(a.low - b.high, a.high - b.low)
        case "mul":
            return _hull(*(x * y for x in a for y in b))
        case "min":
            return ValueRange(min(a.low, b.low), min(a.high, b.high))
        case "max":
            return ValueRange(max(a.low, b.low), max(a.high, b.high))
        case "shl" if is_shift:
            return _hull(*(x << y for x in a for y in b))
        case "shr" if is_shift:
            return _hull(*(x >> y for x in a for y in b))
        case "and" if max(a.low, b.low) >= 0:
            return ValueRange(0, min(each.high for each in (a, b) if each.low >= 0))
        case "or" | "xor" if min(a.low, b.low) >= 0:
            return ValueRange(0, (1 << max(a.high, b.high).bit_length()) - 1)
        case "floordiv" if b.low > 0:
            return _hull(*(x // y for x in a for y in b))
        case "mod" if b.low > 0:
            return ValueRange(0, b.high - 1)
    return None


def _hull(*ends: int) -> ValueRange:
    return ValueRange(min(ends), max(ends))
