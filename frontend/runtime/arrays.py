"""What callers pass and get back, to and from the dense arrays that kernels take."""

from __future__ import annotations

from typing import Any

import numpy as np

from akg.backends.api import Backend
from akg.dsl.errors import CallError
from akg.dsl.ir.dtypes import DTYPES, TYPES
from akg.dsl.ir.types import Type
from akg.runtime.foreign import plain_value

NUMPY_VALUES = np.ndarray, np.generic
_LITERALS = int, float, list, tuple, range
_OVERLAP_EFFORT = 100_000  # deciding overlap exactly can take exponential time


def as_array(name: str, value: Any, backend: Backend, is_written: bool = False) -> Any:
    """An array that shares the value's memory, or None for a list or a number, which has no element type yet."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, NUMPY_VALUES):
        if hasattr(value, "mask"):
            raise CallError(f"{name} is a masked array, whose mask would be ignored; fill it first")
        return np.asarray(value)
    if isinstance(value, _LITERALS):
        return None
    try:
        if hasattr(value := plain_value(name, value, is_written), "__dlpack__"):
            return backend.adopt(value)
    except CallError:
        raise
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise CallError(f"the target {backend.name} cannot use {name}: {error}") from error
    raise CallError(f"{name} must be an array, a list or a number, not {type(value).__name__}")


def element_type(name: str, array: Any) -> Type:
    try:
        return TYPES[array.dtype]
    except KeyError:
        cause = f"{name} has the element type {array.dtype}, which is none of {', '.join(Type)}"
        fix = "; give complex numbers a last axis of 2, as in np.stack([x.real, x.imag], -1)"
        raise CallError(cause + fix * ("complex" in str(array.dtype))) from None


def densified(array: Any, type: Type, may_be_unaligned: bool = False) -> Any:
    """The array itself if a kernel can take it, or else a copy. A device's array is its backend's business."""
    if not isinstance(array, np.ndarray):
        return array
    flags = array.flags
    is_dense = flags.c_contiguous and (flags.aligned or may_be_unaligned) and array.dtype.isnative
    return array if is_dense else array.astype(DTYPES[type], order="C")


def overlap(first: Any, second: Any) -> bool:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return first is second
    try:
        return np.shares_memory(first, second, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type,unused-ignore]
    except np.exceptions.TooHardError:
        return True


def check_writable(name: str, array: Any) -> None:
    if not isinstance(array, np.ndarray) or array.size == 0:
        return
    if not array.flags.writeable:
        raise CallError(f"{name} is written to, but it is read-only")
    if not array.flags.c_contiguous:
        reach = array.itemsize
        for stride, size in sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1):
            if stride < reach:
                raise CallError(f"{name} is written to, but its strides let its elements overlap; pass a copy")
            reach += stride * (size - 1)
