"""Runs Python's signal handlers during a long call, so that Ctrl-C stops it.

No handler is installed or replaced. The main thread takes the interpreter's lock now and then and runs the handlers
that are due, as the interpreter would between two instructions. If one raises, the call is marked as interrupted, and
the exception waits for it to return. If none does, the call goes on.
"""

from __future__ import annotations

from enum import IntEnum

from akg.backends.cpu.abi import INTERRUPTED_SITE, CallField
from akg.backends.cpu.builder import POINTER, Function, LlvmValue, Unit
from akg.backends.cpu.runtime import pool
from akg.backends.cpu.runtime.words import define_global, observe, publish, read, word, write
from akg.dsl.ir.types import Type

SET_MAIN_THREAD = "akgrt_set_main_thread"  # takes its identifier
IMPORTS = ("PyThread_get_thread_ident", "PyGILState_Ensure", "PyGILState_Release", "PyErr_CheckSignals")

# Nanoseconds between checks. A busy Python thread keeps the lock for milliseconds, so a slow check delays the next.
_SHORTEST_PAUSE, _LONGEST_PAUSE, _PAUSE_PER_CHECK = 20_000_000, 500_000_000, 100


class _State(IntEnum):
    MAIN_THREAD = 0
    LAST_CHECK = 1
    PAUSE = 2


def emit_signal_check(unit: Unit) -> None:
    """Defines the pool's POLL, and SET_MAIN_THREAD."""
    function = Function(unit, SET_MAIN_THREAD, "void", [Type.I64], linkage="")
    write(_state(function), _State.MAIN_THREAD, function.parameters[0])
    function.leave()

    function = Function(unit, pool.POLL, "void", [POINTER])
    state, site = _state(function), word(function.parameters[0], CallField.SITE)
    with function.when(
        function.call("PyThread_get_thread_ident", Type.I64, 1).differs(read(state, _State.MAIN_THREAD))
    ):
        function.leave()
    start = pool.nanoseconds(function)
    early = (start - read(state, _State.LAST_CHECK)).bits_as(Type.U64) < read(state, _State.PAUSE).bits_as(Type.U64)
    with function.when(early | observe(site).equals(INTERRUPTED_SITE)):
        function.leave()
    lock = function.call("PyGILState_Ensure", Type.I32, 1)
    pause = function.intrinsic("smin", (pool.nanoseconds(function) - start) * _PAUSE_PER_CHECK, _LONGEST_PAUSE)
    write(state, _State.LAST_CHECK, start)
    write(state, _State.PAUSE, function.intrinsic("smax", pause, _SHORTEST_PAUSE))
    with function.when(function.call("PyErr_CheckSignals", Type.I32, 1) < 0):
        publish(site, INTERRUPTED_SITE)
    function.run("PyGILState_Release", lock)
    function.leave()


def _state(function: Function) -> LlvmValue:
    return define_global(function, "signals", 8 * len(_State))
