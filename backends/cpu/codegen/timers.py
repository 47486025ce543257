"""Reads the clock around each launch, for `Backend.generate_timed`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from akg.backends.cpu.codegen.scope import LoopScope
from akg.backends.cpu.loops.addresses import flat
from akg.backends.cpu.runtime.pool import nanoseconds
from akg.backends.cpu.runtime.words import read, write
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.index import index
from akg.dsl.ir.kernel import Kernel, Module, steps_in
from akg.dsl.ir.program import Parameter
from akg.dsl.ir.types import Type

IMPORTS = ("clock_gettime",)


def with_timers(module: Module) -> Module:
    parameters = (Timers(module).parameter, *module.interface.parameters)
    return replace(module, interface=replace(module.interface, parameters=parameters))


class Timers:
    """They emit nothing unless the Module came from `with_timers`."""

    def __init__(self, module: Module) -> None:
        kernels = [step for step in steps_in(module.steps) if isinstance(step, Kernel)]
        self.numbers = {id(kernel): number for number, kernel in enumerate(kernels)}
        self.parameter = Parameter(Tensor("nanoseconds by kernel", Type.I64, (index(len(kernels)),)), "inout")

    @contextmanager
    def around(self, scope: LoopScope, kernel: Kernel) -> Iterator[None]:
        if (totals := scope.frame.pointers.get(flat(self.parameter.tensor))) is None:
            yield
            return
        number, started = self.numbers[id(kernel)], nanoseconds(scope.function)
        yield
        write(totals, number, read(totals, number) + (nanoseconds(scope.function) - started))
