"""Chooses the axes of a box that become a tile's lanes, and how many points of each. The others become loops."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from akg.backends.npu.codegen.frame import Frame, Spill
from akg.backends.npu.codegen.windows import is_window, stride_of, typical
from akg.dsl.ir.expression import Axis, Expression, Load, Reduction, Tensor
from akg.dsl.ir.index import Checked, Index, Symbol
from akg.dsl.ir.ranges import Ranges, is_pure
from akg.dsl.ir.traversal import Part, guarded

_ROW = 8  # elements of f32 in the 32 bytes to which UB pads a row
_SHORTEST_ROW = 32  # a buffer leaves UB rather than cut the rows of a copy any shorter
_CUBE_SIDE = 16


def needs_guard(node: Part) -> bool:
    """Whether evaluating this in an arm that is not chosen could fault, or loop as often as undefined data says."""
    return isinstance(node, Checked) or (isinstance(node, Reduction) and not all(is_pure(a.extent) for a in node.axes))


def _power_of_two_within(most: float) -> int:
    return 1 << max(int(most), 1).bit_length() - 1


class Chunker:
    """For the expressions of one box, which may lie inside a chunk with the lanes `outer`."""

    def __init__(
        self,
        frame: Frame,
        ranges: Ranges,
        outer: Mapping[Symbol, int],
        axes: Sequence[Axis],
        parts: Sequence[Expression | Index],
    ) -> None:
        self.limits, self.outer, self.axes, self.ranges = frame.limits, outer, axes, ranges.inside(axes)
        self.accesses: dict[tuple[Load, tuple[Axis, ...]], Ranges] = {}
        self.serial = {symbol for axis in axes for symbol in axis.extent.symbols}
        self.pinned: dict[Symbol, Tensor] = {}  # a buffer in UB is one tile, so a chunk spans all its axes
        for node, around, guard in guarded(*parts):
            self.serial.update(*(axis.extent.symbols for axis in around))
            if needs_guard(node):
                self.serial |= guard.symbols
            if isinstance(node, Checked):
                self.serial |= node.index.symbols
            elif isinstance(node, Load) and node.tensor in frame.resident:
                self.pinned |= {axis.symbol: node.tensor for axis in axes if axis.symbol in node.symbols}
            elif isinstance(node, Load):
                self.accesses[node, around] = self.ranges.inside(around)

    def for_vectors(self) -> dict[Axis, int]:
        """Outermost first. The axes that run along memory are served first."""
        order = list(self._allowed(sorted(self.axes, key=self._priority)))
        sizes = {axis: self._whole(axis) for axis in order if axis.symbol in self.pinned}
        room = self.limits.points / math.prod([*self.outer.values(), *sizes.values()])
        row = 0 if not order or order[0] in sizes else min(self._longest(order[0]), _SHORTEST_ROW)
        if sizes and (2 * room < max(row, 1) or len(sizes) + bool(row) > self.limits.lanes):
            raise Spill(self.pinned[max(sizes, key=sizes.__getitem__).symbol])
        for axis in order:
            if axis not in sizes and len(sizes) + len(self.outer) < self.limits.lanes:
                size = self._within(axis, max(room, _SHORTEST_ROW if axis is order[0] and sizes else 1))
                if size > 1:
                    sizes[axis] = size
                    room /= -(-size // _ROW) * _ROW if axis is order[0] else size
        return {axis: sizes[axis] for axis in reversed(order) if axis in sizes}

    def for_cube(self, rows: Axis, columns: Axis, reduced: Sequence[Axis]) -> dict[Axis, int] | None:
        """The rows, the columns and the longest reduced axis, if copies can bring such operands."""
        order = list(self._allowed([rows, columns, *sorted(reduced, key=lambda axis: -self._longest(axis))]))[:3]
        if order[:2] != [rows, columns] or min(len(order), self.limits.lanes) < 3:
            return None
        sizes = {axis: self._whole(axis) for axis in order if axis.symbol in self.pinned}
        most = 2 * self.limits.points
        for axis in order:
            beside = max(sizes.values(), default=_power_of_two_within(math.sqrt(most)))
            sizes.setdefault(axis, self._within(axis, max(_CUBE_SIDE, most / max(beside, 4 * _CUBE_SIDE))))
        longest = max(order, key=sizes.__getitem__)
        if longest.symbol in self.pinned and sizes[longest] * max(_CUBE_SIDE, sorted(sizes.values())[1]) > 2 * most:
            raise Spill(self.pinned[longest.symbol])
        return {axis: sizes[axis] for axis in order}

    def _allowed(self, axes: Sequence[Axis]) -> Iterator[Axis]:
        """Those that every access can take as lanes, together with the ones before."""
        taken = list(self.outer)
        for axis in axes:
            if axis.symbol not in self.serial and self._longest(axis) > 1:
                if all(is_window(load, [*taken, axis.symbol], ranges) for (load, _), ranges in self.accesses.items()):
                    taken.append(axis.symbol)
                    yield axis

    def _priority(self, axis: Axis) -> tuple[float, float]:
        symbols = {other.symbol for other in self.axes}
        widest = max((load for load, _ in self.accesses), key=lambda load: len(load.symbols & symbols), default=None)
        stride = stride_of(widest, axis.symbol) if widest and axis.symbol in widest.symbols else None
        return typical(stride) if stride else math.inf, -self._longest(axis)

    def _longest(self, axis: Axis) -> float:
        return self.ranges.highest(axis.extent)

    def _within(self, axis: Axis, room: float) -> int:
        return int(self._longest(axis)) if self._longest(axis) <= room else _power_of_two_within(room)

    def _whole(self, axis: Axis) -> int:
        if math.isinf(self._longest(axis)):
            raise Spill(self.pinned[axis.symbol])
        return int(self._longest(axis))
