"""Numbers the points of a box, so that threads can share them out, one at a time or in runs along the last axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from akg.backends.gpu.codegen.accesses import alignment, unconditional
from akg.backends.gpu.codegen.scope import CudaScope
from akg.backends.gpu.codegen.writer import grouped
from akg.backends.layout import stored_type
from akg.dsl.ir.expression import Axis, Expression, Load
from akg.dsl.ir.index import Index, index, volume
from akg.dsl.ir.kernel import Store
from akg.dsl.ir.traversal import loads
from akg.dsl.ir.types import Type

THREAD = "threadIdx.x"
WARP = 32
ACCESS_BYTES = 16
_LONGEST_RUN = 8  # each element of a run takes its own registers
_UNROLLED = 4  # rounds of a loop, so that several loads are in flight


def with_last(axes: Sequence[Axis], last: Axis | None) -> list[Axis]:
    return sorted(axes, key=lambda axis: axis is last)


class Box:
    """Axes whose last is taken in runs of `width`, which divides its extent.

    An inner extent that has a constant bound is padded to it, so that a number is taken apart by constant divisors.
    """

    def __init__(self, scope: CudaScope, axes: Sequence[Axis], width: int = 1) -> None:
        self.axes, self.width = axes, width
        self.room: list[Index] = []
        for axis in axes:
            most = scope.most(axis.extent)
            extent = scope.clamped(axis.extent) if axis is axes[0] or math.isinf(most) else index(int(most))
            self.room.append(extent // width if axis is axes[-1] else extent)
        self.count = volume(self.room)
        self.most = scope.most(self.count)

    def locate(self, scope: CudaScope, number: str) -> tuple[list[str], list[str]]:
        """The position along each axis, and the conditions under which that is no padding."""
        positions, conditions = [], []
        for axis, room in zip(reversed(self.axes), reversed(self.room), strict=True):
            position, run = number, self.width if axis is self.axes[-1] else 1
            if axis is not self.axes[0]:
                divisor = grouped(scope.index(room)) if room.known != 0 else "1"
                position, number = f"{number} % {divisor}", f"{number} / {divisor}"
            position += f" * {run}" * (run > 1)
            positions.append(scope.writer.constant(scope.counter_type(axis.extent), axis.symbol.name, position))
            if axis is not self.axes[0] and axis.extent.terms and not room.terms:
                conditions.append(f"{positions[-1]} < {scope.index(axis.extent)}")
        return positions[::-1], conditions

    def enter(self, scope: CudaScope, positions: Sequence[str]) -> CudaScope:
        for axis, position in zip(self.axes, positions, strict=True):
            scope = scope.at(axis, position)
        return scope

    def numbers(self, scope: CudaScope) -> str:
        """The type that holds a point's number."""
        return "u32" if scope.counter_type(self.count) == "int" else "u64"

    @contextmanager
    def shared_out(self, scope: CudaScope, member: str, members: int) -> Iterator[CudaScope]:
        """The first point of each run that falls to one of several threads."""
        end, unroll = scope.index(self.count), _UNROLLED if self.most > members and self.count.known else 1
        with scope.writer.loop(
            "point", end, start=member, step=members, type=self.numbers(scope), unroll=unroll
        ) as number:
            inner = scope.child()
            positions, conditions = self.locate(inner, number)
            with scope.writer.when(*conditions):
                yield self.enter(inner, positions)


def in_widest_runs(
    scope: CudaScope,
    axis: Axis | None,
    values: Sequence[Expression],
    stores: Sequence[Store],
    emit: Callable[[int], None],
) -> None:
    """Calls `emit` with a run's length. If alignment is only known at run time, it does so twice, under a test."""
    targets = [store.target for store in stores]
    moving = [load for load in loads(*values, *targets) if axis and axis.symbol in load.symbols]
    certain = unconditional(*values, *targets)
    if not axis or not moving or any(load not in certain for load in moving):
        return emit(1)
    distant = [load for load in moving if load.tensor not in scope.block.on_chip] or moving
    width = min(_LONGEST_RUN, ACCESS_BYTES // max(load.type.bytes for load in distant))
    needed = alignment(moving, axis, width, scope.block.interface.sizes)
    if needed is None or any(axis.symbol not in target.symbols for target in targets):
        return emit(1)
    return if_multiples(scope, needed, width, lambda: emit(width), lambda: emit(1))


def if_multiples(
    scope: CudaScope, values: Sequence[Index], width: int, then: Callable[[], None], otherwise: Callable[[], None]
) -> None:
    with scope.writer.when(*(f"{grouped(scope.index(value))} % {width} == 0" for value in values)):
        then()
    if values:
        with scope.writer.otherwise():
            otherwise()


@contextmanager
def run_of_points(
    scope: CudaScope, box: Box, values: Sequence[Expression], stores: Sequence[Store]
) -> Iterator[CudaScope]:
    """Each point of the run that starts at the scope's. The body may evaluate `values`; the stores follow it."""
    writer = scope.writer
    if box.width == 1:
        yield scope
        results = scope.values(store.value for store in stores)
        for place, result in zip([scope.element(store.target) for store in stores], results, strict=True):
            writer.line(f"{place} = {result};")
        return

    axis, width = box.axes[-1], box.width
    packs = {}
    for load in unconditional(*values):
        if isinstance(load, Load) and axis.symbol in load.symbols:
            packs[load] = writer.constant("auto", load.tensor.name, f"load<{width}>(&{scope.element(load)})")
    outputs = [writer.fresh(store.target.tensor.name) for store in stores]
    for store, output in zip(stores, outputs, strict=True):
        writer.line(f"Pack<{stored_type(store.target.type)}, {width}> {output};")
    with writer.unrolled("lane", width) as lane:
        inner = scope.child()
        inner.symbols = scope.symbols | {axis.symbol: f"({scope.symbols[axis.symbol]} + {lane})"}
        for load, pack in packs.items():
            inner.known[load] = f"bool({pack}.at[{lane}])" if load.type is Type.BOOL else f"{pack}.at[{lane}]"
        yield inner
        for output, result in zip(outputs, inner.values(store.value for store in stores), strict=True):
            writer.line(f"{output}.at[{lane}] = {result};")
    for place, output in zip([scope.element(store.target) for store in stores], outputs, strict=True):
        writer.line(f"store(&{place}, {output});")
