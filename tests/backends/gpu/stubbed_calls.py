"""Calls on the target `gpu`, through the real bindings into a stub of the driver that forwards to the simulator.

A process loads one driver for life, so test_driver.py runs these in another, and names the stub in STUB_DRIVER.
"""

import ctypes
import os
import sys
from contextlib import nullcontext
from ctypes import c_char_p, c_int, c_uint, c_uint64, c_void_p
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import akg
from akg.backends.gpu import nvrtc
from akg.backends.gpu.sim import Simulator
from akg.backends.gpu.sim.parser import parse

SOURCE = """
op scaled(x: f32[N], by: f32) -> (y: f32[N]) { y = x * by }
op reverse(x: f32[N]) -> (y: f32[N]) { y[i] = x[N - 1 - i] }
op add_to(inout x: f32[N], y: f32[N]) { x += y }
op lookup(x: f32[V], ids: i64[N]) -> (y: f32[N]) { y[i] = x[ids[i]] }
op centred(x: f32[N]) -> (y: f32[N]) { h = exp(x); y = h - reduce_mean(h) }
op product(a: f16[M, K], b: f16[K, N]) -> (c: f16[M, N]) { c = a @ b }
"""
STREAM, INVALID_VALUE, NOT_SUPPORTED = 0x5000, 1, 801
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
    "cuMemAllocAsync": [c_void_p, WORD, WORD],
    "cuMemFreeAsync": [WORD, WORD],
    "cuMemcpyHtoDAsync": [WORD, c_void_p, WORD, WORD],
    "cuMemcpyDtoHAsync": [c_void_p, WORD, WORD, WORD],
    "cuStreamSynchronize": [WORD],
    "cuLaunchKernel": [WORD, *[c_uint] * 7, WORD, c_void_p, c_void_p],
}


def host_bytes(address, size):
    return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)


class Driver:
    """Any call that is not in SIGNATURES fails."""

    def __init__(self):
        self.device, self.calls, self.live, self.depth, self.major = Simulator(), [], set(), 0, 8
        self.images, self.loaded, self.functions = {}, [], []
        self.entries = {name: self._entry(name, types) for name, types in SIGNATURES.items()}
        unknown = ctypes.CFUNCTYPE(c_int)(lambda: NOT_SUPPORTED)
        self.resolve = ctypes.CFUNCTYPE(c_void_p, c_char_p)(
            lambda name: ctypes.cast(self.entries.get(name.decode(), unknown), c_void_p).value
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
            case "cuMemAllocAsync", result, size, _:
                assert size > 0
                WORD.from_address(result).value = address = self.device.allocate(size)
                self.live.add(address)
            case "cuMemFreeAsync", address, _:
                self.live.remove(address)
                self.device.free(address)
            case "cuMemcpyHtoDAsync", address, host, size, _:
                self.device.upload(address, host_bytes(host, size))
            case "cuMemcpyDtoHAsync", host, address, size, _:
                self.device.download(host_bytes(host, size), address)
            case "cuLaunchKernel", number, blocks, 1, 1, threads, 1, 1, shared, _, pointers, None:
                function = self.functions[number - 1]
                assert shared <= function.room
                count = len(parse(function.ptx).functions[function.name][0])
                words = [WORD.from_address(pointer).value for pointer in (WORD * count).from_address(pointers)]
                self.device.ptx = function.ptx
                self.device.launch(function.name, blocks, threads, shared, words)
            case _:
                assert call[0] in ("cuInit", "cuStreamSynchronize")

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


class Place(nullcontext):
    id = index = 0


class CupyArray:
    """What akg uses of `cupy.ndarray`."""

    device = Place()

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.flags = array, array.shape, array.dtype, array.flags
        self.data = SimpleNamespace(ptr=device_address(array.ctypes.data))

    def __dlpack__(self):
        raise NotImplementedError

    def __getitem__(self, where):
        return CupyArray(self.array[where])

    def __setitem__(self, where, other):
        self.array[where] = other.array


class CudaTensor(torch.Tensor):
    """A tensor that says it is on a GPU."""

    is_cuda, device = True, Place()

    def data_ptr(self):
        return device_address(super().data_ptr())

    def new_empty(self, shape, dtype):
        return on_torch(torch.empty(shape, dtype=dtype).numpy())


def on_device(values):
    array = DRIVER.resident(np.shape(values), np.float32)
    array[...] = values
    return array


def on_cupy(values):
    return CupyArray(on_device(values))


def on_torch(values):
    return torch.from_numpy(on_device(values)).as_subclass(CudaTensor)


def contents(array):
    return array.array.tolist() if isinstance(array, CupyArray) else array.tolist()


@pytest.fixture(scope="module")
def ops():
    return akg.loads(SOURCE, target="gpu")


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    def recording(source, architecture, compile=nvrtc.compile_source):
        compiled = compile(source, architecture)
        DRIVER.images[compiled.cubin] = architecture, compiled.ptx.decode()
        return compiled

    cupy = SimpleNamespace(ndarray=CupyArray, empty=lambda shape, dtype: CupyArray(DRIVER.resident(shape, dtype)))
    cupy.cuda = SimpleNamespace(get_current_stream=lambda _: SimpleNamespace(ptr=STREAM))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=STREAM))
    monkeypatch.setattr(nvrtc, "compile_source", recording)
    DRIVER.calls, DRIVER.major = [], 8
    yield DRIVER
    assert not DRIVER.live and DRIVER.depth == 0


