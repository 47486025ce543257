"""From a nest to Kernels: its outermost parallel loops become grids, and its innermost ones become boxes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from akg.dsl.analysis.dependences import is_injective
from akg.dsl.budget import PLAIN_NEST, QUESTION, answer
from akg.dsl.errors import InternalError
from akg.dsl.ir.expression import Axis, apply
from akg.dsl.ir.index import ZERO, Index, Symbol
from akg.dsl.ir.kernel import For, If, Kernel, Map, Step, Store, steps_in
from akg.dsl.ir.operations import rewrite_operation
from akg.dsl.ir.program import Assign, Branch, Loop, Statement, assignments
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.statements import writes
from akg.dsl.ir.traversal import Substitution
from akg.dsl.schedule import loops
from akg.dsl.schedule.nests import Nest, is_plain
from akg.dsl.schedule.planner import Planner
from akg.dsl.schedule.scatter_owners import scatter_by_owners
from akg.dsl.schedule.wavefronts import Rows, tile_loops
from akg.dsl.trace import Scheduled, Trace

_WORTH_TILING = 1 << 18  # points; fewer fit in the cache


def lower_nest(root: Statement, planner: Planner, ranges: Ranges, trace: Trace) -> Iterator[Step]:
    if shared := scatter_by_owners(root, planner.sizes, planner.target, ranges):
        trace.kernels.append(Scheduled(shared, tuple(writes(root)), None, {}))
        yield shared
        return
    found = _scheduled(root, planner, ranges) or _as_written(root, ranges)
    for step in _Launcher(root, found.parallel, planner).launch(found.steps, ranges):
        for kernel in steps_in([step]):
            if isinstance(kernel, Kernel):
                trace.kernels.append(Scheduled(kernel, tuple(writes(root)), found.schedule, {}))
        yield step


class _Loops(NamedTuple):
    """Loops around single points, and those of them that carry no dependence."""

    steps: Sequence[Step]
    parallel: set[For]
    schedule: object


def _scheduled(root: Statement, planner: Planner, ranges: Ranges) -> _Loops | None:
    """Tiled if isl can afford that, or else in source order. None if it cannot afford either."""
    budget = PLAIN_NEST if is_plain(root) else QUESTION
    nest = answer(lambda: Nest(root), None)
    if nest is None or answer(lambda: nest.dependences, None, budget) is None:
        return None
    large = sum(map(planner.sizes.points, nest.axes.values())) >= _WORTH_TILING
    tiles = answer(lambda: tile_loops(nest), None, budget) if large else None
    if tiles and any(tiles.values()) and (tiled := answer(lambda: _generate(nest, tiles, ranges), None, budget)):
        return tiled
    return answer(lambda: _generate(nest, {instances: [] for instances in nest.statements}, ranges), None, budget)


def _generate(nest: Nest, tiles: Rows, ranges: Ranges) -> _Loops:
    schedule = loops.band(nest.polyhedra, nest.source_order, tiles)
    if any(tiles.values()) and not nest.is_legal(schedule):
        raise InternalError(f"this schedule breaks a dependence: {schedule}")
    generator = _Generator(nest, tiles)
    return _Loops(generator.generate(schedule, ranges), generator.parallel, schedule)


def _as_written(root: Statement, ranges: Ranges) -> _Loops:
    """Without isl. Only a statement's own axes are parallel, where its points write different elements."""
    parallel: set[For] = set()

    def lower(statement: Statement, ranges: Ranges) -> Step:
        match statement:
            case Loop(axis, body):
                return For(axis, tuple(lower(inner, ranges.inside([axis])) for inner in body))
            case Branch(condition, then, otherwise):
                return If(condition, *(tuple(lower(inner, ranges) for inner in arm) for arm in (then, otherwise)))
        step = _point(statement, {}, ranges.inside(statement.axes))
        independent = is_injective(statement.axes, statement.target)
        for axis in reversed(statement.axes):
            step = For(axis, (step,))
            if independent:
                parallel.add(step)
        return step

    return _Loops([lower(root, ranges)], parallel, None)


def _point(statement: Assign, values: dict[Symbol, Index], ranges: Ranges) -> Step:
    value = apply(statement.combine, statement.target, statement.value) if statement.combine else statement.value
    here = rewrite_operation(Map((), (Store(statement.target, value),)), Substitution(values))
    return rewrite_operation(here, Simplifier(ranges))


