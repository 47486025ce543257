"""Loops whose control flow follows data, as one kernel. The independent loops around them become its grid.

A task runs its iteration as written, with the iteration's locals in its own buffers, or several across the lanes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from akg.dsl.analysis.dependences import is_injective
from akg.dsl.analysis.independence import is_independent, read_before_set
from akg.dsl.analysis.loop_nests import follows_data, has_contraction
from akg.dsl.ir.expression import Axis, Expression, Load, Tensor, apply
from akg.dsl.ir.index import ZERO, Symbol, greatest
from akg.dsl.ir.kernel import Fold, For, If, Kernel, Map, Operation, Reduce, Step, Store
from akg.dsl.ir.program import ENDLESS, Assign, Branch, Loop, assignments
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.statements import Block, assignments_within, reads, reduction_of, rewrite_statement, writes
from akg.dsl.ir.traversal import Replacement, Substitution, loads
from akg.dsl.ir.types import Type
from akg.dsl.schedule.masking import Masking
from akg.dsl.schedule.memory import place, tensors_in
from akg.dsl.schedule.operations import merge_neighbours, simplify_operation
from akg.dsl.schedule.planner import Planner
from akg.dsl.schedule.searching import skipping_ahead
from akg.dsl.trace import Scheduled, Trace
from akg.dsl.transforms.values import Usage, count_readers

_VECTORS = 4  # taken at once, which hides the latency from one step to the next


def lower_control(loop: Loop, usage: Usage, planner: Planner, ranges: Ranges, trace: Trace) -> list[Kernel]:
    """No kernels, if the loop is of another kind, or if its statements are better off with kernels of their own."""
    if not follows_data(loop) or any(map(has_contraction, assignments([loop]))):
        return []
    lowering = _Lowering(loop, usage, planner, ranges)
    if not lowering.pays():
        return []
    kernels = list(lowering.kernels())
    trace.kernels += [Scheduled(kernel, tuple(writes(loop)), None, {}) for kernel in kernels]
    return kernels


class _Lowering:
    def __init__(self, loop: Loop, usage: Usage, planner: Planner, ranges: Ranges) -> None:
        self.root, self.usage, self.planner, self.ranges = loop, usage, planner, ranges
        self.parallel: list[Loop] = []  # each is the whole body of the one before
        self.body: Block = (loop,)
        while len(self.body) == 1 and isinstance(inner := self.body[0], Loop) and self._joins_grid(inner):
            self.parallel.append(inner)
            self.body = inner.body
        self.grid = tuple(each.axis for each in self.parallel)
        self.private = self._temporaries(self.body)
        self.flags: list[Tensor] = []

    def _temporaries(self, block: Block) -> list[Tensor]:
        """The locals that only the block uses, and that carry nothing into it."""
        writers, readers = Counter(s.target.tensor for s in assignments(block)), count_readers(block)
        exposed, usage = read_before_set(block), self.usage
        return [
            tensor
            for tensor, count in writers.items()
            if tensor not in usage.roles and tensor not in exposed
            if (count, readers[tensor]) == (usage.writers[tensor], usage.readers[tensor])
        ]

    def _joins_grid(self, loop: Loop) -> bool:
        axis, outer = loop.axis, [each.axis for each in self.parallel]
        if axis.extent is ENDLESS or any(other.symbol in axis.extent.symbols for other in outer):
            return False
        if any(load.tensor in writes(self.root) for load in loads(axis.extent)):
            return False
        private = self._temporaries(loop.body)
        has_room = self._fit_on_chip(private) or self.planner.names.can_hold([*outer, axis])
        return has_room and is_independent(loop, private, self.ranges.inside(outer))

    def _fit_on_chip(self, tensors: Sequence[Tensor], copies: int = 1) -> bool:
        bytes = sum((tensor.bytes for tensor in tensors), ZERO).known
        return self.planner.target.spills or (bytes is not None and bytes * copies <= self.planner.limit)

    def pays(self) -> bool:
        """Unless there are tasks for every unit, most of the work must be in statements too small to be shared out."""
        sizes, target = self.planner.sizes, self.planner.target
        small = large = 0.0
        for statement, axes in assignments_within(self.body):
            cycles = self._cycles(statement)
            times = sizes.points(axes[: len(axes) - len(statement.axes)])
            if cycles > 2 * target.launch_cycles:
                large += cycles * times
            else:
                small += (cycles + target.operation_cycles) * times
        return small >= large or sizes.points(self.grid) >= target.units

    def _cycles(self, statement: Assign) -> float:
        """Of one run."""
        sizes, lanes = self.planner.sizes, max(1, self.planner.target.vector_bytes // 4)
        work = sizes.points(statement.axes) * (1 + sizes.instructions(statement.value))
        return work / lanes if statement.axes or reduction_of(statement) else work

    def kernels(self) -> Iterator[Kernel]:
        if self.parallel and (lanes := self._in_lanes(self.parallel[-1])):
            tile, width, body, own = lanes
            *outer, axis = self.grid
            yield self._kernel((*outer, tile), body, own)
            rest = Axis(axis.symbol, Simplifier(self.ranges)(greatest(axis.extent, 0)) % width)
            shift = Substitution({axis.symbol: tile.extent * width + axis.index})
            if rest.extent is not ZERO:
                yield self._one_at_a_time((*outer, rest), tuple(rewrite_statement(s, shift, _same) for s in self.body))
        else:
            yield self._one_at_a_time(self.grid, self.body)

    def _in_lanes(self, loop: Loop) -> tuple[Axis, int, Block, list[Tensor]] | None:
        """The axis over whole tiles of the loop's iterations, their length, the body for one, and its own tensors."""
        target, axis = self.planner.target, loop.axis
        widest = max(4, *(tensor.type.bytes for tensor in writes(loop)))
        width = _VECTORS * (target.vector_bytes // widest)
        if width <= _VECTORS or (self.planner.sizes.extent(axis) < width and axis.extent.is_pure):
            return None
        tile = Axis(Symbol(f"{axis.symbol.name}.tile"), Simplifier(self.ranges)(greatest(axis.extent, 0)) // width)
        # A mask that is wider than a register is packed and unpacked at every use, so a CPU gets separate vectors.
        count = _VECTORS if target.spills else 1
        masking = Masking(loop, self.private, width // count, count, tile.index * width, self.planner.names)
        if not masking.is_possible(loop.body, self.ranges.inside(self.grid)):
            return None
        if (target.spills and masking.gathers_in_loops(loop.body)) or not self._fit_on_chip(self.private, width):
            return None
        return tile, width, masking.body(), masking.own

    def _one_at_a_time(self, grid: tuple[Axis, ...], body: Block) -> Kernel:
        private = self.private
        if not self._fit_on_chip(private):
            small = [tensor for tensor in private if not tensor.shape]
            body, private = _with_copy_for_each_task(body, set(private) - set(small), grid), small
        elif self.planner.target.spills and self.planner.target.vector_bytes > 4:
            body = self._with_searches(body, self.ranges.inside(grid))
        return self._kernel(grid, body, [*private, *self.flags])

    def _with_searches(self, block: Block, ranges: Ranges) -> Block:
        def new_flag() -> Tensor:
            self.flags.append(Tensor(self.planner.names.fresh("found"), Type.BOOL, ()))
            return self.flags[-1]

        width, changed = _VECTORS * self.planner.target.vector_bytes // 4, []
        for statement in block:
            match statement:
                case Loop(axis, body):
                    inner = Loop(axis, self._with_searches(body, ranges.inside([axis])))
                    statement = skipping_ahead(inner, self._temporaries(body), width, ranges, new_flag)
                case Branch(condition, then, otherwise):
                    statement = Branch(condition, *(self._with_searches(arm, ranges) for arm in (then, otherwise)))
            changed.append(statement)
        return tuple(changed)

    def _kernel(self, grid: tuple[Axis, ...], block: Block, own: Sequence[Tensor]) -> Kernel:
        body, sizes = _steps(block, self.ranges.inside(grid)), self.planner.sizes
        buffers, scratch = place(body, {tensor for step in body for tensor in tensors_in(step)} - set(own))
        cycles = sum(
            sizes.points(axes[: len(axes) - len(statement.axes)]) * self._cycles(statement)
            for statement, axes in assignments_within(block, grid)
        )
        last = [s for s in assignments([self.root]) if s.target.tensor not in self.private][-1]
        return Kernel(last.target.tensor.name, last.origin.place, grid, buffers, scratch, body, int(cycles))


def _same(statement: Assign) -> Assign:
    return statement


def _with_copy_for_each_task(block: Block, tensors: set[Tensor], grid: Sequence[Axis]) -> Block:
    """For private tensors that a task has no room for."""
    shape, task = tuple(greatest(axis.extent, 0) for axis in grid), tuple(axis.index for axis in grid)

    def moved(load: Load) -> Load:
        if (tensor := load.tensor) not in tensors:
            return load
        return Load(Tensor(tensor.name, tensor.type, shape + tensor.shape), task + load.subscripts)

    def change(node: Expression) -> Expression:
        return moved(node) if isinstance(node, Load) else node

    return tuple(rewrite_statement(s, Replacement(change), lambda a: replace(a, target=moved(a.target))) for s in block)


def _steps(block: Block, ranges: Ranges) -> tuple[Step, ...]:
    steps: list[Step] = []
    for statement in block:
        match statement:
            case Assign():
                steps.append(_step(statement, ranges))
            case Loop(axis, [Assign() as inner]) if _is_one_more_axis(axis, inner):
                steps.append(_step(replace(inner, axes=(axis, *inner.axes)), ranges))
            case Loop(axis, body):
                steps.append(
                    For(Axis(axis.symbol, Simplifier(ranges)(axis.extent)), _steps(body, ranges.inside([axis])))
                )
            case Branch(condition, then, otherwise):
                steps.append(If(condition, _steps(then, ranges), _steps(otherwise, ranges)))
    merged: list[Step] = []
    for are_operations, group in groupby(steps, lambda step: isinstance(step, Operation)):
        run = list(group)
        merged += merge_neighbours([step for step in run if isinstance(step, Operation)]) if are_operations else run
    return tuple(merged)


def _is_one_more_axis(axis: Axis, statement: Assign) -> bool:
    """As normalising decides for a loop whose extent reads no data."""
    return (
        all(axis.symbol not in inner.extent.symbols for inner in statement.axes)
        and statement.target.tensor not in (*reads(statement), *(load.tensor for load in loads(axis.extent)))
        and is_injective((axis, *statement.axes), statement.target)
    )


def _step(statement: Assign, ranges: Ranges) -> Step:
    """A scatter's outer axes, along which points may share an element, are loops."""
    axes, target, value = statement.axes, statement.target, statement.value
    serial = next(n for n in range(len(axes) + 1) if is_injective(axes[n:], target))
    reduction = reduction_of(statement)
    if reduction and not statement.combine and target.tensor not in reads(statement):
        fold = Fold(target, reduction.kind, reduction.value, reduction.where)
        operation: Operation = Reduce(axes[serial:], reduction.axes, (fold,))
    else:
        value = apply(statement.combine, target, value) if statement.combine else value
        operation = Map(axes[serial:], (Store(target, value),))
    step: Step = simplify_operation(operation, ranges.inside(axes[:serial]), split=False)
    for axis in reversed(axes[:serial]):
        step = For(axis, (step,))
    return step
