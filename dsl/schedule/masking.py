"""Runs neighbouring iterations of a parallel loop across the lanes, although each takes its own path.

Each private scalar becomes a vector. A statement under a condition that differs between lanes keeps its target's old
value where its mask is off, and a loop with an exit runs until every lane has left it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial, reduce

from akg.dsl.ir.expression import TRUE, Axis, Expression, Load, Reduction, Tensor, apply, both, select
from akg.dsl.ir.index import Index, Symbol, index
from akg.dsl.ir.program import Assign, Branch, Loop, Origin, Statement, assignments, exit_condition
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Block, Names, cannot_fault, evaluated
from akg.dsl.ir.traversal import Replacement, loads, substitute, walk
from akg.dsl.ir.types import Type

Mask = tuple[Expression, ...]  # for each vector


class Masking:
    """The body of `loop` for `count` vectors of `width` iterations at once, the first of which is `first`."""

    def __init__(
        self, loop: Loop, private: Collection[Tensor], width: int, count: int, first: Index, names: Names
    ) -> None:
        self.loop, self.names, self.first, self.count = loop, names, first, count
        self.lane = Axis(Symbol(f"{loop.axis.symbol.name}.lane"), index(width))
        self.own: list[Tensor] = []  # the tensors of the new body that a task keeps to itself
        self.vectors = {
            t: [self._tensor(f"{t.name}:lanes", t.type, *t.shape, self.lane.extent) for _ in range(count)]
            for t in private
        }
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

    def body(self) -> Block:
        return tuple(self._statements(self.loop.body, (TRUE,) * self.count))

    def _statements(self, block: Block, mask: Mask) -> Iterator[Statement]:
        for statement in block:
            match statement:
                case Assign(_, target, value):
                    for vector, is_on in enumerate(mask):
                        element = self._in_lanes(target, vector)
                        assert isinstance(element, Load)
                        new = select(is_on, self._in_lanes(value, vector), element)
                        yield replace(statement, axes=(self.lane,), target=element, value=new)
                case Loop(axis, [Branch(condition, body)]) if exit_condition(statement):
                    yield from self._until_all_leave(axis, condition, body, mask)
                case Loop(axis, body):
                    yield from self._if_any(mask, Loop(axis, tuple(self._statements(body, mask))), axis.extent)
                case Branch(condition, then, otherwise):
                    tests, taken = self._narrowed(mask, condition)
                    yield from (*tests, *self._statements(then, taken))
                    yield from self._statements(otherwise, tuple(map(_without, mask, taken)))

    def _until_all_leave(self, axis: Axis, condition: Expression, body: Block, mask: Mask) -> Iterator[Statement]:
        """A lane that has left writes nothing, so its condition goes on failing. The last iteration has no lane on."""
        busy = Load(self._tensor("busy", Type.BOOL), ())
        tests, active = self._narrowed(mask, condition)
        step = (*tests, *self._statements(body, active), self._any(busy, active))
        yield Assign((), busy, TRUE, self.origin)
        yield from self._if_any(mask, Loop(axis, (Branch(busy, step, ()),)), axis.extent)

    def _if_any(self, mask: Mask, loop: Loop, extent: Index) -> Iterator[Statement]:
        """An extent from data may be evaluated only if some lane comes here."""
        if TRUE in mask or extent.is_pure:
            yield loop
            return
        reached = Load(self._tensor("reached", Type.BOOL), ())
        yield from (self._any(reached, mask), Branch(reached, (loop,), ()))

    def _any(self, target: Load, mask: Mask) -> Assign:
        return Assign((), target, Reduction("max", (self.lane,), reduce(partial(apply, "or"), mask), TRUE), self.origin)

    def _narrowed(self, mask: Mask, condition: Expression) -> tuple[list[Assign], Mask]:
        """The statements that find the lanes of a mask in which a condition holds, and those lanes."""
        taken = tuple(Load(self._tensor("mask", Type.BOOL, self.lane.extent), (self.lane.index,)) for _ in mask)
        values = [both(is_on, self._in_lanes(condition, vector)) for vector, is_on in enumerate(mask)]
        return [Assign((self.lane,), *pair, self.origin) for pair in zip(taken, values, strict=True)], taken

    def _tensor(self, name: str, type: Type, *shape: Index) -> Tensor:
        self.own.append(Tensor(self.names.fresh(name), type, shape))
        return self.own[-1]

    def _in_lanes(self, value: Expression, vector: int) -> Expression:
        def widened(node: Expression) -> Expression:
            if isinstance(node, Load) and node.tensor in self.vectors:
                return Load(self.vectors[node.tensor][vector], (*node.subscripts, self.lane.index))
            return node

        position = self.first + self.lane.extent * vector + self.lane.index
        return Replacement(widened)(substitute(value, {self.loop.axis.symbol: position}))


def _without(mask: Expression, taken: Expression) -> Expression:
    return apply("not", taken) if mask is TRUE else apply("and", mask, apply("not", taken))
