"""Lets a long call be stopped: its loops count their work, and poll the runtime after each quantum of it.

Code that is known to be short has no counter, and no vectorised loop ever polls: its work is counted before it starts.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from akg.backends.cpu.abi import CallField
from akg.backends.cpu.builder import POINTER, Function, LlvmValue, Unit, Variable
from akg.backends.cpu.runtime.words import is_null, null, observe, read_pointer, word
from akg.dsl.ir.expression import Axis, Reduction
from akg.dsl.ir.kernel import For, If, Kernel, Operation, Step, box_of, expressions_of
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.traversal import walk
from akg.dsl.ir.types import Type

# Work is counted in evaluations of one node at one point, which take from 0.01 to a few nanoseconds.
QUANTUM = 1 << 22
SHORT = 1 << 28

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


def most_work(steps: Iterable[Step], ranges: Ranges) -> float:
    """An upper bound, which is infinite if it depends on sizes or data."""
    work = 0.0
    for step in steps:
        match step:
            case For(axis, body):
                work += most_points([axis], ranges) * (1 + most_work(body, ranges.inside([axis])))
            case Kernel(grid=grid, body=body):
                work += most_points(grid, ranges) * (1 + most_work(body, ranges.inside(grid)))
            case If(_, then, otherwise):
                work += most_work(then + otherwise, ranges)
            case _:
                nested = [a for node in walk(*expressions_of(step)) if isinstance(node, Reduction) for a in node.axes]
                work += most_points([*box_of(step), *nested], ranges) * weight(step)

    return work


def most_points(axes: Iterable[Axis], ranges: Ranges) -> float:
    return math.prod(float(max(1, ranges.highest(axis.extent))) for axis in axes)


def weight(operation: Operation) -> int:
    """The work at one point, without the loops of nested reductions."""
    return sum(1 for _ in walk(*expressions_of(operation)))
