"""Compiles each task function of a Module to an object of its own, on several threads and through a cache."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from akg.backends.api import CodeCache
from akg.backends.cpu import machine
from akg.backends.cpu.abi import TASK_PREFIX
from akg.backends.cpu.builder import Function
from akg.backends.cpu.codegen import emit_module
from akg.dsl import progress
from akg.dsl.ir.kernel import Module
from akg.dsl.target import Target

_MOST_THREADS = 4  # a quarter of LLVM's work is under llvmlite's lock, so more would only wait
_SWITCH_INTERVAL = 1e-4  # seconds


def compile_separately(module: Module, target: Target, symbol: str, cache: CodeCache) -> dict[str, bytes]:
    """`symbol.o` and the objects that it calls, by file name. LLVM compiles one task while we emit the next."""
    cached: dict[str, bytes] = {}
    pending: dict[str, Callable[[], bytes]] = {}

    with _threads(target) as pool:

        def start(text: str) -> Callable[[], bytes]:
            job = partial(machine.compile_unchecked, text, target)  # this process is all that will link it
            try:
                return pool.submit(job).result
            except RuntimeError:  # Python is exiting, or the process may have no more threads
                return job

        def export(task: Function) -> str:
            progress.report("generating code")
            name = task.name = TASK_PREFIX + hashlib.sha256(str(task.unit).encode()).hexdigest()[:32]
            if name not in cached and name not in pending:
                if (code := cache.get(name)) is None:
                    pending[name] = start(str(task.unit))
                else:
                    cached[name] = code
            return name

        entry = start(str(emit_module(module, target, symbol, export)))
        for name in progress.track(list(pending), "generating code"):
            cached[name] = pending[name]()
            cache.put(name, cached[name])
        return {f"{symbol}.o": entry(), **{f"{name}.o": cached[name] for name in sorted(cached)}}


@contextmanager
def _threads(target: Target) -> Iterator[ThreadPoolExecutor]:
    machine.initialise()
    pool, interval = ThreadPoolExecutor(min(target.units, _MOST_THREADS), "akg-llvm"), sys.getswitchinterval()
    try:
        # A thread needs the GIL between its calls of LLVM, and would wait 5 ms for the emitter to yield it each time.
        sys.setswitchinterval(min(interval, _SWITCH_INTERVAL))
        yield pool
    finally:
        sys.setswitchinterval(interval)
        pool.shutdown(wait=False, cancel_futures=True)  # only after Ctrl-C or an error is a job still running
