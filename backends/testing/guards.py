"""Arrays beside pages that cannot be touched, so that a stray access ends the process instead of passing unseen."""

from __future__ import annotations

import ctypes
import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NO_ACCESS = 0


def guarded(array: NDArray[Any], at_end: bool, writable: bool = True) -> NDArray[Any]:
    """A copy whose last byte, or else whose first, is next to a guard page."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    start = page + (room - array.nbytes if at_end else 0)
    copy: NDArray[Any] = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    inside = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
    for offset, length, access in ((0, room + 2 * page, _NO_ACCESS), (page, room, inside)):
        if protect(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(length), access):
            raise OSError(ctypes.get_errno(), "cannot protect a guard page")
    copy.flags.writeable = writable
    return copy
