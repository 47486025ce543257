"""A stub of the CUDA driver that forwards to the simulator, for the real bindings to call.

A process loads one driver for life, so only those that test_driver.py starts import this. STUB_DRIVER is its path.
"""

import ctypes
import os
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_uint, c_uint64, c_void_p
from types import SimpleNamespace

import numpy as np

from akg.backends.gpu import nvrtc
from akg.backends.gpu.sim import Simulator
from akg.backends.gpu.sim.parser import parse

INVALID_VALUE, RELAXED = 1, 2
WORD = c_uint64
SIGNATURES = {
    "cuInit": [c_uint],
    "cuDriverGetVersion": [c_void_p],
    "cuDeviceGet": [c_void_p, c_int],
    "cuDeviceGetAttribute": [c_void_p, c_int, c_int],
    "cuDevicePrimaryCtxRetain": [c_void_p, c_int],
    "cuCtxPushCurrent": [WORD],
    "cuCtxPopCurrent": [c_void_p],
    "cuModuleLoadData": [c_void_p, c_void_p],
    "cuModuleGetFunction": [c_void_p, WORD, c_char_p],
    "cuFuncSetAttribute": [WORD, c_int, c_int],
    "cuMemAlloc": [c_void_p, WORD],
    "cuMemFree": [WORD],
    "cuMemsetD8Async": [WORD, ctypes.c_ubyte, WORD, WORD],
    "cuStreamIsCapturing": [WORD, c_void_p],
    "cuThreadExchangeStreamCaptureMode": [c_void_p],
    "cuMemcpyHtoDAsync": [WORD, c_void_p, WORD, WORD],
    "cuMemcpyDtoHAsync": [c_void_p, WORD, WORD, WORD],
    "cuStreamSynchronize": [WORD],
    "cuLaunchKernel": [WORD, *[c_uint] * 7, WORD, c_void_p, c_void_p],
}


def host_bytes(address, size):
    return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)


class Driver:
    """It has only the symbols in SIGNATURES, so no memory pools. A stream does its work only when it is waited for."""

    def __init__(self):
        self.device, self.calls, self.live, self.depth, self.major = Simulator(), [], set(), 0, 8
        self.images, self.loaded, self.functions = {}, [], []
        self.entries = {name: self._entry(name, types) for name, types in SIGNATURES.items()}
        self.queue, self.graph, self.mode = [], None, 0
        self.resolve = ctypes.CFUNCTYPE(c_void_p, c_char_p)(
            lambda name: ctypes.cast(self.entries.get(name.decode()), c_void_p).value
        )
        library = ctypes.CDLL(os.environ["STUB_DRIVER"], ctypes.RTLD_GLOBAL)
        c_void_p.in_dll(library, "resolve").value = ctypes.cast(self.resolve, c_void_p).value

    def _entry(self, name, types):
        def entry(*arguments):
            self.calls.append((name, *arguments))
            try:
                self._do(name, *arguments)
            except Exception as error:
                print(name, repr(error))
                return INVALID_VALUE
            return 0

        return ctypes.CFUNCTYPE(c_int, *types)(entry)

    def _do(self, *call):
        assert self.depth or not call[0].startswith(("cuMem", "cuModule", "cuLaunch")), "no context is current"
        if self.graph is not None:
            assert not call[0].startswith(("cuMemAlloc", "cuMemcpy", "cuStreamSync")), "this spoils the capture"
            assert call[0] != "cuMemFree" or self.mode == RELAXED, "this spoils the capture"
        queue = self.queue if self.graph is None else self.graph
        match call:
            case "cuDriverGetVersion", result:
                c_int.from_address(result).value = 13000
            case "cuDeviceGet", result, ordinal:
                c_int.from_address(result).value = ordinal
            case "cuDeviceGetAttribute", result, 75, _:
                c_int.from_address(result).value = self.major
            case "cuDevicePrimaryCtxRetain", result, _:
                WORD.from_address(result).value = 1
            case ("cuCtxPushCurrent" | "cuCtxPopCurrent") as name, _:
                self.depth += 1 if "Push" in name else -1
            case "cuModuleLoadData", result, image:
                self.loaded.append(self._recognise(image))
                WORD.from_address(result).value = len(self.loaded)
            case "cuModuleGetFunction", result, module, name:
                self.functions.append(
                    SimpleNamespace(ptx=self.loaded[module - 1][1], name=name.decode(), room=48 << 10)
                )
                WORD.from_address(result).value = len(self.functions)
            case "cuFuncSetAttribute", function, 8, size:
                self.functions[function - 1].room = size
            case "cuMemAlloc", result, size:
                assert size > 0
                WORD.from_address(result).value = address = self.device.allocate(size)
                self.live.add(address)
            case "cuMemFree", address:
                self.synchronise()
                self.live.remove(address)
                self.device.free(address)
            case "cuMemcpyHtoDAsync", address, host, size, _:
                queue.append(lambda: self.device.upload(address, host_bytes(host, size)))
            case "cuMemsetD8Async", address, 0, size, _:
                queue.append(lambda: self.device.clear(address, size))
            case "cuMemcpyDtoHAsync", host, address, size, _:
                queue.append(lambda: self.device.download(host_bytes(host, size), address))
            case "cuStreamSynchronize", _:
                self.synchronise()
            case "cuStreamIsCapturing", _, result:
                c_int.from_address(result).value = self.graph is not None
            case "cuThreadExchangeStreamCaptureMode", place:
                mode = c_int.from_address(place)
                mode.value, self.mode = self.mode, mode.value
            case "cuLaunchKernel", number, blocks, 1, 1, threads, 1, 1, shared, _, pointers, None:
                function = self.functions[number - 1]
                assert shared <= function.room
                count = len(parse(function.ptx).functions[function.name][0])
                words = [WORD.from_address(pointer).value for pointer in (WORD * count).from_address(pointers)]
                queue.append(lambda: self._launch(function, blocks, threads, shared, words))
            case _:
                assert call[0] == "cuInit"

    def _launch(self, function, *arguments):
        self.device.ptx = function.ptx
        self.device.launch(function.name, *arguments)

    def synchronise(self):
        while self.queue:
            self.queue.pop(0)()

    @contextmanager
    def capturing(self, graph):
        """Work goes into this list. Adding that to the queue replays it."""
        self.graph = graph
        try:
            yield graph
        finally:
            self.graph = None

    def _recognise(self, image):
        if ctypes.string_at(image, 4) != b"\x7fELF":
            return "ptx", ctypes.string_at(image).decode()
        return next(
            found
            for cubin, found in self.images.items()
            if ctypes.string_at(image, 64) == cubin[:64] and ctypes.string_at(image, len(cubin)) == cubin
        )

    def resident(self, shape, dtype):
        """An array that is the memory of a new allocation."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        address = self.device.allocate(size)
        array = self.device._bytes(address, size).view(dtype).reshape(shape)
        RESIDENTS.append((array.ctypes.data, size, address))
        return array

    def named(self, name):
        return [call for call in self.calls if call[0].startswith(name)]


DRIVER, RESIDENTS = Driver(), []


def device_address(host):
    return next(address + host - start for start, size, address in RESIDENTS if start <= host < start + size)


def compile_and_record(source, architecture, compile=nvrtc.compile_source):
    """The simulator cannot run a cubin, so the stub keeps the PTX that each was made from."""
    compiled = compile(source, architecture)
    DRIVER.images[compiled.cubin] = architecture, compiled.ptx.decode()
    return compiled


nvrtc.compile_source = compile_and_record
