"""A Kernel as one MLIR function, whose blocks share out the tasks."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from akg.backends.npu.codegen import cube, memory
from akg.backends.npu.codegen.folds import FoldTerm, fold
from akg.backends.npu.codegen.frame import CORE, FAULTS, Frame, Limits, Spill
from akg.backends.npu.codegen.mlir import MlirValue, listed
from akg.backends.npu.codegen.scope import MlirScope
from akg.dsl.ir.expression import Axis, apply, value_of
from akg.dsl.ir.index import ZERO, Index, Symbol, greatest, index, volume
from akg.dsl.ir.kernel import (
    Contract,
    For,
    If,
    Kernel,
    Operation,
    Step,
    box_of,
    parts_of_operation,
    steps_in,
    targets_of,
)
from akg.dsl.ir.operations import rewrite_operation
from akg.dsl.ir.program import Interface
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.traversal import Substitution

_TASK = Symbol("%task")
_GRID = [MlirValue(f"%{name}", "i32") for name in ("blocks", "blocks_y", "blocks_z", "block", "block_y", "block_z")]


@dataclass(frozen=True)
class MlirFunction:
    name: str
    text: str
    frame: Frame
    tasks: Index


def emit_kernel(kernel: Kernel, name: str, interface: Interface, ranges: Ranges, limits: Limits) -> MlirFunction:
    """Every buffer starts in UB, unless several operations write it. `ranges` has the host's loops."""
    buffers = [buffer.tensor for buffer in kernel.buffers]
    operations = [step for step in steps_in(kernel.body) if isinstance(step, Operation)]
    writes = Counter(target.tensor for operation in operations for target in targets_of(operation))
    resident = [tensor for tensor in buffers if writes[tensor] == 1]
    outer = [*interface.sizes, *ranges.extents]
    while True:
        private = [FAULTS, *(tensor for tensor in buffers if tensor not in resident)]
        frame = Frame(limits, interface.sites, outer, resident, private)
        try:
            tasks = _deal_tasks(MlirScope(frame, ranges), kernel)
        except Spill as spill:
            resident.remove(spill.tensor)
        else:
            return MlirFunction(name, _function(name, frame), frame, tasks)


def _function(name: str, frame: Frame) -> str:
    """In the calling convention of the vendor's Triton pipeline."""
    own = [MlirValue(f"%{name}", "i8", (None,), "") for name in ("locks", "workspace")]
    arguments = listed([value.typed for value in (*own, *frame.tensors.values(), *frame.scalars.values(), *_GRID)])
    roles = 'SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local"'
    attributes = f'attributes {{{roles}, mix_mode = "{"mix" if frame.uses_cube else "aiv"}"}}'
    return f"func.func @{name}({arguments})\n    {attributes} {{\n{frame.writer.text}\n  return\n}}\n"


def _deal_tasks(scope: MlirScope, kernel: Kernel) -> Index:
    """Block b runs the tasks b, b + blocks, ... Returns how many there are."""
    writer = scope.writer
    blocks, block = (writer.convert("index_cast", _GRID[n], "index") for n in (0, 3))
    scope = scope.at(CORE, writer.convert("index_cast", block, "i64"))
    extents = [Simplifier(scope.ranges)(greatest(axis.extent, 0)) for axis in kernel.grid]

    def run_task(task: MlirValue, _: list[MlirValue]) -> list[MlirValue]:
        inner = scope.at(_TASK, task)
        for n, axis in enumerate(kernel.grid):
            position = index(_TASK) // volume(extents[n + 1 :])
            inner = inner.at(axis.symbol, inner.scalar(value_of(position % extents[n] if n else position)))
        _run_steps(replace(inner, ranges=inner.ranges.inside(kernel.grid)), kernel.body)
        return []

    writer.loop((block, scope.extent(volume(extents)), blocks), [], run_task)
    return volume(extents)


def _run_steps(outer: MlirScope, steps: Sequence[Step]) -> None:
    for step in steps:
        scope = replace(outer, known={})  # the step before may have changed what was read
        match step:
            case For(axis, body):
                scope.each([axis], {}, partial(_run_steps, steps=body))
            case If(condition, then, otherwise):
                chosen = scope.name(scope.tile(condition), condition.type)
                for test, arm in ((chosen, then), (apply("not", chosen), otherwise)):
                    if arm:
                        with scope.when(test) as inner:
                            _run_steps(inner, arm)
            case _:
                assert isinstance(step, Operation)
                _run_operation(scope, step)


def _run_operation(scope: MlirScope, operation: Operation) -> None:
    single = {axis.symbol: ZERO for axis in box_of(operation) if axis.extent.known == 1}
    operation = rewrite_operation(operation, Substitution(single))
    if isinstance(operation, Contract) and (sizes := cube.plan(scope, operation)):
        _run_on_cube(scope, operation, sizes)
    else:
        _run_on_vectors(scope, operation)


def _run_on_cube(scope: MlirScope, contract: Contract, sizes: Mapping[Axis, int]) -> None:
    def run_chunk(inner: MlirScope) -> None:
        memory.write(inner, contract.fold.target, cube.multiply(inner, contract, sizes))

    scope.each(contract.axes, sizes, run_chunk)
    _note(scope, contract, "cube", sizes)


def _run_on_vectors(scope: MlirScope, operation: Operation) -> None:
    reduced, folds, stores = parts_of_operation(operation)
    terms = [FoldTerm(each.kind, each.value, each.where) for each in folds]
    parts = [*(term.masked for term in terms), *targets_of(operation), *(each.value for each in stores)]
    sizes = scope.chunker(box_of(operation), parts).for_vectors()

    def store(inner: MlirScope) -> None:
        for each, tile in [(each, inner.tile(each.value)) for each in stores]:
            memory.write(inner, each.target, tile)

    def run_chunk(inner: MlirScope) -> None:
        for each, tile in zip(folds, fold(inner, reduced, sizes, terms, store), strict=True):
            memory.write(inner, each.target, tile)

    scope.each(operation.axes, sizes, run_chunk)
    _note(scope, operation, "vector", sizes)


def _note(scope: MlirScope, operation: Operation, unit: str, sizes: Mapping[Axis, int]) -> None:
    chunk = " x ".join(map(str, sizes.values())) if math.prod(sizes.values()) > 1 else "one element"
    names = listed([target.tensor.name for target in targets_of(operation)])
    scope.frame.notes.append(f"{type(operation).__name__.lower()} {names}: {unit} unit, {chunk} at a time")
