"""Schedule trees, and the loops that isl generates from them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

import islpy as isl

from akg.dsl.budget import computed
from akg.dsl.ir.expression import Axis
from akg.dsl.ir.index import Index, Symbol
from akg.dsl.ir.kernel import For, If, Step
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.polyhedra import Map, Polyhedra, Set

Schedule: TypeAlias = Any  # isl's schedule tree


@dataclass(frozen=True, eq=False)
class Instances:
    """The points at which one statement runs."""

    label: str
    dimensions: tuple[Symbol, ...]
    constraints: tuple[str, ...]


def leaf(polyhedra: Polyhedra, statement: Instances) -> Schedule:
    return isl.Schedule.from_domain(domain_of(polyhedra, statement))


def domain_of(polyhedra: Polyhedra, statement: Instances) -> Set:
    return isl.UnionSet.from_set(polyhedra.set(statement.dimensions, statement.constraints, statement.label))


def sequence(schedules: Sequence[Schedule]) -> Schedule:
    return reduce(lambda first, second: first.sequence(second), schedules)


def times(polyhedra: Polyhedra, rows: Mapping[Instances, Sequence[Index]]) -> Map:
    """From the points of each statement to its row of values."""
    maps = [polyhedra.map(s.dimensions, row, labels=(s.label, "")) for s, row in rows.items()]
    return union([isl.UnionMap.from_map(each) for each in maps])


def union(maps: Sequence[Map]) -> Map:
    return reduce(lambda first, second: first.union(second), maps)


def band(polyhedra: Polyhedra, schedule: Schedule, rows: Mapping[Instances, Sequence[Index]]) -> Schedule:
    """Puts loops around the schedule, which run each statement's points in the order of its row."""
    if not any(rows.values()):
        return schedule
    partial = isl.MultiUnionPwAff.from_union_map(times(polyhedra, rows))
    schedule = schedule.align_params(partial.get_space().params())
    return schedule.insert_partial_schedule(partial.align_params(schedule.get_domain().get_space()))


@dataclass(frozen=True)
class _Request:
    """Compares by text, since isl's objects have no hash."""

    text: str
    schedule: Schedule = field(compare=False)
    context: Set = field(compare=False)


def _syntax_tree(request: _Request) -> Any:
    return isl.AstBuild.from_context(request.context).node_from_schedule(request.schedule)


class LoopGenerator:
    """Turns isl's AST into steps. Subclasses may make something better of a loop than a For."""

    def __init__(self, polyhedra: Polyhedra, run: Callable[[str, list[Index], Ranges], Sequence[Step]]) -> None:
        """`run` gives the steps for one point of the statement with a label."""
        self.polyhedra, self.run = polyhedra, run
        self.visited: list[str] = []

    def generate(self, schedule: Schedule, ranges: Ranges) -> tuple[Step, ...]:
        context = self.polyhedra.set([], self.polyhedra.within(ranges.axes)).params()
        request = _Request(f"{schedule} {context}", schedule, context)
        return tuple(self._steps(computed(_syntax_tree, request), ranges))

    def loop(self, axis: Axis, body: tuple[Step, ...], depth: int, labels: list[str]) -> Step:
        """A loop at some depth of the schedule, around the statements with these labels."""
        return For(axis, body)

    def _steps(self, node: Any, ranges: Ranges) -> list[Step]:
        read, kind = self.polyhedra.read_index, node.get_type()
        if kind == isl.ast_node_type.block:
            children = node.block_get_children()
            return [step for n in range(len(children)) for step in self._steps(children.get_at(n), ranges)]
        if kind == isl.ast_node_type.if_:
            condition = self.polyhedra.read_condition(node.if_get_cond())
            otherwise = self._steps(node.if_get_else_node(), ranges) if node.if_has_else_node() else []
            return [If(condition, tuple(self._steps(node.if_get_then_node(), ranges)), tuple(otherwise))]
        if kind == isl.ast_node_type.user:
            call = node.user_get_expr()
            self.visited.append(call.get_op_arg(0).get_id().get_name())
            return list(
                self.run(self.visited[-1], [read(call.get_op_arg(n)) for n in range(1, call.get_op_n_arg())], ranges)
            )

        name, start = node.for_get_iterator().get_id().get_name(), read(node.for_get_init())
        self.polyhedra.meanings[name] = start
        if node.for_is_degenerate():
            return self._steps(node.for_get_body(), ranges)
        test, stride = node.for_get_cond(), read(node.for_get_inc())
        last = read(test.get_op_arg(1)) - int(test.get_op_type() == isl.ast_expr_op_type.lt)
        axis = Axis(Symbol(f"loop.{name[1:]}"), Simplifier(ranges)((last - start) // stride + 1))
        self.polyhedra.meanings[name] = start + axis.index * stride
        before = len(self.visited)
        body = self._steps(node.for_get_body(), ranges.inside([axis]))
        return [self.loop(axis, tuple(body), int(name[1:]), self.visited[before:])]
