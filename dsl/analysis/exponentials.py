"""Recognises the terms of a softmax by their form: `exp(x - m)`, where `m` is the maximum of those very `x`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from akg.dsl.ir.expression import TRUE, Apply, Axis, Constant, Expression, Load, Reduction, Select, Tensor
from akg.dsl.ir.program import Assign
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import axes_at, inlined, is_definition, reduction_of
from akg.dsl.ir.traversal import Replacement, loads, substitute, walk
from akg.dsl.ir.types import Type

_LARGEST_TERM = 300  # nodes, with the definitions that it reads written out
_INFINITY_TESTS = ("eq", "ne", "abs", "isinf", "isfinite", "not")


@dataclass(frozen=True)
class Shift:
    """What a term subtracts in its exponent: `value`, which is `maximum` wherever that is finite."""

    exponential: str  # "exp" or "exp2"
    value: Expression
    maximum: Load

    def at(self, maximum: Expression) -> Expression:
        return Replacement(lambda node: maximum if node is self.maximum else node)(self.value)


def is_row_maximum(statement: Assign) -> bool:
    reduction = reduction_of(statement)
    if not (reduction and reduction.kind == "max" and reduction.type in (Type.F32, Type.F64)):
        return False
    return len(reduction.axes) == 1 and reduction.where is TRUE and is_definition(statement)


class Maxima:
    """Some row maxima, and the statements that depend on them."""

    def __init__(self, maxima: Iterable[Assign], others: Iterable[Assign]) -> None:
        self.sources = {statement.target.tensor: statement for statement in maxima}
        self.derived: dict[Tensor, Assign] = {}
        for statement in others:
            if self.reach(statement.value):
                self.derived[statement.target.tensor] = statement

    def reach(self, value: Expression) -> bool:
        """Whether the value depends on any of them."""
        return any(load.tensor in self.sources or load.tensor in self.derived for load in loads(value))

    def is_shift(self, statement: Assign) -> bool:
        return (load := _guarded_load(statement.value)) is not None and load.tensor in self.sources

    def shift_of(self, reduction: Reduction, kept: tuple[Axis, ...], along: Axis) -> Shift | None:
        """If it sums such exponentials along an axis, times factors that depend on no maximum."""
        if reduction.kind != "sum" or self.reach(reduction.where):
            return None
        written_out = self._written_out(reduction.value)
        match written_out and self._dependent_factor(written_out):
            case Apply("exp" | "exp2" as exponential, [Apply("sub", [x, value])]) if maximum := _guarded_load(value):
                source = self.sources.get(maximum.tensor)
                is_per_row = maximum.symbols.isdisjoint(axis.symbol for axis in reduction.axes)
                if source and is_per_row and Ranges(kept).is_safe(maximum) and x is _term_at(source, maximum, along):
                    return Shift(exponential, value, maximum)
        return None

    def _written_out(self, value: Expression) -> Expression | None:
        for tensor, definition in reversed(self.derived.items()):
            if any(load.tensor is tensor for load in loads(value)):
                if not is_definition(definition) or sum(1 for _ in walk(value)) > _LARGEST_TERM:
                    return None
                value = inlined(definition, value)
        return value

    def _dependent_factor(self, term: Expression) -> Expression | None:
        match term:
            case Apply("mul", [left, right]) if self.reach(left) != self.reach(right):
                return self._dependent_factor(left if self.reach(left) else right)
            case Apply("div", [left, right]) if not self.reach(right):
                return self._dependent_factor(left)
            case Select(condition, value, Constant(0)) | Select(condition, Constant(0), value):
                return None if self.reach(condition) else self._dependent_factor(value)
        return term


def _guarded_load(value: Expression) -> Load | None:
    """The load, if the value is one, or has a constant in its place only where it is infinite."""
    match value:
        case Load():
            return value
        case Select(condition, Load() as load, Constant()) | Select(condition, Constant(), Load() as load):
            return load if tests_for_infinity(condition, load) else None
    return None


def tests_for_infinity(condition: Expression, load: Load) -> bool:
    if isinstance(condition, Apply) and condition.operation in _INFINITY_TESTS:
        return all(tests_for_infinity(operand, load) for operand in condition.operands)
    return condition is load or (isinstance(condition, Constant) and math.isinf(condition.value))


def _term_at(maximum: Assign, element: Load, axis: Axis) -> Expression | None:
    """What a maximum takes in for one of its elements, at the points of an axis as long as its own."""
    reduction = maximum.value
    assert isinstance(reduction, Reduction)
    [own] = reduction.axes
    places = axes_at(maximum, element.subscripts) | {own.symbol: axis.index}
    return substitute(reduction.value, places) if own.extent is axis.extent else None
