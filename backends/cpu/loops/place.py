"""What is known at one place in a nest of loops, and a way to rewrite a Block with that at hand."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from akg.backends.cpu.loops.ir import Block, Compound, Loop, Misalignment, Point, Statement
from akg.dsl.ir.expression import Axis, Load, Reduction
from akg.dsl.ir.index import Checked, Symbol, index
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.traversal import Part, parts_of
from akg.dsl.target import MatrixUnit, Target


class Place:
    """The symbols that have values, and their ranges. Every pass and the emitter share what is worked out here."""

    def __init__(self, target: Target, bound: Iterable[Symbol], ranges: Ranges | None = None) -> None:
        self.target, self.bound, self.ranges = target, frozenset(bound), ranges or Ranges()
        self._inner: dict[Axis, Place] = {}
        self._safe: dict[Part, bool] = {}

    @property
    def unit(self) -> MatrixUnit:
        assert self.target.matrix
        return self.target.matrix

    def inside(self, *axes: Axis) -> Place:
        place = self
        for axis in axes:
            if axis not in place._inner:
                is_hiding = axis.symbol in place.bound  # as a reduction's axis may hide an outer one
                ranges = Ranges() if is_hiding else place.ranges.inside([axis])
                place._inner[axis] = Place(place.target, place.bound | {axis.symbol}, ranges)
            place = place._inner[axis]
        return place

    def within(self, statement: Compound) -> Place:
        """The place of the statement's body."""
        match statement:
            case Loop(axis) | Point(axis):
                return self.inside(axis)
            case Misalignment(symbol, _, lanes):
                return self.inside(Axis(symbol, index(lanes)))
        return self

    def is_safe(self, node: Part) -> bool:
        """Whether it can be evaluated at no risk and at no great cost, even where it is not wanted."""
        if node not in self._safe:
            risky = isinstance(node, Checked | Reduction) or (isinstance(node, Load) and not self.ranges.is_safe(node))
            self._safe[node] = not risky and all(self.is_safe(part) for part in parts_of(node))
        return self._safe[node]


Change = Callable[[Statement, Place], Block | None]
Rewritten = TypeVar("Rewritten", bound=Compound)


def rewrite(block: Block, place: Place, change: Change) -> Block:
    """Replaces each statement by what `change` gives for it. Where that is None, goes on into the statement's body."""
    result: list[Statement] = []
    for statement in block:
        if (changed := change(statement, place)) is not None:
            result += changed
        else:
            result.append(rewrite_body(statement, place, change) if isinstance(statement, Compound) else statement)
    return tuple(result)


def rewrite_body(statement: Rewritten, place: Place, change: Change) -> Rewritten:
    body = rewrite(statement.body, place.within(statement), change)
    is_same = len(body) == len(statement.body) and all(
        new is old for new, old in zip(body, statement.body, strict=True)
    )
    return statement if is_same else replace(statement, body=body)
