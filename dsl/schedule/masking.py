"""Runs neighbouring iterations of a parallel loop across the lanes, although each takes its own path.

Each private scalar becomes a vector. A statement under a condition that differs between lanes keeps its target's old
value where its mask is off, and a loop with an exit runs until every lane has left it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from akg.dsl.ir.expression import TRUE, Axis, Expression, Load, Reduction, Tensor, apply, both, select
from akg.dsl.ir.index import Index, Symbol, index
from akg.dsl.ir.program import Assign, Branch, Loop, Origin, Statement, assignments, exit_condition
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Block, Names, cannot_fault, evaluated
from akg.dsl.ir.traversal import Replacement, loads, substitute, walk
from akg.dsl.ir.types import Type


class Masking:
    """The body of `loop` for `width` iterations at once, the first of which is `first`."""

    def __init__(self, loop: Loop, private: Collection[Tensor], width: int, first: Index, names: Names) -> None:
        self.loop, self.names = loop, names
        self.lane = Axis(Symbol(f"{loop.axis.symbol.name}.lane"), index(width))
        self.position = {loop.axis.symbol: first + self.lane.index}
        self.vectors = {t: Tensor(f"{t.name}:lanes", t.type, (*t.shape, self.lane.extent)) for t in private}
        self.own = list(self.vectors.values())  # the tensors of the new body that a task keeps to itself
        self.origin: Origin = next(assignments([loop])).origin

    def is_possible(self, block: Block, ranges: Ranges) -> bool:
        """Loops must be equally long in every lane, and a lane that is off must be able to touch each target."""
        for statement in block:
            extents = [a.extent for n in walk(*evaluated(statement)) if isinstance(n, Reduction) for a in n.axes]
            match statement:
                case Assign(axes, target):
                    fits = not axes and cannot_fault(target, ranges)
                case Loop(axis, body):
                    fits = not self._varies(axis.extent) and self.is_possible(body, ranges.inside([axis]))
                case Branch(_, then, otherwise):
                    fits = self.is_possible(then + otherwise, ranges)
            if not fits or any(map(self._varies, extents)):
                return False
        return True

    def gathers_in_loops(self, block: Block) -> bool:
        """Whether an inner loop would touch memory at scattered places, which costs as much as a lane at a time."""
        for statement in block:
            if isinstance(statement, Branch) and self.gathers_in_loops(statement.then + statement.otherwise):
                return True
            if isinstance(statement, Loop):
                targets = [inner.target for inner in assignments([statement])]
                if any(map(self._is_scattered, loads(*evaluated(statement), *targets))):
                    return True
        return False

    def _is_scattered(self, load: Load) -> bool:
        moving = [at for at in load.subscripts if self._varies(at)]
        is_row = moving == list(load.subscripts[-1:]) and all(
            at.is_pure and at.slope(self.loop.axis.symbol) == 1 for at in moving
        )
        return bool(moving) and (load.tensor in self.vectors or not is_row)

    def _varies(self, node: Expression | Index) -> bool:
        return self.loop.axis.symbol in node.symbols or any(load.tensor in self.vectors for load in loads(node))

    def statements(self, block: Block, mask: Expression = TRUE) -> Iterator[Statement]:
        for statement in block:
            match statement:
                case Assign(_, target, value):
                    element = self._in_lanes(target)
                    assert isinstance(element, Load)
                    value = select(mask, self._in_lanes(value), element)
                    yield replace(statement, axes=(self.lane,), target=element, value=value)
                case Loop(axis, [Branch(condition, body)]) if exit_condition(statement):
                    yield from self._until_all_leave(axis, condition, body, mask)
                case Loop(axis, body):
                    yield from self._if_any(mask, Loop(axis, tuple(self.statements(body, mask))), axis.extent)
                case Branch(condition, then, otherwise):
                    yield (taken := self._mask(both(mask, self._in_lanes(condition))))
                    yield from self.statements(then, taken.target)
                    yield from self.statements(otherwise, _and(mask, apply("not", taken.target)))

    def _until_all_leave(self, axis: Axis, condition: Expression, body: Block, mask: Expression) -> Iterator[Statement]:
        """A lane that has left writes nothing, so its condition goes on failing. The last iteration has no lane on."""
        busy = Load(self._tensor("busy", ()), ())
        active = self._mask(both(mask, self._in_lanes(condition)))
        step = (active, *self.statements(body, active.target), self._any(busy, active.target))
        yield Assign((), busy, TRUE, self.origin)
        yield from self._if_any(mask, Loop(axis, (Branch(busy, step, ()),)), axis.extent)

    def _if_any(self, mask: Expression, loop: Loop, extent: Index) -> Iterator[Statement]:
        """An extent from data may be evaluated only if some lane comes here."""
        if mask is TRUE or extent.is_pure:
            yield loop
            return
        reached = Load(self._tensor("reached", ()), ())
        yield from (self._any(reached, mask), Branch(reached, (loop,), ()))

    def _any(self, target: Load, mask: Expression) -> Assign:
        return Assign((), target, Reduction("max", (self.lane,), mask, TRUE), self.origin)

    def _mask(self, value: Expression) -> Assign:
        return Assign(
            (self.lane,), Load(self._tensor("mask", (self.lane.extent,)), (self.lane.index,)), value, self.origin
        )

    def _tensor(self, name: str, shape: tuple[Index, ...]) -> Tensor:
        self.own.append(Tensor(self.names.fresh(name), Type.BOOL, shape))
        return self.own[-1]

    def _in_lanes(self, value: Expression) -> Expression:
        def widened(node: Expression) -> Expression:
            if isinstance(node, Load) and node.tensor in self.vectors:
                return Load(self.vectors[node.tensor], (*node.subscripts, self.lane.index))
            return node

        return Replacement(widened)(substitute(value, self.position))


def _and(mask: Expression, other: Expression) -> Expression:
    return other if mask is TRUE else apply("and", mask, other)
