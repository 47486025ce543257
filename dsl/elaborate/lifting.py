"""An operator with a loop that cannot be unrolled, applied to single elements, is no expression.

It runs before the element statement that calls it, in loops over that statement's indices, and leaves its results in
tensors. The scheduler finds that those loops are parallel.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from akg.dsl.elaborate.builder import ProgramBuilder
from akg.dsl.ir.expression import Axis, Expression
from akg.dsl.ir.index import Symbol
from akg.dsl.ir.program import Statement
from akg.dsl.prove.prover import Domain
from akg.dsl.sema.diagnostics import ArgumentMismatch
from akg.dsl.sema.values import Array, compute_type, view_of


@dataclass(frozen=True)
class Anchor:
    """Where an element statement or a reduction starts: the block that holds it, and that block's domain."""

    statements: list[Statement]
    domain: Domain


def lifted(
    builder: ProgramBuilder, anchor: Anchor, name: str, used: frozenset[Symbol], run: Callable[[], Sequence[Array]]
) -> list[Array]:
    """The results of `run` at the current point. `used` are the symbols that its arguments depend on."""
    conditions = list(builder.domain.conditions[len(anchor.domain.conditions) :])
    axes = _needed(builder.domain.axes[len(anchor.domain.axes) :], used, conditions)
    shape, at = tuple(axis.extent for axis in axes), tuple(axis.index for axis in axes)
    elements = []
    with builder.setting(statements=anchor.statements, domain=anchor.domain, is_lazy=False), ExitStack() as nest:
        for depth in range(len(axes) + 1):
            unbound = {axis.symbol for axis in axes[depth:]}
            while conditions and conditions[0].symbols.isdisjoint(unbound):
                nest.enter_context(builder.only_if(conditions.pop(0)))
            if depth < len(axes):
                nest.enter_context(builder.looping(axes[depth]))
        for result in run():
            if result.shape:
                raise ArgumentMismatch(f"`{name}` gives whole tensors, so it cannot be applied to single elements")
            element = view_of(builder.tensor(name, compute_type(result.type), shape), result.type).at(at)
            builder.emit((), element, result.at(()))
            elements.append(_single(element, result))
    return elements


def _needed(axes: Sequence[Axis], used: frozenset[Symbol], conditions: Sequence[Expression]) -> list[Axis]:
    """The axes that the call depends on, and those that may be empty, in which case it must not run."""
    used, kept = used.union(*(condition.symbols for condition in conditions)), []
    for axis in reversed(axes):
        if axis.symbol in used or (axis.extent.known or 0) <= 0:
            kept.append(axis)
            used |= axis.extent.symbols
    return kept[::-1]


def _single(element: Expression, like: Array) -> Array:
    return Array(like.type, (), lambda _: element)
