"""One call: gives every array an address on the device, runs the host's steps, and brings back results and faults."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from typing import Any

import numpy as np

from akg.backends.api import Artifact, Executable, Fault
from akg.backends.gpu.arrays import DeviceArray, device_array
from akg.backends.gpu.device import Device
from akg.backends.gpu.driver import Code
from akg.backends.gpu.host import Fetch, HostProgram, HostStep, Launch, Repeat
from akg.backends.gpu.sim import Simulator
from akg.dsl.errors import CallError
from akg.dsl.ir.index import Symbol, evaluate
from akg.dsl.ir.program import Interface

_MOST_BLOCKS = (1 << 31) - 1


class Loaded(Executable):
    def __init__(self, artifact: Artifact) -> None:
        self._interface, self._host = artifact.interface, HostProgram.model_validate(artifact.metadata["host"])
        self._code = None if artifact.metadata["simulated"] else Code(artifact.symbol, artifact.files)
        self._ptx = artifact.files[f"{artifact.symbol}.ptx"].decode()

    def allocate_beside(self, arrays: Sequence[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        model = next(filter(None, map(device_array, arrays)), None)
        return model.empty(shape, dtype) if model else self.allocate(shape, dtype)

    def run(self, arrays: Sequence[Any], sizes: Sequence[int], threads: int) -> Fault | None:
        arrays = [device_array(array) or array for array in arrays]
        with self._device([a for a in arrays if isinstance(a, DeviceArray)]) as device, ExitStack() as cleanup:
            call = _Call(self._interface, device, cleanup, dict(zip(self._interface.sizes, sizes, strict=True)))
            return call.run(self._host, arrays)

    def _device(self, residents: Sequence[DeviceArray]) -> AbstractContextManager[Device]:
        name = self._interface.name
        if self._code is None:
            if residents:
                raise CallError(f"{name}: the simulator takes arrays in host memory")
            return nullcontext(Simulator(self._ptx))
        places = {(array.ordinal, array.stream()) for array in residents} or {(0, 0)}
        if len(places) > 1:
            raise CallError(f"{name}: its arrays are on different GPUs, or their libraries are on different streams")
        return self._code.on(*places.pop())


class _Call:
    def __init__(self, interface: Interface, device: Device, cleanup: ExitStack, values: dict[Symbol, int]) -> None:
        self.interface, self.device, self.cleanup, self.values = interface, device, cleanup, values
        self.addresses: list[int] = []
        self.temporaries: list[DeviceArray] = []  # kept until the kernels are queued, so that nothing reuses them
        self.copies_back: list[Callable[[], None]] = []
        self.fault_address = [self._uploaded(np.zeros(len(Fault._fields), np.int64))] if interface.sites else []

    def run(self, host: HostProgram, arrays: Sequence[Any]) -> Fault | None:
        self.addresses = list(self._place(arrays))
        workspace = self._allocate(evaluate(host.workspace, self.values))
        self.addresses += [workspace + evaluate(offset, self.values) for offset in host.offsets]
        self.addresses.append(self._allocate(8 * host.fetches))
        if fault := self._steps(host.steps) or self._fault():
            return fault
        for copy in self.copies_back:
            copy()
        return None

    def _allocate(self, size: int) -> int:
        if size <= 0:
            return 0
        address = self.device.allocate(size)
        self.cleanup.callback(self.device.free, address)
        return address

    def _uploaded(self, array: Any) -> int:
        if address := self._allocate(array.nbytes):
            self.device.upload(address, array)
        return address

    def _place(self, arrays: Sequence[Any]) -> Iterator[int]:
        """A device's array is used where it lies, unless it is strided, misaligned, or an output over another array."""
        for parameter, array in zip(self.interface.parameters, arrays, strict=True):
            role = parameter.role
            if not isinstance(array, DeviceArray):
                address = self._allocate(array.nbytes) if role == "out" else self._uploaded(array)
                if address and role != "in":
                    self.copies_back.append(partial(self.device.download, array, address))
                yield address
                continue
            is_shared = role != "in" and any(_overlap(array, other) for other in arrays if other is not array)
            if is_shared and role == "inout":
                raise CallError(f"{self.interface.name}: {parameter.tensor.name} is written to, but overlaps another")
            if is_shared or not array.is_usable:
                dense = device_array(array.empty(array.shape, array.dtype))
                assert dense
                dense[...] = array.owner
                self.temporaries.append(dense)
                if role != "in":
                    self.copies_back.append(partial(array.__setitem__, ..., dense.owner))
                array = dense
            yield array.address

    def _steps(self, steps: Sequence[HostStep]) -> Fault | None:
        for step in steps:
            match step:
                case Launch():
                    self._launch(step)
                case Fetch():
                    if fault := self._fault():
                        return fault
                    [self.values[Symbol(step.fetch)]] = self._words(self.addresses[-1], 1)
                case Repeat():
                    for position in range(evaluate(step.count, self.values)):
                        self.values[Symbol(step.counter)] = position
                        if fault := self._steps(step.body):
                            return fault
        return None

    def _launch(self, step: Launch) -> None:
        if (blocks := evaluate(step.blocks, self.values)) > _MOST_BLOCKS:
            raise CallError(f"{self.interface.name} needs {blocks} blocks at these sizes, more than a GPU can launch")
        if blocks > 0:
            arguments = [self.addresses[n] for n in step.tensors] + [self.values[Symbol(name)] for name in step.symbols]
            self.device.launch(step.kernel, blocks, step.threads, step.shared_bytes, arguments + self.fault_address)

    def _words(self, address: int, count: int) -> list[int]:
        words = np.empty(count, np.int64)
        self.device.download(words, address)
        return [int(word) for word in words]

    def _fault(self) -> Fault | None:
        """Waits for the device, if anything is checked."""
        if not self.fault_address:
            return None
        site, index, size = self._words(self.fault_address[0], len(Fault._fields))
        return Fault(site - 1, index, size) if site else None


def _overlap(first: DeviceArray, second: Any) -> bool:
    """Of dense arrays. Others are copied before anything is written."""
    if not (isinstance(second, DeviceArray) and first.is_dense and second.is_dense):
        return False
    ends = [array.address + math.prod(array.shape) * array.dtype.itemsize for array in (first, second)]
    return max(first.address, second.address) < min(ends)
