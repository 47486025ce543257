"""What a call needs of a GPU, real or simulated. Everything takes effect in the order of the calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

HostArray = NDArray[Any]  # dense


class Device(ABC):
    def is_capturing(self) -> bool:
        """Whether work is recorded in a CUDA graph instead of run. Then only `launch` and `clear` are allowed."""
        return False

    @abstractmethod
    def allocate(self, size: int) -> int:
        """The address of at least one byte, aligned for any access."""

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def clear(self, address: int, size: int) -> None: ...

    @abstractmethod
    def upload(self, address: int, array: HostArray) -> None:
        """Returns when the array has been read, so that it may change or be freed."""

    @abstractmethod
    def download(self, array: HostArray, address: int) -> None:
        """Returns when the array is filled."""

    @abstractmethod
    def launch(self, kernel: str, blocks: int, threads: int, shared_bytes: int, arguments: Sequence[int]) -> None:
        """Every argument is 64 bits wide."""