def test_numpy_arrays_are_copied_there_and_back(ops):
    x = np.linspace(0, 1, 100_000, dtype=np.float32)
    np.testing.assert_allclose(ops.centred(x), np.exp(x) - np.exp(x).mean(), atol=1e-6)


@pytest.mark.parametrize("place", [on_cupy, on_torch])
def test_device_arrays_are_used_in_place_on_their_stream(ops, driver, place):
    y = ops.reverse(x := place([1, 2, 3, 4]))
    assert isinstance(y, CupyArray | torch.Tensor) and contents(y) == [4, 3, 2, 1]
    ops.add_to(x, place([10, 20, 30, 40]))
    assert contents(x) == [11, 22, 33, 44]
    assert not driver.named("cuMem") and not driver.named("cuStreamSynchronize")
    assert [call[9] for call in driver.named("cuLaunchKernel")] == [STREAM, STREAM]


@pytest.mark.parametrize("place", [on_cupy, on_torch])
def test_strided_and_misaligned_arrays_go_through_copies(ops, place):
    x = place(range(8))
    ops.add_to(x[1:5], place(range(8))[::2])
    assert contents(x) == [0, 1, 4, 7, 10, 5, 6, 7]


def test_overlap_is_refused_in_place_and_harmless_for_an_output(ops):
    x = on_cupy([1, 2, 3, 4])
    with pytest.raises(akg.CallError, match="overlaps"):
        ops.add_to(x, x[:])
    ops.reverse(x, out=x)
    assert contents(x) == [4, 3, 2, 1]


def test_a_number_may_stand_beside_device_arrays(ops):
    assert contents(ops.scaled(on_cupy([1, 2]), 3)) == [3, 6]


def test_a_bounds_error_reaches_the_caller(ops):
    with pytest.raises(akg.BoundsError, match="index 7 is out of range for dimension 0 of x"):
        ops.lookup(on_cupy([1, 2]), [0, 7])


def test_a_kernel_asks_for_large_shared_memory(driver, monkeypatch):
    monkeypatch.setattr(driver.device, "launch", lambda *_: None)  # this product is too large to simulate
    a = CupyArray(driver.resident((4096, 4096), np.float16))
    akg.loads(SOURCE, target="gpu:sm_80").product(a, a)
    assert [call[8] > 48 << 10 for call in driver.named("cuLaunchKernel")] == [True]


@pytest.mark.parametrize(("major", "image"), [(8, "sm_80"), (9, "sm_90"), (12, "ptx")])
def test_each_generation_gets_its_own_code(ops, driver, major, image):
    driver.major = major
    assert akg.loads(SOURCE, target="gpu").reverse(np.arange(major, dtype=np.float32))[0] == major - 1
    assert driver.loaded[-1][0] == image


def test_an_old_gpu_is_refused(driver):
    driver.major = 7
    with pytest.raises(akg.Error, match=r"compute capability 8\.0 or later"):
        akg.loads(SOURCE, target="gpu").reverse(np.zeros(7, np.float32))
