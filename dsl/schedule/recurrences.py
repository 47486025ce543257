"""Sequential loops over a batch, such as scans and solvers: the batch is tiled around them and runs across the lanes.

A loop takes its neighbours into its kernel. What only they use lives in a task's buffers, with the lanes innermost.
A tensor whose batch is not innermost in memory is transposed into such a buffer, and back if it is written.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from akg.dsl.analysis.batches import Batch, find_batches
from akg.dsl.analysis.loop_nests import has_contraction, is_nest
from akg.dsl.analysis.measures import measure
from akg.dsl.analysis.policy import Policy
from akg.dsl.ir.expression import Axis, Expression, Load, Tensor
from akg.dsl.ir.index import ZERO, Index, Symbol, ceiling, index, least, volume
from akg.dsl.ir.kernel import For, If, Kernel, Map, Operation, Step, Store
from akg.dsl.ir.operations import rewrite_operation
from akg.dsl.ir.program import Assign, Branch, Loop, Statement, assignments
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.statements import Block, assignments_within, is_definition, reads, writes
from akg.dsl.ir.traversal import Replacement, Substitution
from akg.dsl.schedule.memory import place, tensors_in
from akg.dsl.schedule.operations import merge_neighbours, simplify_operation
from akg.dsl.schedule.planner import Planner
from akg.dsl.trace import Scheduled, Trace
from akg.dsl.transforms.values import Usage, count_readers

_MOST_STATEMENTS = 32
_LONGEST_ROW = 1024  # elements of a tile that is contiguous in memory
_MOST_VECTORS = 4  # across a transposed tile; this many hide the latency from one step to the next
_TASKS_PER_UNIT = 4
_MOST_IMBALANCE = 1.15  # the busiest unit's work over the mean


@dataclass(frozen=True)
class Recurrence:
    """`lanes` are neighbouring dimensions, taken as one. A task has one point of the `outer` ones, or a few."""

    statements: Block
    outer: tuple[Batch, ...]
    lanes: tuple[Batch, ...]


def find_recurrences(block: Block, policy: Policy, planner: Planner) -> Iterator[Statement | Recurrence]:
    """The block, with each loop over a batch and its neighbours taken together."""
    done = 0
    for position, statement in enumerate(block):
        if position >= done and isinstance(statement, Loop) and planner.target.carries_state:
            if found := _grown(block, position, done, policy, planner):
                start, recurrence = found
                yield from block[done:start]
                yield recurrence
                done = start + len(recurrence.statements)
    yield from block[done:]


def _grown(block: Block, position: int, free: int, policy: Policy, planner: Planner) -> tuple[int, Recurrence] | None:
    """With where it starts. The statements before `free` are taken."""
    inner = list(assignments_within([block[position]]))
    seed, _ = max(inner, key=lambda each: planner.sizes.points(each[1]))
    if (found := _recurrence(block[position : position + 1], seed, planner)) is None:
        return None
    start, stop = position, position + 1

    def with_neighbour(first: int, last: int, producers: Block, consumers: Block) -> Recurrence | None:
        wider = _recurrence(block[first:last], seed, planner) if free <= first and last <= len(block) else None
        keeps_lanes = wider and found and [b.extent for b in wider.lanes] == [b.extent for b in found.lanes]
        keeps_tasks = wider and found and len(wider.outer) == len(found.outer)
        return wider if keeps_lanes and keeps_tasks and _may_fuse(producers, consumers, policy) else None

    while wider := with_neighbour(start, stop + 1, block[start:stop], block[stop : stop + 1]):
        found, stop = wider, stop + 1
    while wider := with_neighbour(start - 1, stop, block[start - 1 : start], block[start:stop]):
        found, start = wider, start - 1
    return start, found


def _may_fuse(producers: Block, consumers: Block, policy: Policy) -> bool:
    sources, sinks = ([tensor for each in side for tensor in writes(each)] for side in (producers, consumers))
    edges = policy.edges(sources, sinks)
    if policy.forbids(edges or [(sources[0], sinks[0])]):
        return False
    # Two parts of one tensor, such as a recurrence and its start, have no edge between them.
    return not edges or policy.allows(edges, measure(edges[0][0], len(edges), ZERO, 1, 1))


def _recurrence(statements: Block, seed: Assign, planner: Planner) -> Recurrence | None:
    inner = list(assignments(statements))
    if len(inner) > _MOST_STATEMENTS or any(is_nest(each) or has_contraction(each) for each in inner):
        return None
    batches = [batch for batch in find_batches(statements, seed) if planner.names.can_hold([batch.axes[seed]])]
    vector, sizes = _vector_length(statements, planner), planner.sizes
    own = [axis for axis in seed.axes if all(axis is not batch.axes[seed] for batch in batches)]
    if any(sizes.extent(axis) >= 2 * vector and axis.symbol in seed.target.subscripts[-1].symbols for axis in own):
        return None  # its own rows make good vectors, and its loops may be skewed

    runs: list[list[Batch]] = []
    for batch in batches:
        if runs and _are_neighbours(runs[-1][-1], batch):
            runs[-1].append(batch)
        else:
            runs.append([batch])
    long = [run for run in runs if sizes(volume(batch.extent for batch in run)) >= vector]
    if not long:
        return None
    lanes = max(reversed(long), key=lambda run: sum(sizes(t.bytes) for t in run[-1].dimensions if _is_last(t, run[-1])))
    # A short dimension further in stays whole, so that a task reads whole lines.
    outer = [batch for run in runs if run is not lanes and (run in long or run is runs[0]) for batch in run]
    return Recurrence(statements, tuple(outer), tuple(lanes))


def _are_neighbours(outer: Batch, inner: Batch) -> bool:
    """Whether one position can run through both dimensions, with a constant step in every tensor."""
    if outer.dimensions.keys() != inner.dimensions.keys() or not inner.extent.known:
        return False
    return all(
        volume(t.shape[n + 1 : inner.dimensions[t]]).known == 1 and n < inner.dimensions[t]
        for t, n in outer.dimensions.items()
    )


def _is_last(tensor: Tensor, batch: Batch) -> bool:
    return volume(tensor.shape[batch.dimensions[tensor] + 1 :]).known == 1


def _vector_length(statements: Block, planner: Planner) -> int:
    narrowest = min(statement.target.type.bytes for statement in assignments(statements))
    return max(2, planner.target.vector_bytes // max(4, narrowest))


def lower_recurrence(found: Recurrence, usage: Usage, planner: Planner, ranges: Ranges, trace: Trace) -> Kernel:
    tile = _Tile(found, usage, planner, ranges)
    body = tuple(tile.steps())
    buffers, scratch = place(body, {t for step in body for t in tensors_in(step)} - set(tile.buffers.values()))
    last = list(assignments(found.statements))[-1]
    kernel = Kernel(last.target.tensor.name, last.origin.place, tile.grid, buffers, scratch, body, int(tile.cycles))
    results = dict.fromkeys(tensor for statement in found.statements for tensor in writes(statement))
    trace.kernels.append(Scheduled(kernel, tuple(results), None, {found.lanes[-1].axes[last].symbol.name: tile.width}))
    return kernel


class _Tile:
    def __init__(self, found: Recurrence, usage: Usage, planner: Planner, ranges: Ranges) -> None:
        self.found, self.usage, self.sizes = found, usage, planner.sizes
        self.batches = (*found.outer, *found.lanes)
        self.written = {tensor for statement in found.statements for tensor in writes(statement)}
        self.private = self._private_tensors(ranges)
        self.transposed = self._tensors_to_transpose()
        self.is_undefined = {t for t in self.transposed if not ranges.axes and self._is_only_written_here(t)}
        shapes = {tensor: self._slice(tensor, tensor.shape) for tensor in (*self.private, *self.transposed)}
        slice_bytes = sum(self.sizes(volume(shape)) * tensor.type.bytes for tensor, shape in shapes.items())
        self.width = self._width(slice_bytes, planner)
        self.buffers = {
            t: Tensor(t.name if t in self.private else f"{t.name}:transposed", t.type, (*shape, index(self.width)))
            for t, shape in shapes.items()
        }

        length = volume(batch.extent for batch in found.lanes)
        counters = [Axis(Symbol(f"tile.{n}"), batch.extent) for n, batch in enumerate(found.outer)]
        self.positions = {batch: axis.index for batch, axis in zip(found.outer, counters, strict=True)}
        self.rows: tuple[Axis, ...] = ()
        if (count := self._rows_in_a_task(planner)) > 1:
            last = found.outer[-1]
            counters[-1], start = Axis(counters[-1].symbol, ceiling(last.extent, count)), counters[-1].index * count
            self.rows = (Axis(Symbol("row"), Simplifier(ranges.inside(counters))(least(last.extent - start, count))),)
            self.positions[last] = start + self.rows[0].index
        self.grid = (*counters, counter := Axis(Symbol("tile.lanes"), ceiling(length, self.width)))
        self.ranges = ranges.inside(self.grid)
        first = counter.index * self.width
        self.lane = Axis(Symbol("lane"), Simplifier(self.ranges)(least(length - first, self.width)))
        position = first + self.lane.index
        for batch in reversed(found.lanes[1:]):
            position, self.positions[batch] = position // batch.extent, position % batch.extent
        self.positions[found.lanes[0]] = position
        work = (
            self.sizes.points(axes) * (1 + self.sizes.instructions(s.value))
            for s, axes in assignments_within(found.statements)
        )
        self.cycles = sum(work) / _vector_length(found.statements, planner)

    def _is_only_written_here(self, tensor: Tensor) -> bool:
        own = sum(statement.target.tensor is tensor for statement in assignments(self.found.statements))
        return self.usage.roles.get(tensor, "out") == "out" and own == self.usage.writers[tensor] > 0

    def _private_tensors(self, ranges: Ranges) -> list[Tensor]:
        """The locals that nothing else uses. Inside a loop, only those that carry nothing to its next iteration."""
        readers, set_first = count_readers(self.found.statements), dict[Tensor, bool]()
        for statement in assignments(self.found.statements):
            set_first |= {tensor: False for tensor in reads(statement) if tensor not in set_first}
            set_first.setdefault(
                statement.target.tensor, statement in self.found.statements and is_definition(statement)
            )
        return [
            tensor
            for tensor, is_fresh in set_first.items()
            if tensor not in self.usage.roles and self._is_only_written_here(tensor)
            if readers[tensor] == self.usage.readers[tensor] and (is_fresh or not ranges.axes)
        ]

    def _tensors_to_transpose(self) -> list[Tensor]:
        """Those that the loops would stride through, if they touch a good part of them."""
        touched: dict[Tensor, int] = {}
        loops = [statement for statement in self.found.statements if not isinstance(statement, Assign)]
        for statement, axes in assignments_within(loops):
            for tensor in (statement.target.tensor, *reads(statement)):
                touched[tensor] = touched.get(tensor, 0) + self.sizes.points(axes)
        return [
            tensor
            for tensor, points in touched.items()
            if tensor not in self.private and all(tensor in batch.dimensions for batch in self.found.lanes)
            if not _is_last(tensor, self.found.lanes[-1]) and 4 * points >= self.sizes(volume(tensor.shape))
        ]

    def _slice(self, tensor: Tensor, entries: Sequence[Index]) -> list[Index]:
        """Those of a tensor's sizes or subscripts that are not for a batch."""
        batched = {batch.dimensions.get(tensor) for batch in self.batches}
        return [entry for n, entry in enumerate(entries) if n not in batched]

    def _width(self, slice_bytes: int, planner: Planner) -> int:
        """As many lanes as keep the buffers in the cache and all units busy, up to what still gains anything."""
        target, vector = planner.target, _vector_length(self.found.statements, planner)
        length = self.sizes(volume(batch.extent for batch in self.found.lanes))
        others = self.sizes(volume(batch.extent for batch in self.found.outer))
        lanes = self.found.lanes[-1]
        is_contiguous = any(_is_last(t, lanes) for t in lanes.dimensions if t not in self.private)
        width = _LONGEST_ROW if is_contiguous else _MOST_VECTORS * vector
        room = min(planner.limit, target.second_memory.bytes / 4)

        def is_uneven(width: int) -> bool:
            rounds = math.ceil(others * math.ceil(length / width) / target.units)
            return rounds * min(width, length) * target.units > _MOST_IMBALANCE * others * length

        while width > vector and (width * slice_bytes > room or is_uneven(width)):
            width //= 2
        return width

    def _rows_in_a_task(self, planner: Planner) -> int:
        """Of the last outer batch. One short row at each step would leave the prefetcher nothing to follow."""
        if self.buffers or not self.found.outer:
            return 1
        length = self.sizes(volume(batch.extent for batch in self.found.lanes))
        rows = self.sizes(volume(batch.extent for batch in self.found.outer))
        return min(_LONGEST_ROW // max(1, length), rows // (_TASKS_PER_UNIT * planner.target.units))

    def steps(self) -> Iterator[Step]:
        yield from (self._copy(t, inwards=True) for t in self.transposed if t not in self.is_undefined)
        yield from self._lowered(self.found.statements, self.ranges)
        yield from (self._copy(t, inwards=False) for t in self.transposed if t in self.written)

    def _copy(self, tensor: Tensor, inwards: bool) -> Operation:
        axes = {n: Axis(Symbol(f"element.{n}"), size) for n, size in enumerate(tensor.shape)}
        subscripts = {n: axis.index for n, axis in axes.items()}
        for batch in self.batches:
            if (n := batch.dimensions.get(tensor)) is not None:
                subscripts[n] = self.positions[batch]
                del axes[n]
        outside = Load(tensor, tuple(subscripts.values()))
        inside = self._promoted(outside)
        assert isinstance(inside, Load)
        store = Store(inside, outside) if inwards else Store(outside, inside)
        return simplify_operation(Map((*axes.values(), self.lane), (store,)), self.ranges, split=False)

    def _promoted(self, node: Expression) -> Expression:
        if isinstance(node, Load) and node.tensor in self.buffers:
            return Load(self.buffers[node.tensor], (*self._slice(node.tensor, node.subscripts), self.lane.index))
        return node

    def _lowered(self, block: Block, ranges: Ranges) -> tuple[Step, ...]:
        steps: list[Step] = []
        for is_plain, statements in groupby(block, lambda statement: isinstance(statement, Assign)):
            if is_plain:
                steps += merge_neighbours([self._operation(each, ranges) for each in assignments(statements)])
                continue
            for statement in statements:
                match statement:
                    case Loop(axis, body):
                        steps.append(For(axis, self._lowered(body, ranges.inside([axis]))))
                    case Branch(condition, then, otherwise):
                        steps.append(If(condition, self._lowered(then, ranges), self._lowered(otherwise, ranges)))
        return tuple(steps)

    def _operation(self, statement: Assign, ranges: Ranges) -> Operation:
        places = {batch.axes[statement].symbol: self.positions[batch] for batch in self.batches}
        axes = (*(axis for axis in statement.axes if axis.symbol not in places), *self.rows, self.lane)
        operation = rewrite_operation(
            Map(axes, (Store(statement.target, statement.value),)), Replacement(self._promoted)
        )
        return simplify_operation(rewrite_operation(operation, Substitution(places)), ranges, split=False)