class _Generator(loops.LoopGenerator):
    def __init__(self, nest: Nest, tiles: Rows) -> None:
        super().__init__(nest.polyhedra, self._run)
        self.nest = nest
        self.labels = {instances.label: instances for instances in nest.statements}
        self.rows = {s: row + [axis.index for axis in nest.axes[s]] for s, row in tiles.items()}
        self.parallel: set[For] = set()

    def _run(self, label: str, point: list[Index], ranges: Ranges) -> Sequence[Step]:
        instances = self.labels[label]
        return [_point(self.nest.statements[instances], dict(zip(instances.dimensions, point, strict=True)), ranges)]

    def loop(self, axis: Axis, body: tuple[Step, ...], depth: int, labels: list[str]) -> Step:
        step = For(axis, body)
        if self.nest.is_parallel({self.labels[label]: self.rows[self.labels[label]][: depth + 1] for label in labels}):
            self.parallel.add(step)
        return step


class _Launcher:
    def __init__(self, root: Statement, parallel: set[For], planner: Planner) -> None:
        self.last, self.parallel, self.planner = list(assignments([root]))[-1], parallel, planner

    def launch(self, steps: Sequence[Step], ranges: Ranges) -> Iterator[Step]:
        """Leaves to the host the loops around grids, and makes one serial kernel of each sequence without any."""
        lowered = [(step, self._with_grids(step, ranges)) for step in steps]
        for serial, sequence in groupby(lowered, key=lambda pair: pair[1] is None):
            originals, launches = zip(*sequence, strict=True)
            yield from [self._kernel((), originals, ranges)] if serial else launches

    def _with_grids(self, step: Step, ranges: Ranges) -> Step | None:
        worthwhile = self._cycles([step], ranges) > 2 * self.planner.target.launch_cycles
        if not worthwhile or not any(self._has_tasks(inner) for inner in steps_in([step])):
            return None
        if isinstance(step, If):
            return If(step.condition, tuple(self.launch(step.then, ranges)), tuple(self.launch(step.otherwise, ranges)))
        assert isinstance(step, For)
        if step not in self.parallel:
            body = tuple(self.launch(step.body, ranges.inside([step.axis])))
            has_grid = any(isinstance(inner, Kernel) and inner.grid for inner in steps_in(body))
            return For(step.axis, body) if has_grid else None
        grid, body = [step.axis], step.body
        while len(body) == 1 and isinstance(inner := body[0], For) and self._has_tasks(inner):
            if any(axis.symbol in inner.axis.extent.symbols for axis in grid):
                break
            grid, body = [*grid, inner.axis], inner.body
        return self._kernel(tuple(grid), body, ranges)

    def _has_tasks(self, step: Step) -> bool:
        """Whether this is a parallel loop with loops inside. An innermost one is for the vector unit."""
        return isinstance(step, For) and step in self.parallel and any(isinstance(s, For) for s in steps_in(step.body))

    def _kernel(self, grid: tuple[Axis, ...], body: Sequence[Step], ranges: Ranges) -> Kernel:
        last = self.last
        cycles = math.prod(self._trips(axis, ranges) for axis in grid) * self._cycles(body, ranges.inside(grid))
        return Kernel(last.target.tensor.name, last.origin.place, grid, (), ZERO, self._boxed(body), int(cycles))

    def _boxed(self, steps: Sequence[Step]) -> tuple[Step, ...]:
        def boxed(step: Step) -> Step:
            match step:
                case For(axis, body):
                    match inner := self._boxed(body):
                        case [Map(axes, stores)] if step in self.parallel:
                            if all(axis.symbol not in other.extent.symbols for other in axes):
                                return Map((axis, *axes), stores)
                    return For(axis, inner)
                case If(condition, then, otherwise):
                    return If(condition, self._boxed(then), self._boxed(otherwise))
            return step

        return tuple(map(boxed, steps))

    def _trips(self, axis: Axis, ranges: Ranges) -> float:
        most = ranges.highest(axis.extent)
        return self.planner.sizes.extent(axis) if math.isinf(most) else max(most, 0)

    def _cycles(self, steps: Sequence[Step], ranges: Ranges) -> float:
        cycles = 0.0
        for step in steps:
            match step:
                case For(axis, body):
                    cycles += self._trips(axis, ranges) * self._cycles(body, ranges.inside([axis]))
                case If(_, then, otherwise):
                    cycles += self._cycles(then + otherwise, ranges)
                case Map(_, stores):
                    cycles += (
                        self.planner.sizes.instructions(*(s.value for s in stores))
                        * 2
                        / self.planner.target.vector_bytes
                    )
        return cycles
