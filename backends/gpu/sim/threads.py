"""The state of some blocks of one launch: each register is an array with an element for each thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from akg.backends.gpu.sim import counters
from akg.backends.gpu.sim.counters import WARP, Array
from akg.backends.gpu.sim.memory import REGION_BITS, Allocation, stamps_of
from akg.backends.gpu.sim.parser import Address, Operand, Register, SimulationError

SHARED, LOCAL, FIRST_GLOBAL = 1, 2, 3  # the numbers of regions
WINDOWS = {"shared": SHARED << REGION_BITS, "local": LOCAL << REGION_BITS}  # where they lie among generic addresses
EVERYONE = slice(None)
_BITS = {0: np.dtype(bool), **{size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}}


def dtype_of(type: str) -> np.dtype[Any]:
    """For a type of PTX. A `bf16` is its bits."""
    if type == "pred":
        return np.dtype(bool)
    return np.dtype({"s": "i", "f": "f"}.get(type[0], "u") + str(int(type.lstrip("bsuf")) // 8))


@dataclass
class Copy:
    """Asynchronous writes to shared memory that have yet to be waited for."""

    threads: Array
    offsets: Array
    size: int
    groups: Array


class Threads:
    def __init__(
        self, blocks: range, grid: int, size: int, regions: Mapping[int, Allocation], addresses: Mapping[str, int]
    ) -> None:
        self.size, self.count, self.regions = size, len(blocks) * size, regions
        self.numbers = np.arange(self.count)
        self.active: Array = EVERYONE  # or the numbers of the threads that run the present instruction
        self.registers: dict[Register, Array] = {}
        self.names: dict[str, Array] = {
            **addresses,
            **{f"%{name}.{axis}": int(name[0] == "n") for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "yz"},
            "%tid.x": self.numbers % size,
            "%laneid": self.numbers % WARP,
            "%ctaid.x": self.numbers // size + blocks.start,
            "%ntid.x": size,
            "%nctaid.x": grid,
        }
        self.epochs = np.zeros(self.count, np.int64)  # the barriers passed
        self.groups = np.zeros(self.count, np.int64)  # the groups of copies committed
        self.copies: list[Copy] = []
        self.counters = counters.current.get()
        self.has_written = np.zeros(len(blocks), bool)  # to global memory, while counting

    @property
    def running(self) -> Array:
        return self.numbers[self.active]

    def bits(self, register: Register) -> Array:
        """For all threads, active or not."""
        if (bits := self.registers.get(register)) is None:
            bits = self.registers[register] = ~np.zeros(self.count, _BITS[register.bytes])
        return bits

    def read(self, operand: Operand, dtype: np.dtype[Any]) -> Array:
        """A constant comes as an array of one element."""
        if isinstance(operand, Register):
            bits = self.bits(operand)[self.active]
        elif isinstance(operand, int):
            bits = np.array([operand % (1 << 64)], np.uint64)
        elif isinstance(operand, str) and operand in self.names:
            bits = np.broadcast_to(self.names[operand], self.count)[self.active]
        else:
            raise SimulationError(f"the simulator does not know the operand {operand}")
        if dtype.kind == "b":
            return bits.astype(bool, copy=False)
        return (bits if bits.itemsize == dtype.itemsize else bits.astype(_BITS[dtype.itemsize])).view(dtype)

    def read_each(self, operand: Operand, dtype: np.dtype[Any]) -> Array:
        """With an element for each active thread, even if it is a constant."""
        return np.broadcast_to(self.read(operand, dtype), len(self.running))

    def write(self, operand: Operand, values: Array) -> None:
        """A wider register takes an integer by its sign."""
        if isinstance(operand, Register):
            self.bits(operand)[self.active] = (
                values.view(_BITS[values.itemsize]) if values.dtype.kind == "f" else values
            )
        elif not str(operand).endswith("_"):
            raise SimulationError(f"the simulator cannot write to {operand}")

    def stamps(self, threads: Array) -> Array:
        return stamps_of(self.names["%ctaid.x"][threads], self.epochs[threads], threads % self.size)

    def addresses(self, operand: Operand, space: str | None) -> Array:
        """As generic addresses."""
        assert isinstance(operand, Address)
        if space in WINDOWS:
            return (self.read_each(operand.base, np.dtype("i4")) + operand.offset).astype(np.int64) + WINDOWS[space]
        return self.read_each(operand.base, np.dtype("i8")) + operand.offset

    def locate(self, addresses: Array, size: int, threads: Array) -> Iterator[tuple[Allocation, Array, Array]]:
        """Checks and counts an access. For each region that it touches: which of the addresses, and where in it."""
        numbers = (addresses + (1 << REGION_BITS - 1)) >> REGION_BITS
        is_uniform = (numbers == numbers[0]).all()
        for number in numbers[:1].tolist() if is_uniform else np.unique(numbers).tolist():
            chosen = EVERYONE if is_uniform else numbers == number
            if (region := self.regions.get(number)) is None:
                raise SimulationError(f"out of bounds: nothing is allocated at {addresses[chosen][0]:#x}")
            offsets = addresses[chosen] - (number << REGION_BITS)
            region.check(offsets, size)
            if self.counters and number != LOCAL:
                count = self.counters.count_shared if number == SHARED else self.counters.count_global
                count(threads[chosen], offsets, size)
            if number in (SHARED, LOCAL):
                offsets += threads[chosen] // (self.size if number == SHARED else 1) * region.pitch
            yield region, chosen, offsets

    def load(self, addresses: Array, size: int, threads: Array, may_race: bool = False) -> Array:
        """An item of `size` raw bytes for each address."""
        items = np.empty(len(addresses), f"V{size}")
        for region, chosen, offsets in self.locate(addresses, size, threads):
            if not may_race and region is not self.regions[LOCAL]:
                region.note_read(offsets, size, self.stamps(threads[chosen]))
            items[chosen] = region.items(size)[offsets // size]
        return items

    def store(self, addresses: Array, items: Array) -> None:
        size, threads = items.itemsize, self.running
        for region, chosen, offsets in self.locate(addresses, size, threads):
            if region is not self.regions[LOCAL]:
                region.note_write(offsets, size, self.stamps(threads[chosen]))
            if self.counters and region not in (self.regions[LOCAL], self.regions[SHARED]):
                self.has_written[threads[chosen] // self.size] = True
            region.items(size)[offsets // size] = items[chosen]


Action = Callable[[Threads], None]
