"""One `__global__` function: its parameters, its block's place in the grid, and its steps with barriers between."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from akg.backends.gpu.codegen import products
from akg.backends.gpu.codegen.filters import filter_of, passing_iterations
from akg.backends.gpu.codegen.maps import emit_map
from akg.backends.gpu.codegen.narrowing import narrow_operands
from akg.backends.gpu.codegen.reductions import emit_reduce
from akg.backends.gpu.codegen.register_tiles import emit_register_tiles
from akg.backends.gpu.codegen.scope import Block, CudaScope
from akg.backends.gpu.codegen.tensor_cores import emit_tensor_cores
from akg.backends.gpu.codegen.writer import identifier
from akg.backends.layout import power_of_two, stored_type
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import Reduction, Tensor
from akg.dsl.ir.index import Checked, Index, Symbol
from akg.dsl.ir.kernel import (
    Contract,
    For,
    If,
    Kernel,
    Map,
    Operation,
    Reduce,
    Step,
    box_of,
    exit_test,
    expressions_of,
    steps_in,
    targets_of,
)
from akg.dsl.ir.program import Interface
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.traversal import loads, walk

_FEWEST_THREADS, _MOST_THREADS = 32, 256
_POINTS_PER_THREAD = 4
_SHARED_ALIGNMENT = 16  # as blocks.cuh declares it
_LEAVE_ON_FAULT = "if (*(volatile i64*)fault) return;"


@dataclass(frozen=True)
class CudaFunction:
    """It takes the tensors' addresses, the symbols' values, the scalars' bits, and a fault's address if one can occur.

    A scalar is an input of rank 0. It is read from its address if it lies on the GPU, and otherwise that is 0.
    """

    definition: str  # from its parameters on
    tensors: list[Tensor]
    symbols: list[Symbol]
    scalars: list[Tensor]
    blocks: Index
    threads: int
    shared_bytes: int


def emit_kernel(kernel: Kernel, interface: Interface, host: Ranges) -> CudaFunction:
    if kernel.scratch.known is None:
        raise CompileError.at(kernel.span, "a GPU kernel cannot hold a buffer whose size is dynamic")
    steps = list(steps_in([kernel]))
    evaluated = [part for step in steps for part in expressions_of(step)]
    threads = _threads(kernel.body, host.inside(kernel.grid))
    block = Block(
        interface, threads, kernel.scratch.known, any(map(_has_checks, steps)), any(map(_loops_on_data, steps))
    )
    writer, own = block.writer, {buffer.tensor for buffer in kernel.buffers}

    tensors = list(dict.fromkeys(load.tensor for load in loads(*evaluated) if load.tensor not in own))
    written = {target.tensor for step in steps if isinstance(step, Operation) for target in targets_of(step)}
    block.pointers = {tensor: writer.fresh(tensor.name) for tensor in tensors}
    symbols = {symbol: writer.fresh(symbol.name) for symbol in (*interface.sizes, *(a.symbol for a in host.axes))}
    read_only = {parameter.tensor for parameter in interface.parameters if parameter.role == "in"}
    parameters = [
        f"{'const ' * (t not in written)}{stored_type(t.type)}*{' __restrict__' * (t in read_only)} {name}"
        for t, name in block.pointers.items()
    ] + [f"i64 {name}" for name in symbols.values()]
    scalars = [tensor for tensor in tensors if tensor in read_only and not tensor.shape]
    for tensor in scalars:
        type, address, bits = stored_type(tensor.type), block.pointers[tensor], writer.fresh("bits")
        parameters.append(f"u64 {bits}")
        value = writer.constant(type, tensor.name, f"{address} ? *{address} : low_bits<{type}>({bits})")
        block.pointers[tensor] = f"(&{value})"
    if interface.sites:
        parameters.append("i64* fault")
        writer.line(_LEAVE_ON_FAULT)

    for buffer in kernel.buffers:
        block.place(buffer.tensor, buffer.offset.constant)
    scope, number = CudaScope(block, symbols, host), "blockIdx.x"
    blocks = scope.count(axis.extent for axis in kernel.grid)
    for axis in reversed(kernel.grid):
        extent = f"u32({scope.index(axis.extent)})" if axis.extent.terms else max(1, axis.extent.constant)
        scope, number = scope.at(axis, f"{number} % {extent}"), f"{number} / {extent}"
    _emit_steps(scope, kernel.body, is_last=True)
    definition = "\n".join([f"({', '.join(parameters)}) {{", *writer.lines, "}"])
    # NVRTC may widen the last loads from shared memory to a whole aligned vector.
    shared_bytes = -(-block.shared_bytes // _SHARED_ALIGNMENT) * _SHARED_ALIGNMENT
    return CudaFunction(definition, tensors, list(symbols), scalars, blocks, block.threads, shared_bytes)


def _has_checks(step: Step) -> bool:
    return any(isinstance(node, Checked) for node in walk(*expressions_of(step)))


def _loops_on_data(step: Step) -> bool:
    """Whether data decides when the step ends."""
    if isinstance(step, For):
        return bool(exit_test(step) or loads(step.axis.extent))
    inner = [axis for node in walk(*expressions_of(step)) if isinstance(node, Reduction) for axis in node.axes]
    return any(loads(axis.extent) for axis in (*inner, *(box_of(step) if isinstance(step, Operation) else ())))


def _threads(steps: Sequence[Step], ranges: Ranges) -> int:
    """Enough for the largest operation."""
    threads = _FEWEST_THREADS
    for step in steps:
        match step:
            case Contract():
                wanted = products.THREADS
            case For() if filter_of(step, ranges):
                wanted = _MOST_THREADS
            case For(axis, body):
                wanted = _threads(body, ranges.inside([axis]))
            case If(_, then, otherwise):
                wanted = _threads(then + otherwise, ranges)
            case Map() | Reduce():
                points = math.prod(max(1, ranges.highest(axis.extent)) for axis in box_of(step))
                wanted = power_of_two(points / _POINTS_PER_THREAD, _MOST_THREADS)
        threads = max(threads, wanted)
    return threads


def _emit_steps(outer: CudaScope, steps: Sequence[Step], is_last: bool = False) -> None:
    """Every thread takes the same path. Where that depends on data, all have read it before any goes on to write."""
    writer = outer.writer
    for step in steps:
        scope = outer.afresh()
        match step:
            case For() if guarded := filter_of(step, scope.ranges):
                with passing_iterations(scope, step, guarded) as inner:
                    _emit_steps(inner, guarded.then)
            case For(axis, body):
                if loads(axis.extent):
                    scope.index(axis.extent)
                    writer.barrier()
                with scope.loop(axis, is_opaque=True) as inner:
                    if test := exit_test(step):
                        [holds] = inner.afresh().values([test.condition])
                        writer.barrier()
                        writer.line(f"if (!({holds})) break;")
                    _emit_steps(inner, test.then if test else body)
            case If(condition, then, otherwise):
                [holds] = scope.values([condition])
                if loads(condition):
                    writer.barrier()
                with writer.when(holds):
                    _emit_steps(outer, then)
                if otherwise:
                    with writer.otherwise():
                        _emit_steps(outer, otherwise)
            case Map() | Reduce() | Contract():
                _emit_operation(scope, step)
                if not (is_last and step is steps[-1]):
                    writer.barrier()
                    # A thread that failed a check has left its results unwritten, and a loop on those might never end.
                    if scope.block.has_loops_on_data and _has_checks(step):
                        writer.line(_LEAVE_ON_FAULT)


def _emit_operation(scope: CudaScope, operation: Operation) -> None:
    names = dict.fromkeys(target.tensor.name for target in targets_of(operation))
    scope.writer.line(f"// {type(operation).__name__}: {', '.join(map(identifier, names))}")
    match operation:
        case Map():
            emit_map(scope, operation)
        case Reduce():
            emit_reduce(scope, operation)
        # A thread that fails a check leaves the kernel, and tensor cores need every thread of a warp.
        case Contract() if not scope.block.has_checks and (operands := narrow_operands(operation)):
            emit_tensor_cores(scope, operation, operands)
        case Contract():
            emit_register_tiles(scope, operation)
