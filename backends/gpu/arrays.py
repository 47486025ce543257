"""PyTorch's and CuPy's arrays in a GPU's memory. Whoever has one has imported its library already."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.backends.dlpack import host_array
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.types import Type

_ALIGNMENT = 16  # of the widest access


class DeviceArray(ABC):
    dtype: np.dtype[Any]
    address: int
    ordinal: int  # which GPU
    is_dense: bool

    def __init__(self, owner: Any) -> None:
        self.owner, self.shape = owner, tuple(owner.shape)

    @property
    def is_usable(self) -> bool:
        """Whether a kernel can take it as it is."""
        return self.is_dense and self.address % _ALIGNMENT == 0

    def __dlpack__(self, **options: Any) -> Any:
        return self.owner.__dlpack__(**options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """A copy in host memory."""
        return np.asarray(self._downloaded(), dtype)

    def __setitem__(self, where: Any, other: Any) -> None:
        self.owner[where] = other

    @abstractmethod
    def stream(self) -> int:
        """The one on which its library would now queue work for it."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """A new array of the same library, on the same GPU."""

    @abstractmethod
    def _downloaded(self) -> NDArray[Any]: ...


class _Torch(DeviceArray):
    def __init__(self, owner: Any) -> None:
        self.torch = sys.modules["torch"]
        super().__init__(owner.detach())
        name = str(owner.dtype).removeprefix("torch.")
        self.dtype = DTYPES[Type.BF16] if name == "bfloat16" else np.dtype(name)
        self.address, self.ordinal = owner.data_ptr(), owner.device.index
        self.is_dense = owner.is_contiguous() and not owner.is_neg()

    def stream(self) -> int:
        return int(self.torch.cuda.current_stream(self.ordinal).cuda_stream)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return self.owner.new_empty(shape, dtype=getattr(self.torch, dtype.name))

    def _downloaded(self) -> NDArray[Any]:
        return host_array(self.owner.cpu())


class _Cupy(DeviceArray):
    def __init__(self, owner: Any) -> None:
        super().__init__(owner)
        self.cupy, self.dtype, self.is_dense = sys.modules["cupy"], owner.dtype, owner.flags.c_contiguous
        self.address, self.ordinal = owner.data.ptr, owner.device.id

    def stream(self) -> int:
        return int(self.cupy.cuda.get_current_stream(self.ordinal).ptr)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        with self.owner.device:
            return self.cupy.empty(shape, dtype)

    def _downloaded(self) -> NDArray[Any]:
        return np.asarray(self.owner.get())


def device_array(value: Any) -> DeviceArray | None:
    """None for anything else."""
    if isinstance(value, DeviceArray):
        return value
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor) and value.is_cuda:
        return _Torch(value)
    return _Cupy(value) if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray) else None
