"""The simulator as a device: allocations, copies and launches."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import count

import numpy as np

from akg.backends.gpu.device import Device, HostArray
from akg.backends.gpu.sim.control import PtxKernel
from akg.backends.gpu.sim.counters import WARP
from akg.backends.gpu.sim.memory import REGION_BITS, Allocation
from akg.backends.gpu.sim.movement import parameter
from akg.backends.gpu.sim.parser import SimulationError, instructions_of, parse
from akg.backends.gpu.sim.threads import FIRST_GLOBAL, LOCAL, SHARED, Threads

_THREADS_AT_ONCE = 1 << 14  # keeps a register within the processor's cache
_MOST_THREADS = 1024
_VARIABLE_ALIGNMENT = 16

_parse = lru_cache(64)(parse)


@lru_cache(256)
def _decode(ptx: str, kernel: str) -> PtxKernel:
    return PtxKernel(instructions_of(_parse(ptx), kernel))


class Simulator(Device):
    def __init__(self, ptx: str = "") -> None:
        self.ptx = ptx
        self._regions: dict[int, Allocation] = {}
        self._numbers = count(FIRST_GLOBAL)

    def allocate(self, size: int) -> int:
        number = next(self._numbers)
        self._regions[number] = Allocation(f"allocation {number - FIRST_GLOBAL}", size)
        return number << REGION_BITS

    def free(self, address: int) -> None:
        del self._regions[address >> REGION_BITS]

    def clear(self, address: int, size: int) -> None:
        self._bytes(address, size)[:] = 0

    def upload(self, address: int, array: HostArray) -> None:
        self._bytes(address, array.nbytes)[:] = array.reshape(-1).view(np.uint8)

    def download(self, array: HostArray, address: int) -> None:
        array.reshape(-1).view(np.uint8)[:] = self._bytes(address, array.nbytes)

    def _bytes(self, address: int, size: int) -> HostArray:
        number, offset = divmod(address, 1 << REGION_BITS)
        return self._regions[number].bytes[offset : offset + size]

    def launch(self, kernel: str, blocks: int, threads: int, shared_bytes: int, arguments: Sequence[int]) -> None:
        program, code = _parse(self.ptx), _decode(self.ptx, kernel)
        names = program.functions[kernel][0]
        if blocks < 1 or threads % WARP or not 0 < threads <= _MOST_THREADS or len(names) != len(arguments):
            raise SimulationError(f"{kernel} cannot run {blocks} x {threads} threads on {len(arguments)} arguments")
        addresses, sizes, tables = self._place_variables()
        step, writers = _THREADS_AT_ONCE // threads, 0
        try:
            for first in range(0, blocks, step):
                batch = range(first, min(blocks, first + step))
                regions = self._regions | {
                    SHARED: Allocation("shared memory", sizes["shared"] + shared_bytes, len(batch)),
                    LOCAL: Allocation("local memory", sizes["local"], len(batch) * threads),
                }
                state = Threads(batch, blocks, threads, regions, addresses)
                for name, argument in zip(names, arguments, strict=True):
                    state.bits(parameter(name))[:] = argument % (1 << 64)
                with np.errstate(all="ignore"):
                    code.run(state)
                writers += int(state.has_written.sum())
            if state.counters:
                state.counters.blocks.append(writers)
        except SimulationError as error:
            raise SimulationError(f"{kernel}: {error}") from None
        finally:
            for table in tables:
                self.free(table)
            for region in self._regions.values():
                region.forget()

    def _place_variables(self) -> tuple[dict[str, int], dict[str, int], list[int]]:
        """Their addresses, their bytes on chip, and their allocations. Dynamic shared memory comes last."""
        addresses, sizes, tables = {}, {"shared": 0, "local": 0}, []
        for name, variable in sorted(_parse(self.ptx).variables.items(), key=lambda pair: not pair[1].content):
            if variable.space in sizes:
                addresses[name] = sizes[variable.space]
                sizes[variable.space] += -(-len(variable.content) // _VARIABLE_ALIGNMENT) * _VARIABLE_ALIGNMENT
            else:
                addresses[name] = self.allocate(len(variable.content))
                tables.append(addresses[name])
                self.upload(addresses[name], np.frombuffer(variable.content, np.uint8))
        return addresses, sizes, tables
