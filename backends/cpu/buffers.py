"""Large outputs come from recycled buffers, since faulting fresh pages in can cost more than the kernel."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from akg.backends.cpu.abi import ALIGNMENT

RECYCLED_BYTES = 128 << 10  # below this, malloc recycles well by itself
KEPT_BYTES = 512 << 20
KEPT_BUFFERS = 32

# The capacity, the buffer and its first aligned offset; newest first. It is replaced whole, so it needs no lock.
_kept: tuple[tuple[int, Any, int], ...] = ()


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """A dense array with any contents."""
    global _kept
    size = math.prod(shape) * dtype.itemsize
    if size < RECYCLED_BYTES:
        return np.empty(shape, dtype)
    for entry in _kept:
        capacity, buffer, offset = entry
        # Every view refers to the buffer, and so does any other thread that has come as far as this line.
        if size <= capacity < size + size // 4 and sys.getrefcount(buffer) == _UNUSED:
            return np.ndarray(shape, dtype, buffer, offset)
    buffer = np.empty(size + ALIGNMENT, np.uint8)
    offset = -buffer.ctypes.data % ALIGNMENT
    if size <= KEPT_BYTES:
        kept = [(size, buffer, offset), *_kept[: KEPT_BUFFERS - 1]]
        while sum(entry[0] for entry in kept) > KEPT_BYTES:
            kept.pop()
        _kept = tuple(kept)
    return np.ndarray(shape, dtype, buffer, offset)


def _references_when_unused() -> int:
    """Python's versions count the references of a local and an argument differently."""
    entry = (object(),)
    (buffer,) = entry
    return sys.getrefcount(buffer)


_UNUSED = _references_when_unused()
