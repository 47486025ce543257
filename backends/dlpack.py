"""Other libraries' arrays in host memory, as NumPy arrays."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.types import Type

_HOST_DEVICES = (1, 3)  # DLPack's kDLCPU and kDLCUDAHost


class _Memory(ctypes.Array[ctypes.c_char]):
    """All memory from an address on, as a buffer that keeps its owner alive."""

    _type_, _length_ = ctypes.c_char, sys.maxsize
    __slots__ = ("owner",)
    owner: object


def host_array(value: Any) -> NDArray[Any]:
    """A view of an object that has `__dlpack__`. NumPy's own import knows no bfloat16, so that goes another way."""
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _view_of_tensor(value.resolve_neg() if value.is_neg() else value)
    if value.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise BufferError("it is not in host memory")
    return np.asarray(value) if str(getattr(value, "dtype", "")).endswith("bfloat16") else np.from_dlpack(value)


def _view_of_tensor(tensor: Any) -> NDArray[Any]:
    """By its address: `numpy()` would forbid resizing the tensor ever after, and DLPack takes several times as long."""
    if not tensor.is_cpu:
        raise BufferError("it is not in host memory")
    dtype, shape, storage = _numpy_dtype(tensor.dtype), tensor.shape, tensor.untyped_storage()
    if not (length := tensor.numel()):
        return np.empty(shape, dtype)
    strides = None
    if not tensor.is_contiguous():
        length = 1 + sum((size - 1) * stride for size, stride in zip(shape, tensor.stride(), strict=True))
        strides = [stride * dtype.itemsize for stride in tensor.stride()]
    if (tensor.storage_offset() + length) * dtype.itemsize > storage.nbytes() or not (address := tensor.data_ptr()):
        raise BufferError("its storage has been freed, or is too small for its shape")
    return array_at(address, storage, shape, dtype, strides)


def array_at(
    address: int, owner: object, shape: Sequence[int], dtype: np.dtype[Any], strides: Sequence[int] | None = None
) -> NDArray[Any]:
    """A view of the memory that `owner` keeps at this address. Nothing is checked."""
    memory: Any = _Memory.from_address(address)
    memory.owner = owner
    return np.ndarray(shape, dtype, memory, 0, strides)


@cache
def _numpy_dtype(torch_dtype: Any) -> np.dtype[Any]:
    name = str(torch_dtype).removeprefix("torch.")
    for type in Type:
        if name == ("bfloat16" if type is Type.BF16 else DTYPES[type].name):
            return DTYPES[type]
    raise BufferError(f"its element type is {name}, which is none of {', '.join(Type)}")
