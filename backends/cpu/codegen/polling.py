"""Lets a long call be stopped: its loops count their work, and poll the runtime after each quantum of it.

Code that is known to be short has no counter, and no vectorised loop ever polls: its work is counted before it starts.
"""

from __future__ import annotations

from collections.abc import Callable

from akg.backends.cpu.abi import CallField
from akg.backends.cpu.builder import POINTER, Function, LlvmValue, Unit, Variable
from akg.backends.cpu.runtime.words import is_null, null, observe, read_pointer, word
from akg.dsl.ir.types import Type

QUANTUM = 1 << 22  # of work, as loops/work.py counts it

_POLL = "poll.runtime"


class Meter:
    """The work that one function may still do before it polls."""

    def __init__(self, call: LlvmValue, abandon: Callable[[], None]) -> None:
        self.call, self.abandon = call, abandon
        self.left = Variable(call.function.constant(QUANTUM, Type.I64))

    def spend(self, work: LlvmValue | int) -> None:
        self.left.set(self.left.get() - work)

    def poll_if_due(self) -> None:
        """Leaves the function if the call has been interrupted, or has failed on another thread."""
        function, left = self.call.function, self.left.get()
        with function.when(left < 0, rare=True):
            self.left.set(left.like(QUANTUM))
            with function.when(function.call(_poll(function.unit), Type.BOOL, 1, self.call)):
                self.abandon()


def _poll(unit: Unit) -> str:
    if _POLL not in unit.functions:
        function = Function(unit, _POLL, "i1", [POINTER], attributes="noinline cold")
        [call] = function.parameters
        parallel = read_pointer(call, CallField.PARALLEL)
        with function.when(~is_null(parallel)):
            function.run(parallel, call, null(function), null(function), function.constant(0, Type.I64))
        function.leave(observe(word(call, CallField.SITE)).differs(0))
    return _POLL
