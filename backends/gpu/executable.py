"""One call: gives every array an address on the device, runs the host's steps, and brings back results and faults."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any

import numpy as np

from akg.backends.api import Artifact, Executable, Fault
from akg.backends.gpu.arrays import DeviceArray, device_array
from akg.backends.gpu.constants import ResidentArray, resident
from akg.backends.gpu.device import Device
from akg.backends.gpu.driver import Code
from akg.backends.gpu.host import Fetch, HostProgram, HostStep, Launch, Repeat
from akg.backends.gpu.sim import Simulator
from akg.dsl.errors import CallError
from akg.dsl.ir.index import Symbol, evaluate

_MOST_BLOCKS = (1 << 31) - 1
_WORD_BYTES = 8


class Loaded(Executable):
    def __init__(self, artifact: Artifact) -> None:
        self.interface, self.host = artifact.interface, HostProgram.model_validate(artifact.metadata["host"])
        self._code = None if artifact.metadata["simulated"] else Code(artifact.symbol, artifact.files)
        self._ptx = artifact.files[f"{artifact.symbol}.ptx"].decode()
        self.by_address = {n for step in self.host.launches() for n in step.tensors if n not in step.scalars}
        self.by_value = {n for step in self.host.launches() for n in step.scalars} - self.by_address

    def allocate_beside(self, arrays: Sequence[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        model = next(filter(None, map(device_array, arrays)), None)
        return model.empty(shape, dtype) if model else self.allocate(shape, dtype)

    def keep(self, array: Any) -> Any:
        return resident(array) if self._code and array.ndim else array

    def run(self, arrays: Sequence[Any], sizes: Sequence[int], threads: int) -> Fault | None:
        arrays = [device_array(array) or array for array in arrays]
        on_device = [array for array in arrays if isinstance(array, DeviceArray)]
        ordinal, stream = self._place(on_device)
        opened = self._code.on(ordinal, stream) if self._code else nullcontext(Simulator(self._ptx))
        with opened as device, ExitStack() as cleanup:
            if (cause := self._reason_to_wait(arrays, ordinal)) and device.is_capturing():
                raise CallError(f"{self.interface.name} cannot be captured in a CUDA graph: {cause}")
            call = _Call(self, device, ordinal, next(iter(on_device), None), cleanup)
            return call.run(arrays, sizes)

    def _place(self, arrays: Sequence[DeviceArray]) -> tuple[int, int]:
        """The GPU and the stream for a call."""
        name = self.interface.name
        if arrays and not self._code:
            raise CallError(f"{name}: the simulator takes arrays in host memory")
        places = {(array.ordinal, array.stream()) for array in arrays} or {(0, 0)}
        if len(places) > 1:
            raise CallError(f"{name}: its arrays are on different GPUs, or their libraries are on different streams")
        return places.pop()

    def _reason_to_wait(self, arrays: Sequence[Any], ordinal: int) -> str | None:
        """Why the host has more to do in this call than to queue kernels."""
        if self.interface.sites:
            return "it checks a subscript at run time, and waits to see whether that failed"
        if self.host.fetches:
            return "a loop or a branch around its kernels waits for data"
        is_first = bool(self._code and self.host.steps and not self._code.is_loaded(ordinal))
        for number, (parameter, array) in enumerate(zip(self.interface.parameters, arrays, strict=True)):
            if number in self.by_address and isinstance(array, np.ndarray):
                return f"{parameter.tensor.name} is in host memory; move it to the GPU first"
            if number in self.by_address and isinstance(array, ResidentArray):
                is_first = is_first or ordinal not in array.addresses
        return "its code and weights are not on the GPU yet; call it once before capturing" if is_first else None


class _Call:
    """`model` is one of its device arrays. That library's allocator, which follows streams and captures, serves it."""

    def __init__(
        self, loaded: Loaded, device: Device, ordinal: int, model: DeviceArray | None, cleanup: ExitStack
    ) -> None:
        self.loaded, self.interface, self.device = loaded, loaded.interface, device
        self.ordinal, self.model, self.cleanup = ordinal, model, cleanup
        self.values: dict[Symbol, int] = {}
        self.addresses: list[int] = []
        self.bits: dict[int, int] = {}  # of the scalars in host memory
        self.temporaries: list[DeviceArray] = []  # kept until the kernels are queued, so that nothing reuses them
        self.copies_back: list[Callable[[], None]] = []
        self.fault_address: list[int] = []

    def run(self, arrays: Sequence[Any], sizes: Sequence[int]) -> Fault | None:
        host = self.loaded.host
        self.values.update(zip(self.interface.sizes, sizes, strict=True))
        self.addresses = [self._address(number, arrays) for number in range(len(arrays))]
        workspace = self._allocate(evaluate(host.workspace, self.values))
        self.addresses += [workspace + evaluate(offset, self.values) for offset in host.offsets]
        self.addresses.append(self._allocate(_WORD_BYTES * host.fetches))
        if self.interface.sites:
            self.fault_address = [self._allocate(size := _WORD_BYTES * len(Fault._fields))]
            self.device.clear(self.fault_address[0], size)
        if fault := self._steps(host.steps) or self._fault():
            return fault
        for copy in self.copies_back:
            copy()
        return None

    def _allocate(self, size: int) -> int:
        if size <= 0:
            return 0
        if self.model:
            return self._temporary(self.model, (size,), np.dtype(np.uint8)).address
        address = self.device.allocate(size)
        self.cleanup.callback(self.device.free, address)
        return address

    def _temporary(self, model: DeviceArray, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        array = device_array(model.empty(shape, dtype))
        assert array
        self.temporaries.append(array)
        return array

    def _address(self, number: int, arrays: Sequence[Any]) -> int:
        """A device's array is used where it lies, unless it is strided, misaligned, or an output over another array."""
        array, parameter = arrays[number], self.interface.parameters[number]
        if not isinstance(array, DeviceArray):
            return self._from_host(number, array)
        is_written = parameter.role != "in"
        is_shared = is_written and any(_overlap(array, other) for other in arrays if other is not array)
        if is_shared and parameter.role == "inout":
            raise CallError(f"{self.interface.name}: {parameter.tensor.name} is written to, but overlaps another")
        if array.is_usable and not is_shared:
            return array.address
        dense = self._temporary(array, array.shape, array.dtype)
        dense[...] = array.owner
        if is_written:
            self.copies_back.append(partial(array.__setitem__, ..., dense.owner))
        return dense.address

    def _from_host(self, number: int, array: Any) -> int:
        """0 for an array that goes by value, or that no kernel touches."""
        if number in self.loaded.by_value:
            self.bits[number] = int.from_bytes(array.tobytes(), "little", signed=True)
        if number not in self.loaded.by_address:
            return 0
        if isinstance(array, ResidentArray):
            return array.address_on(self.ordinal, self.device)
        role = self.interface.parameters[number].role
        if (address := self._allocate(array.nbytes)) and role != "out":
            self.device.upload(address, array)
        if address and role != "in":
            self.copies_back.append(partial(self.device.download, array, address))
        return address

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
                        if not evaluate(step.again, self.values):
                            break
        return None

    def _launch(self, step: Launch) -> None:
        if (blocks := evaluate(step.blocks, self.values)) > _MOST_BLOCKS:
            raise CallError(f"{self.interface.name} needs {blocks} blocks at these sizes, more than a GPU can launch")
        if blocks > 0:
            arguments = [self.addresses[n] for n in step.tensors] + [self.values[Symbol(name)] for name in step.symbols]
            arguments += [self.bits.get(number, 0) for number in step.scalars]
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
