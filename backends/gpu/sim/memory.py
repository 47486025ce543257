"""Memory that remembers who last read and wrote each cell, to find races whatever order the threads ran in.

An access leaves a stamp of its block, the number of barriers that the block has passed, and its thread. Two accesses
are ordered only if one thread made both, or if one block made them with a barrier between.
"""

from __future__ import annotations

import numpy as np

from akg.backends.gpu.sim.counters import Array
from akg.backends.gpu.sim.parser import SimulationError

REGION_BITS = 40  # an address is the number of a region, then an offset of this many bits
POISON = 0xFF  # what fresh memory holds: NaN, or -1
_BLOCK, _EPOCH = 40, 12  # where these fields of a stamp start
_SEVERAL_THREADS = (1 << _EPOCH) - 1
ANYONE = (1 << 63) - 1  # the stamp of several blocks, or of a copy in flight
_WIDEST = 16


def stamps_of(blocks: Array, epochs: Array, threads: Array) -> Array:
    return (blocks + 1) << _BLOCK | epochs << _EPOCH | threads


def _unordered(old: Array, new: Array) -> Array:
    difference = old ^ new
    return (old != 0) & (difference != 0) & ((difference >> _BLOCK != 0) | (difference >> _EPOCH == 0))


def _joined(old: Array, new: Array) -> Array:
    """One stamp that a later write conflicts with if it conflicts with either."""
    both = np.where((old ^ new) >> _BLOCK != 0, ANYONE, new | _SEVERAL_THREADS)
    return np.where(_unordered(old, new), both, new)


class Allocation:
    """One allocation. Shared and local memory are a `part` of this many bytes for each block or thread."""

    def __init__(self, name: str, part: int, parts: int = 1) -> None:
        self.name, self.part, self.pitch = name, part, -(-part // _WIDEST) * _WIDEST
        self.bytes = np.full(self.pitch * parts, POISON, np.uint8)
        self.forget()

    def forget(self) -> None:
        """Orders all earlier accesses before all later ones, as the end of a launch does."""
        self._cell = _WIDEST
        self._readers, self._writers = np.zeros((2, len(self.bytes) // _WIDEST), np.int64)

    def check(self, offsets: Array, size: int) -> None:
        if offsets.min() < 0 or offsets.max() + size > self.part:
            offset = offsets[(offsets < 0) | (offsets + size > self.part)][0]
            raise SimulationError(f"out of bounds: {size} bytes at {offset} in {self.name}, which has {self.part}")
        if (misplaced := offsets & (size - 1)).any():
            raise SimulationError(f"misaligned: {size} bytes at {offsets[misplaced != 0][0]} in {self.name}")

    def items(self, size: int) -> Array:
        return self.bytes.view(f"V{size}")

    def note_read(self, offsets: Array, size: int, stamps: Array) -> None:
        cells, stamps = self._cells(offsets, size, stamps)
        self._refuse(_unordered(self._writers[cells], stamps), cells, "read after write")
        while len(cells):  # of several threads that read one cell, a single one's stamp lands in each round
            self._readers[cells] = joined = _joined(self._readers[cells], stamps)
            lost = self._readers[cells] != joined
            cells, stamps = cells[lost], stamps[lost]

    def note_write(self, offsets: Array, size: int, stamps: Array) -> None:
        cells, stamps = self._cells(offsets, size, stamps)
        self._refuse(_unordered(self._readers[cells], stamps), cells, "write after read")
        self._refuse(_unordered(self._writers[cells], stamps), cells, "write after write")
        self._writers[cells] = stamps
        self._refuse(self._writers[cells] != stamps, cells, "write after write")

    def restamp(self, offsets: Array, size: int, stamps: Array) -> None:
        cells, stamps = self._cells(offsets, size, stamps)
        self._writers[cells] = stamps

    def _cells(self, offsets: Array, size: int, stamps: Array) -> tuple[Array, Array]:
        """Cells are as wide as the narrowest access so far."""
        if size < self._cell:
            self._readers, self._writers = (np.repeat(s, self._cell // size) for s in (self._readers, self._writers))
            self._cell = size
        if (count := size // self._cell) == 1:
            return offsets // size, stamps
        return (offsets[:, None] // self._cell + np.arange(count)).ravel(), np.repeat(stamps, count)

    def _refuse(self, racing: Array, cells: Array, kind: str) -> None:
        if racing.any():
            raise SimulationError(f"race: {kind} at {cells[racing][0] * self._cell % self.pitch} in {self.name}")
