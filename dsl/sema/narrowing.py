"""Keeps a size or an index from wrapping around when it takes the type of a narrower tensor.

A constant is checked at once. Any other number is marked with a RangeConstraint, since the points at which it is
evaluated are not known until its statement is complete. `prove/overflow.py` resolves those marks.
"""

from __future__ import annotations

from dataclasses import dataclass

from akg.dsl.errors import Span
from akg.dsl.ir.expression import (
    Apply,
    Cast,
    Constant,
    Expression,
    IndexValue,
    apply,
    cast,
    index_of,
    value_of,
)
from akg.dsl.ir.index import Checked, Site, index
from akg.dsl.ir.ranges import is_pure
from akg.dsl.ir.traversal import Part, Replacement, walk
from akg.dsl.ir.types import Type

MODULAR = ("add", "sub", "mul", "neg", "and", "or", "xor")  # the result's low bits depend only on the operands'
UNBOUNDED = (1 << 63) - 1
NO_SPAN = Span("", 0, 0, 0, "")


@dataclass(frozen=True)
class RangeConstraint(Site):
    """Marks a number that must lie in a range. It is the site of a Checked index on `number - lowest`."""

    lowest: int
    highest: int
    problem: str  # the message for a number outside the range
    fix: str
    sizes_only: bool  # whether a number that depends on an index is exempt


def _constrained(
    number: Expression, lowest: int, highest: int, problem: str, fix: str, sizes_only: bool = False
) -> Expression:
    constraint = RangeConstraint(NO_SPAN, "", -1, lowest, highest, problem, fix, sizes_only)
    return value_of(
        index(Checked(index_of(number) - lowest, index(min(highest - lowest + 1, UNBOUNDED)), constraint)) + lowest
    )


def narrowed(number: Expression, type: Type, may_wrap: bool = False) -> Expression:
    """Converts an `i64` to an integer type that it must fit. With `may_wrap`, only a number made of sizes must fit."""
    # A hash that has overflowed `i64` may be negative, and still has the right bits for a `u64`.
    may_wrap |= type is Type.U64 and not is_pure(index_of(number))
    lowest, highest = int(type.lowest), min(int(type.highest), UNBOUNDED)
    fix = f"cast the tensor to a wider type, or write `{type}(...)` to wrap around"
    return cast(_constrained(number, lowest, highest, f"does not fit in {type}", fix, may_wrap), type)


def without_wrapping(value: Expression) -> Expression:
    """Withdraws `may_wrap` from the indices in a value that is about to be widened, since wrapping would then show."""
    pending, modular = [value], set[Apply]()
    while pending:
        node = pending.pop()
        if isinstance(node, Apply) and node.operation in MODULAR and node not in modular:
            modular.add(node)
            pending += node.operands
    casts = {part for node in modular for part in node.parts if isinstance(part, Cast) and has_constraints(part.value)}

    def tighten(node: Expression) -> Expression:
        if node in casts and isinstance(node, Cast) and isinstance(node.value, IndexValue):
            check = node.value.index.atoms[0]
            if isinstance(check, Checked) and isinstance(check.site, RangeConstraint):
                return narrowed(value_of(check.index + check.site.lowest), node.type)
        return node

    return Replacement(tighten)(value) if casts else value


def natural_exponent(exponent: Expression) -> Expression:
    """Constrains the exponent of an integer power not to be negative, since the result would be a fraction."""
    return _constrained(
        exponent, 0, UNBOUNDED, "is negative, but is an exponent of an integer", "make the base a float"
    )


def without_overflow(number: Expression) -> Expression:
    """Constrains the integer powers and shifts in a number that is about to become a float not to overflow `i64`."""

    def limit(node: Expression) -> Expression:
        match node:
            case Apply("pow" | "shl" as name, [Constant(base) as left, exponent], Type.I64) if abs(base) > (
                name == "pow"
            ):
                powers = (abs(base) ** n if name == "pow" else abs(base) * 2**n for n in range(1, 64))
                most = sum(power <= UNBOUNDED for power in powers)
                problem = "is too large an exponent for `i64`"
                return apply(name, left, _constrained(exponent, -most, most, problem, "make the base a float", True))
        return node

    return Replacement(limit)(number)


def has_constraints(*roots: Part) -> bool:
    return any(isinstance(node, Checked) and isinstance(node.site, RangeConstraint) for node in walk(*roots))
