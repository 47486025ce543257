"""Counts what decides a kernel's memory speed, for each request of each warp."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Array = Any

WARP = 32
_SECTOR = 32  # bytes
_BANKS, _BANK_BYTES = 32, 4
_ADDRESS_BITS = 40


@dataclass
class Counters:
    sectors: int = 0  # of global memory, with no credit for caches
    used_bytes: int = 0  # the bytes in them that were asked for
    bank_conflicts: int = 0  # extra passes over shared memory
    blocks: list[int] = field(default_factory=list)  # for each launch, how many blocks wrote to global memory

    @property
    def sector_use(self) -> float:
        return self.used_bytes / (self.sectors * _SECTOR) if self.sectors else 1.0

    def count_global(self, threads: Array, offsets: Array, size: int) -> None:
        requested = np.unique(threads // WARP << _ADDRESS_BITS | offsets)
        self.used_bytes += len(requested) * size
        self.sectors += len(np.unique(requested // _SECTOR))

    def count_shared(self, threads: Array, offsets: Array, size: int) -> None:
        """Wide accesses are served for a half or a quarter of a warp at a time. One word is broadcast for free."""
        width = max(size, _BANK_BYTES)
        banks = _BANKS * _BANK_BYTES // width
        words = np.unique(threads // banks << _ADDRESS_BITS | offsets // width)
        phases = np.unique(words >> _ADDRESS_BITS, return_inverse=True)[1]
        demand = np.bincount(phases * banks + words % banks, minlength=(phases[-1] + 1) * banks)
        self.bank_conflicts += int((demand.reshape(-1, banks).max(axis=1) - 1).sum())


current: ContextVar[Counters | None] = ContextVar("counters", default=None)


@contextmanager
def counting() -> Iterator[Counters]:
    """Counts for every simulated launch that this thread makes inside the `with` block."""
    counters = Counters()
    token = current.set(counters)
    try:
        yield counters
    finally:
        current.reset(token)
