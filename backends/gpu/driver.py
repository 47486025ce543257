"""A real GPU, through the CUDA driver API."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from akg.backends.gpu.device import Device, HostArray
from akg.dsl.errors import Error

_PLAIN_SHARED_BYTES = 48 << 10  # a kernel must ask for more
_OLDEST_DRIVER = 13000  # that of the NVRTC in the `gpu` extra


def _cuda() -> Any:
    from cuda.bindings import driver

    return driver


def _call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(_cuda(), name)(*arguments)
    if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
        raise MemoryError("the GPU is out of memory")
    if status != 0:
        raise Error(f"the CUDA driver failed in {name}: {status.name}")
    return results[0] if results else None


@cache
def lacks() -> tuple[str, ...]:
    try:
        if _call("cuDriverGetVersion") < _OLDEST_DRIVER:
            return ("a driver for CUDA 13 or later",)
        _call("cuInit", 0)
    except ImportError:
        return ("the CUDA bindings (pip install 'akg[gpu]')",)
    except (RuntimeError, OSError):
        return ("an NVIDIA driver (the target gpu:sim needs none)",)
    except Error as error:
        return (f"a GPU that works ({error})",)
    return ()


@cache
def _context(ordinal: int) -> Any:
    """The one that PyTorch and CuPy use."""
    return _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", ordinal))


@contextmanager
def _current(ordinal: int) -> Iterator[None]:
    _call("cuCtxPushCurrent", _context(ordinal))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent")


def release(ordinal: int, address: int) -> None:
    """Frees memory from a finaliser, which may run in the middle of someone's capture, and must not spoil that."""
    relaxed = _cuda().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    with _current(ordinal):
        mode = _call("cuThreadExchangeStreamCaptureMode", relaxed)
        try:
            _call("cuMemFree", address)
        finally:
            _call("cuThreadExchangeStreamCaptureMode", mode)


def _generation(ordinal: int) -> int:
    attribute = _cuda().CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
    return int(_call("cuDeviceGetAttribute", attribute, _call("cuDeviceGet", ordinal)))


class Code:
    """An artifact's kernels, loaded into each GPU when it is first used. They stay for the life of the process."""

    def __init__(self, symbol: str, files: Mapping[str, bytes]) -> None:
        self._symbol, self._files, self._lock = symbol, files, threading.Lock()
        self._modules: dict[int, Any] = {}
        self._functions: dict[tuple[int, str, int], Any] = {}

    @contextmanager
    def on(self, ordinal: int, stream: int) -> Iterator[Device]:
        if missing := lacks():
            raise Error(f"to run on a GPU, this machine lacks {missing[0]}")
        with _current(ordinal):
            yield _Stream(self, ordinal, stream)

    def is_loaded(self, ordinal: int) -> bool:
        return ordinal in self._modules

    def function(self, ordinal: int, kernel: str, shared_bytes: int) -> Any:
        with self._lock:
            if (key := (ordinal, kernel, shared_bytes)) not in self._functions:
                if ordinal not in self._modules:
                    self._modules[ordinal] = _call("cuModuleLoadData", self._image(ordinal))
                function = _call("cuModuleGetFunction", self._modules[ordinal], kernel.encode())
                if shared_bytes > _PLAIN_SHARED_BYTES:
                    attribute = _cuda().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                    _call("cuFuncSetAttribute", function, attribute, shared_bytes)
                self._functions[key] = function
            return self._functions[key]

    def _image(self, ordinal: int) -> bytes:
        """A cubin serves its own generation. The driver compiles the PTX for a later one."""
        major = _generation(ordinal)
        if cubin := self._files.get(f"{self._symbol}.sm_{major}0.cubin"):
            return cubin
        ptx = self._files[f"{self._symbol}.ptx"]
        needed = int(ptx.partition(b".target sm_")[2][:1])
        if major < needed:
            raise Error(
                f"this kernel needs a GPU of compute capability {needed}.0 or later, and this one has {major}.x"
            )
        return ptx + b"\0"


class _Stream(Device):
    def __init__(self, code: Code, ordinal: int, stream: int) -> None:
        self.code, self.ordinal, self.stream = code, ordinal, stream

    def is_capturing(self) -> bool:
        return bool(_call("cuStreamIsCapturing", self.stream))

    def allocate(self, size: int) -> int:
        return int(_call("cuMemAlloc", size))

    def free(self, address: int) -> None:
        _call("cuStreamSynchronize", self.stream)
        _call("cuMemFree", address)

    def clear(self, address: int, size: int) -> None:
        _call("cuMemsetD8Async", address, 0, size, self.stream)

    def upload(self, address: int, array: HostArray) -> None:
        _call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, self.stream)
        _call("cuStreamSynchronize", self.stream)  # pinned memory is read only when the stream gets there

    def download(self, array: HostArray, address: int) -> None:
        _call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, self.stream)
        _call("cuStreamSynchronize", self.stream)

    def launch(self, kernel: str, blocks: int, threads: int, shared_bytes: int, arguments: Sequence[int]) -> None:
        function = self.code.function(self.ordinal, kernel, shared_bytes)
        words = np.array(arguments, np.int64)
        pointers = words.ctypes.data + words.itemsize * np.arange(len(words), dtype=np.uint64)
        shape = blocks, 1, 1, threads, 1, 1
        _call("cuLaunchKernel", function, *shape, shared_bytes, self.stream, pointers.ctypes.data, 0)
