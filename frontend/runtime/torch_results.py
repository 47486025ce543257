"""Results that PyTorch allocates, so that they are ordinary tensors: one that wraps an array cannot be resized.

Large ones come from recycled storages, for the reason that the CPU's large outputs come from recycled buffers.
"""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from akg.backends.cpu.buffers import KEPT_BUFFERS, KEPT_BYTES, RECYCLED_BYTES
from akg.backends.dlpack import array_at
from akg.runtime.plans import Plan
from akg.runtime.torch_tensors import is_observed, unobserved

_CPU = torch.device("cpu")
_UNCHANGED = contextlib.nullcontext()

# Each storage with its size; newest first. It is replaced whole, so it needs no lock.
_kept: tuple[tuple[int, torch.UntypedStorage], ...] = ()


def run_into_tensors(plan: Plan, inputs: Sequence[Any]) -> list[torch.Tensor]:
    """Runs on arrays in host memory, and gives the outputs as tensors."""
    tensors, arrays = [], []
    with unobserved() if is_observed() else _UNCHANGED:
        for shape, dtype in plan.output_layouts:
            tensors.append(tensor := _allocate(shape, (), _torch_dtype(dtype)))
            arrays.append(array_at(tensor.data_ptr(), tensor, shape, dtype))
    plan.fill(inputs, arrays)
    return tensors


def recycled_like(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """A dense tensor with any contents."""
    with unobserved() if is_observed() else _UNCHANGED:
        return _allocate(shape, strides, dtype)


def _allocate(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """With no strides, it is row-major."""
    global _kept
    size = math.prod(shape) * dtype.itemsize
    if not RECYCLED_BYTES <= size <= KEPT_BYTES:
        return _empty(shape, strides, dtype)
    for entry in _kept:
        if entry[0] == size and (storage := _claim(entry)) is not None:
            # Through `data`, so that the tensor starts as one that was never written to.
            return _empty((0,), (), dtype).set_(storage, 0, shape, strides).data
    # A storage must have its tensor's size, since all of it is saved. Where sizes vary, malloc recycles the near ones.
    _kept = tuple(entry for entry in _kept if not (size / 2 < entry[0] < size * 2 and _is_unused(entry)))
    tensor = _empty(shape, strides, dtype)
    kept = [(size, tensor.untyped_storage()), *_kept[: KEPT_BUFFERS - 1]]
    while sum(entry[0] for entry in kept) > KEPT_BYTES:
        kept.pop()
    _kept = tuple(kept)
    return tensor


def _empty(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    try:
        if strides:
            return torch.empty_strided(shape, strides, dtype=dtype, device=_CPU)
        return torch.empty(shape, dtype=dtype, device=_CPU)
    except RuntimeError as error:
        raise MemoryError(f"there is no memory for a result of shape {list(shape)}") from error


@cache
def _torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(torch, dtype.name)


def _claim(entry: tuple[int, torch.UntypedStorage]) -> torch.UntypedStorage | None:
    """The storage, if nobody uses it and its last user left it as it was."""
    size, storage = entry
    # Any other thread that has come as far as this line refers to the storage too.
    if sys.getrefcount(storage) != _UNUSED or torch._C._storage_Use_Count(storage._cdata) != 1:
        return None
    return storage if storage.nbytes() == size and storage.resizable() and not storage.is_shared() else None


def _is_unused(entry: tuple[int, torch.UntypedStorage]) -> bool:
    return bool(torch._C._storage_Use_Count(entry[1]._cdata) == 1)


def _references_when_unused() -> int:
    """Python's versions count the references of a local and an argument differently."""
    entry = (object(),)
    (storage,) = entry
    return sys.getrefcount(storage)


_UNUSED = _references_when_unused()
