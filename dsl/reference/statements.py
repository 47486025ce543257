"""Runs a Program's statements in source order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.index import Symbol
from akg.dsl.ir.program import Assign, Branch, Loop, Program, Statement, exit_condition
from akg.dsl.ir.traversal import loads
from akg.dsl.reference.evaluate import POINTS_AT_ONCE, Points, evaluate_on_sizes
from akg.dsl.reference.numbers import OPERATIONS, Values


class Memory(dict[Tensor, NDArray[Any]]):
    """Each tensor's array. A local appears when it is first used, full of NaN if it can be, to expose a stray read."""

    def __init__(self, arrays: Mapping[Tensor, NDArray[Any]], sizes: Mapping[Symbol, int]) -> None:
        super().__init__(arrays)
        self.sizes = sizes

    def __missing__(self, tensor: Tensor) -> NDArray[Any]:
        shape = [max(0, evaluate_on_sizes(size, self.sizes)) for size in tensor.shape]
        if math.prod(filter(None, shape)) * tensor.type.bytes >> 63:
            raise MemoryError(f"there is no memory for {tensor.name}, of the shape {shape}")
        return self.setdefault(tensor, np.full(shape, math.nan if tensor.type.is_float else 0, DTYPES[tensor.type]))

    @staticmethod
    def contents(
        program: Program, arrays: Sequence[NDArray[Any]], sizes: Sequence[int]
    ) -> tuple[dict[Tensor, NDArray[Any]], dict[Symbol, int]]:
        """A call's arguments, as the constructor takes them."""
        tensors = [parameter.tensor for parameter in program.interface.parameters]
        return dict(zip(tensors, arrays, strict=True)), dict(zip(program.interface.sizes, sizes, strict=True))

    def store(self, statement: Assign, points: Points, shape: Sequence[int], offsets: Values, values: Values) -> None:
        """Stores the flat `values` that a statement has at a box of points. A subclass can watch them."""
        _store(self[statement.target.tensor].reshape(-1), offsets, values, statement.combine)


def run_program(program: Program, arrays: Sequence[NDArray[Any]], sizes: Sequence[int] = ()) -> None:
    """Runs on a dense array for each parameter, outputs too, and a value for each size. May raise OutOfBounds."""
    run_in(Memory(*Memory.contents(program, arrays, sizes)), program)


def run_in(memory: Memory, program: Program) -> None:
    with np.errstate(all="ignore"):
        _run(program.body, memory, {symbol: np.int64(size) for symbol, size in memory.sizes.items()})


def _run(statements: Iterable[Statement], memory: Memory, variables: Mapping[Symbol, Values]) -> None:
    for statement in statements:
        match statement:
            case Assign():
                _assign(statement, memory, variables)
            case Loop(axis, body):
                condition = exit_condition(statement)
                for step in range(int(Points(memory, variables).value(axis.extent))):
                    if condition and not Points(memory, variables).value(condition):
                        break
                    _run(body, memory, {**variables, axis.symbol: np.int64(step)})
            case Branch(condition, then, otherwise):
                _run(then if Points(memory, variables).value(condition) else otherwise, memory, variables)


def _assign(statement: Assign, memory: Memory, variables: Mapping[Symbol, Values]) -> None:
    extents = [int(Points(memory, variables).value(axis.extent)) for axis in statement.axes]
    if any(extent <= 0 for extent in extents):
        return
    tensor = statement.target.tensor
    destination, store = memory[tensor], memory.store
    if math.prod(extents) > POINTS_AT_ONCE and any(
        load.tensor is tensor for load in loads(statement.value, *statement.target.subscripts)
    ):
        memory = Memory({**memory, tensor: destination.copy()}, memory.sizes)  # later boxes read the old values
    for box in _boxes(extents):
        points = Points(memory, variables)
        for axis, (start, stop) in reversed(list(zip(statement.axes, box, strict=True))):
            points = points.along(axis.symbol, start, stop)
        values = points.value(statement.value)
        offsets = points.offsets(statement.target)
        shape = [stop - start for start, stop in box]
        offsets, values = (np.broadcast_to(part, shape).ravel() for part in (offsets, values))
        store(statement, points, shape, offsets, values)


def _boxes(extents: Sequence[int]) -> Iterator[tuple[tuple[int, int], ...]]:
    """Cuts a box into pieces of bounded size, which keep its points in order."""
    cuts, room = [], POINTS_AT_ONCE
    for extent in reversed(extents):
        step = min(extent, room)
        cuts.append([(start, min(start + step, extent)) for start in range(0, extent, step)])
        room //= step
    return itertools.product(*reversed(cuts))


def _store(flat: NDArray[Any], offsets: Values, values: Values, combine: str | None) -> None:
    """Stores as if one point after another. NumPy promises that order only for `ufunc.at`."""
    if combine is None:
        if not (offsets[1:] > offsets[:-1]).all():
            offsets, last = np.unique(offsets[::-1], return_index=True)
            values = values[::-1][last]
        flat[offsets] = values
    elif isinstance(operation := OPERATIONS[combine], np.ufunc):
        operation.at(flat, offsets, values)
    else:
        while len(offsets):
            distinct, first = np.unique(offsets, return_index=True)
            flat[distinct] = operation(flat[distinct], values[first])
            offsets, values = np.delete(offsets, first), np.delete(values, first)
