"""Running kernels on the OpenMP threads of another library, whose idle spinning would slow ours."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from functools import cached_property

from akg.backends.cpu.cores import binding_runtime
from akg.backends.cpu.executable import shared_runtime
from akg.backends.cpu.runtime import pool


class OpenMPTeam:
    """Inside a `with`, kernels use the OpenMP runtime that a shared library links, if it links one.

    The choice is the whole process's. Calls that overlap may get either set of threads, with the same results.
    """

    def __init__(self, library: str) -> None:
        linked = ctypes.CDLL(library)
        self._usable = all(hasattr(linked, name) for name in pool.TEAM_FUNCTIONS)
        found = [ctypes.cast(linked[name], ctypes.c_void_p) for name in pool.TEAM_FUNCTIONS if self._usable]
        self._functions = (ctypes.c_void_p * len(found))(*found)
        # GNU OpenMP waits for ever for the threads that a fork left behind.
        os.register_at_fork(after_in_child=lambda: setattr(self, "_usable", False))

    @cached_property
    def _borrow(self) -> Callable[[int], None]:
        return ctypes.PYFUNCTYPE(None, ctypes.c_int64)(shared_runtime().library[pool.BORROW])

    def __enter__(self) -> None:
        self.borrow()

    def __exit__(self, *exception: object) -> None:
        if _bound_team:
            _bound_team.borrow()
        else:
            self._borrow(0)

    def borrow(self) -> None:
        self._borrow(ctypes.addressof(self._functions) if self._usable else 0)


_bound_team: OpenMPTeam | None = None


def join_bound_team() -> None:
    """If OpenMP binds threads to cores, kernels use its team from now on: ours would all share their starter's core."""
    global _bound_team
    if _bound_team is None and (runtime := binding_runtime()):
        _bound_team = OpenMPTeam(runtime._name)
        _bound_team.borrow()
