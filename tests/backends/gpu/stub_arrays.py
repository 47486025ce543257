"""Stand-ins for CuPy's arrays and for PyTorch's CUDA tensors, in the memory of the stub driver."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import torch
from stub_driver import DRIVER, device_address

STREAM = 0x5000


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
        DRIVER.synchronise()
        self.array[where] = other.array

    def get(self):
        DRIVER.synchronise()
        return self.array.copy()


class CudaTensor(torch.Tensor):
    """A tensor that says it is on a GPU."""

    is_cuda, is_cpu, device = True, False, Place()

    def data_ptr(self):
        return device_address(super().data_ptr())

    def new_empty(self, shape, dtype):
        return torch.from_numpy(DRIVER.resident(shape, str(dtype).removeprefix("torch."))).as_subclass(CudaTensor)

    def __setitem__(self, where, other):
        DRIVER.synchronise()
        super().__setitem__(where, other)

    def cpu(self):
        DRIVER.synchronise()
        return self.as_subclass(torch.Tensor).clone()


def on_device(values, dtype):
    array = DRIVER.resident(np.shape(values), dtype)
    array[...] = values
    return array


def on_cupy(values, dtype=np.float32):
    return CupyArray(on_device(values, dtype))


def on_torch(values, dtype=np.float32):
    return torch.from_numpy(on_device(values, dtype)).as_subclass(CudaTensor)


def contents(array):
    return (array.get() if isinstance(array, CupyArray) else array.cpu()).tolist()


class Event:
    """Its clock counts the calls of the driver."""

    def __init__(self, enable_timing):
        assert enable_timing

    def record(self):
        self.time = len(DRIVER.calls)

    def synchronize(self):
        DRIVER.synchronise()

    def elapsed_time(self, end):
        return 1 + end.time - self.time


class CudaGraph(list):
    def replay(self):
        DRIVER.queue += self


cupy = sys.modules["cupy"] = SimpleNamespace(ndarray=CupyArray)
cupy.empty = lambda shape, dtype: CupyArray(DRIVER.resident(shape, dtype))
cupy.cuda = SimpleNamespace(get_current_stream=lambda _: SimpleNamespace(ptr=STREAM))
torch.Tensor.cuda = lambda tensor: on_torch(tensor.numpy(), tensor.numpy().dtype)
torch.cuda.current_stream = lambda _: SimpleNamespace(cuda_stream=STREAM)
torch.cuda.get_device_name = lambda: "a stub"
torch.cuda.Event, torch.cuda.CUDAGraph, torch.cuda.graph = Event, CudaGraph, DRIVER.capturing
