"""Streamed reductions: a tile takes a long reduced axis one block at a time, and carries its results along.

The producers of a streamed reduction then compute only one block too, so a product packs one K block of its operands,
and attention never holds a whole row of scores.

A sum may even depend on a maximum over the same axis, if each term is `exp(x - maximum)` times something else. Its
terms then use the maximum so far, and when that grows, what was summed is scaled by `exp(old - new)`.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from akg.dsl.analysis.exponentials import Maxima, Shift, is_row_maximum
from akg.dsl.ir.expression import (
    COMBINE,
    Axis,
    Constant,
    Expression,
    Load,
    Reduction,
    Tensor,
    apply,
    compare,
    constant,
    identity,
    select,
)
from akg.dsl.ir.index import Symbol, index
from akg.dsl.ir.program import Assign
from akg.dsl.ir.statements import axes_at, define, inlined, reads, reduction_of
from akg.dsl.ir.traversal import Replacement, substitute
from akg.dsl.ir.types import Type

BLOCKS_LEFT = Symbol("blocks left")  # after the one at hand; lowering gives it its value


@dataclass(frozen=True)
class Stream:
    """A group's statements, with each streamed reduction split into one block's result and an update of the total."""

    statements: tuple[Assign, ...]
    blocked: Mapping[Assign, Axis]  # the reductions of one block, each with the axis that is cut into blocks
    initial: Mapping[Assign, Constant]  # the updates, each with what its target holds before the first block
    provisional: frozenset[Assign]  # the statements that read a maximum so far
    successors: Mapping[Assign, Assign]  # for each of the group's own statements, the one that does its work now


def stream_reduction(
    statements: Sequence[Assign], stored: Collection[Tensor], last: Assign, axis: Axis
) -> Stream | None:
    """Streams `last` along one of its reduced axes, and with it the earlier reductions over an axis as long."""
    written: set[Tensor] = set()
    for statement in reversed(statements):
        if not written.isdisjoint(reads(statement)):
            return None  # streaming reorders statements, so none may read what a later one overwrites
        written.add(statement.target.tensor)

    axes, maxima, needed = {last: axis}, {}, set(reads(last))
    for statement in reversed(statements[: statements.index(last)]):
        reduction, is_needed = reduction_of(statement), statement.target.tensor in needed
        own = next((a for a in reduction.axes if a.extent is axis.extent), None) if reduction else None
        if reduction and own and reduction.kind in COMBINE and not is_needed:
            axes[statement] = own
        elif reduction and own and is_row_maximum(statement):
            maxima[statement] = own
        if is_needed or statement in axes:
            needed.update(reads(statement))
    if maxima and (stream := _Streamer(statements, stored, axes, maxima).run()):
        return stream
    return _Streamer(statements, stored, axes, {}).run()


class _Streamer:
    def __init__(
        self,
        statements: Sequence[Assign],
        stored: Collection[Tensor],
        axes: Mapping[Assign, Axis],
        maxima: Mapping[Assign, Axis],
    ) -> None:
        self.statements, self.stored, self.axes = statements, stored, {**axes, **maxima}
        self.maxima = Maxima(maxima, (statement for statement in statements if statement not in self.axes))

    def run(self) -> Stream | None:
        shifts: dict[Assign, Shift] = {}
        for statement, axis in self.axes.items():
            if self.maxima.reach(statement.value):
                if (shift := self.maxima.shift_of(_reduction(statement), statement.axes, axis)) is None:
                    return None
                shifts[statement] = shift

        rescales: dict[Expression, Assign] = {}  # by their values, so that equal ones are computed once
        factors: dict[Assign, Expression] = {}
        for statement, shift in shifts.items():
            rescale = self._rescale(shift, len(rescales))
            rescale = rescales.setdefault(rescale.value, rescale)
            row = axes_at(self.maxima.sources[shift.maximum.tensor], shift.maximum.subscripts)
            factors[statement] = substitute(rescale.target, row)

        in_loop = self._feeding(shifts)
        successors: dict[Assign, Assign] = {}
        updates: dict[Assign, Assign] = {}
        body: list[Assign] = []
        for statement in self.statements:
            value = self._provisional(statement.value) if statement in in_loop else statement.value
            if statement in self.axes:
                successors[statement] = block = replace(_block_of(statement), value=value)
                updates[statement] = _update(statement, block.target, factors.get(statement))
                own = [each for each in rescales.values() if statement.target.tensor in reads(each)]
                body += [block, *own, updates[statement]]
            else:
                successors[statement] = replace(statement, value=value) if statement in in_loop else statement
                body.append(successors[statement])
        read = {tensor for statement in body for tensor in reads(statement)}.union(self.stored)
        return Stream(
            tuple(statement for statement in body if statement.target.tensor in read),
            {successors[statement]: axis for statement, axis in self.axes.items()},
            {update: _initial(statement) for statement, update in updates.items()},
            frozenset([*rescales.values(), *(successors[statement] for statement in in_loop)]),
            successors,
        )

    def _rescale(self, shift: Shift, number: int) -> Assign:
        """The factor that turns the sum of the earlier blocks' terms into what the new maximum would have given."""
        source = self.maxima.sources[shift.maximum.tensor]
        old = apply("max", source.target, _lowest(source.target.type))
        new = _so_far(apply("max", source.target, _block_of(source).target))
        factor = apply(shift.exponential, apply("sub", shift.at(old), shift.at(new)))
        return define(f"{source.target.tensor.name}:rescale{number or ''}", source.axes, factor, source.origin)

    def _feeding(self, sums: Collection[Assign]) -> set[Assign]:
        """The sums, and the statements that carry a maximum to them, but for those that `_provisional` inlines."""
        found = set(sums)
        for statement in reversed(self.statements):
            if statement in found:
                sources = filter(None, map(self.maxima.derived.get, reads(statement)))
                found.update(source for source in sources if not self.maxima.is_shift(source))
        return found

    def _provisional(self, value: Expression) -> Expression:
        """With the maximum so far in place of each maximum."""
        for definition in filter(self.maxima.is_shift, self.maxima.derived.values()):
            value = inlined(definition, value)
        sources = self.maxima.sources
        return Replacement(lambda n: _so_far(n) if isinstance(n, Load) and n.tensor in sources else n)(value)


def _so_far(maximum: Expression) -> Expression:
    """Finite in all blocks but the last, since `-inf - -inf` would spoil a row whose finite values come later."""
    is_last = compare("eq", index(BLOCKS_LEFT), 0)
    return apply("max", maximum, select(is_last, constant(-math.inf, maximum.type), _lowest(maximum.type)))


def _lowest(type: Type) -> Constant:
    return constant(-(2 - 2.0**-23) * 2.0**127 if type is Type.F32 else -(2 - 2.0**-52) * 2.0**1023, type)


def _block_of(statement: Assign) -> Assign:
    return define(f"{statement.target.tensor.name}:block", statement.axes, statement.value, statement.origin)


def _update(statement: Assign, block: Load, factor: Expression | None) -> Assign:
    total, combine = statement.target, COMBINE[_reduction(statement).kind]
    return replace(statement, value=apply("fma", total, factor, block) if factor else apply(combine, total, block))


def _initial(statement: Assign) -> Constant:
    return identity(_reduction(statement).kind, statement.target.type)


def _reduction(statement: Assign) -> Reduction:
    assert isinstance(statement.value, Reduction)
    return statement.value
