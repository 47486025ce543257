"""A CPU kernel written with the builder alone, for testing what surrounds kernels."""

from akg.backends.api import Artifact
from akg.backends.cpu.abi import CallField, Status
from akg.backends.cpu.builder import POINTER, Function, Unit
from akg.backends.cpu.machine import compile_object
from akg.backends.cpu.metadata import describe
from akg.backends.cpu.runtime.words import read, read_pointer, update, word, write
from akg.backends.cpu.targets import find_target
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.index import Symbol, index
from akg.dsl.ir.program import Interface, Parameter
from akg.dsl.ir.types import Type


def tally(outputs=1, target="cpu", symbol="akg_tally", workspace=8):
    """`total += x` atomically, in parallel; then each output is the worker that did it. `x[0] < 0` is a fault."""
    target, size = find_target(target), Symbol("N")
    roles = {"x": "in", "total": "inout"} | {f"谁{n}": "out" for n in range(outputs)}
    parameters = tuple(Parameter(Tensor(name, Type.I64, (index(size),)), role) for name, role in roles.items())
    unit = Unit(frozenset(target.features))

    task = Function(unit, "task", "void", [POINTER, Type.I64, Type.I64, Type.I64])
    tensors, begin, end, worker = task.parameters
    with task.loop(begin, end) as i:
        update(word(read_pointer(tensors, 1), i), "add", read(read_pointer(tensors, 0), i))
        for n in range(outputs):
            write(read_pointer(tensors, 2 + n), i, worker)
    task.leave()

    measure = Function(unit, f"{symbol}_workspace", "i64", [POINTER, Type.I64], linkage="")
    measure.leave(read(measure.parameters[0], 0) * workspace)

    kernel = Function(unit, symbol, "i32", [POINTER] * 4, linkage="")
    tensors, sizes, scratch, call = kernel.parameters
    count = read(sizes, 0)
    with kernel.when(count > 0):
        write(scratch, count - 1, 0)
        first = read(read_pointer(tensors, 0), 0)
        with kernel.when(first < 0):
            for field, value in {CallField.SITE: 1, CallField.INDEX: first, CallField.SIZE: count}.items():
                write(call, field, value)
            kernel.leave(kernel.constant(Status.OUT_OF_BOUNDS, Type.I32))
    kernel.run(read_pointer(call, CallField.PARALLEL), call, task.address, tensors, count)
    kernel.leave(kernel.constant(Status.DONE, Type.I32))
    files = {f"{symbol}.o": compile_object(unit, target)}
    interface = Interface("tally", parameters, (size,))
    return Artifact(symbol, interface, files, describe(interface, list(target.features)))
