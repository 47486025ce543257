"""Blocks a loop whose step k updates a whole matrix from its row k and its column k, as elimination does.

For a block of steps, the square on the diagonal goes through the steps one by one, and then the bands of pivot rows and
pivot columns do. What each step reads of them is kept. The rest of the matrix takes the whole block at once, as a
product of the two.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product as cartesian

from akg.dsl.analysis.work import Sizes
from akg.dsl.ir.expression import (
    FALSE,
    REDUCTION_KINDS,
    TRUE,
    Apply,
    Axis,
    Expression,
    Kind,
    Load,
    Reduction,
    Tensor,
    apply,
    both,
    compare,
    either,
    select,
)
from akg.dsl.ir.index import ZERO, Index, Symbol, index
from akg.dsl.ir.program import Assign, Loop, Program, Statement
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.statements import Names, cannot_fault, define, evaluated, inlined, reads, substitute_in, writes
from akg.dsl.ir.traversal import Replacement, loads, substitute
from akg.dsl.transforms.values import Usage, count_readers

_STEPS = 32  # in a block
_FEWEST_BLOCKS = 4
_KINDS: dict[str, Kind] = {**REDUCTION_KINDS, "sub": "sum"}

_Span = tuple[Index, Index]  # of rows or columns: the first, and their number


def block_pivot_steps(program: Program) -> Program:
    sizes, names, usage, body = Sizes(program), Names(program), Usage(program), list[Statement]()
    for statement in program.body:
        is_long = isinstance(statement, Loop) and sizes.extent(statement.axis) >= _FEWEST_BLOCKS * _STEPS
        steps = _Steps.of(statement, usage, names) if isinstance(statement, Loop) and is_long else None
        body += steps.blocked() if steps else [statement]
    return replace(program, body=tuple(body))


@dataclass(frozen=True)
class _Steps:
    """A loop's body is some `others`, which write only the pivot row or column, and then the `update` of the matrix."""

    loop: Loop
    others: tuple[Assign, ...]
    update: Assign
    names: Names

    @classmethod
    def of(cls, loop: Loop, usage: Usage, names: Names) -> _Steps | None:
        if not ((statements := _without_locals(loop, usage)) and names.can_hold([loop.axis])):
            return None
        *others, update = statements
        matrix, pivot, ranges = update.target.tensor, loop.axis.index, Ranges([loop.axis])
        if len(matrix.shape) != 2 or not all(ranges.within(pivot, size) for size in matrix.shape):
            return None
        if not (isinstance(value := update.value, Apply) and value.operation in _KINDS and len(update.axes) == 2):
            return None
        if value.operands[0] is not update.target or update.target in loads(value.operands[1]):
            return None
        is_regular = all(
            each.target.tensor is matrix and _keeps_to_its_lines(each, pivot, ranges) for each in statements
        )
        in_bands = all(pivot in each.target.subscripts for each in others) and pivot not in update.target.subscripts
        return cls(loop, tuple(others), update, names) if is_regular and in_bands else None

    def blocked(self) -> list[Statement]:
        axis, matrix = self.loop.axis, self.update.target.tensor
        block = Axis(Symbol(f"{axis.symbol.name}.block"), axis.extent // _STEPS)
        step, start = Axis(axis.symbol, index(_STEPS)), block.index * _STEPS
        pivot, ranges = start + step.index, Ranges([block, step])
        *others, update = (_at(each, axis, pivot) for each in (*self.others, self.update))
        band: _Span = start, index(_STEPS)
        rest_rows, rest_columns = ([(ZERO, start), (start + _STEPS, size - start - _STEPS)] for size in matrix.shape)

        # Each statement reads copies of the pivot row and column, since no later step's are left for the other parts.
        diagonal, rows, columns = list[Statement](), list[Statement](), list[Statement]()
        for statement in (*others, update):
            copies = _Copies(matrix, pivot, step, self.names)
            reading = replace(statement, value=Replacement(copies.read)(statement.value))
            diagonal += [*copies.of_row(statement, [band]), *copies.of_column(statement, [band])]
            diagonal += _restricted(reading, [band], [band], ranges)
            rows += [*copies.of_row(statement, rest_columns), *_restricted(reading, [band], rest_columns, ranges)]
            columns += [*copies.of_column(statement, rest_rows), *_restricted(reading, rest_rows, [band], ranges)]
        if (product := self._product(reading, list(cartesian(rest_rows, rest_columns)), step, ranges)) is None:
            return [self.loop]
        body: list[Statement] = [*(Loop(step, tuple(each)) for each in (diagonal, rows, columns)), *product]

        done = block.extent * _STEPS
        last = Axis(axis.symbol, axis.extent - done)
        return [Loop(block, tuple(body)), Loop(last, substitute_in(self.loop.body, {axis.symbol: done + last.index}))]

    def _product(
        self, update: Assign, parts: list[tuple[_Span, _Span]], step: Axis, ranges: Ranges
    ) -> list[Assign] | None:
        """All the steps of a block, for the parts outside both bands. None if a step covers only some of a part."""
        matrix, guards = update.target.tensor, [_moved(update, *part, ranges)[1] for part in parts]
        whole, _ = _moved(update, (ZERO, matrix.shape[0]), (ZERO, matrix.shape[1]), ranges)
        assert isinstance(whole.value, Apply)
        operation, term = whole.value.operation, whole.value.operands[1]
        if not ({*guards} <= {TRUE, FALSE} and TRUE in guards and cannot_fault(term, ranges.inside(whole.axes))):
            return None
        covered = (
            both(*(_within(axis.index, span) for axis, span in zip(whole.axes, part, strict=True)))
            for part, guard in zip(parts, guards, strict=True)
            if guard is TRUE
        )
        is_covered = Simplifier(ranges.inside(whole.axes))(reduce(either, covered))
        total = Reduction(_KINDS[operation], (step,), term, TRUE)
        product = define(self.names.fresh(f"{matrix.name}.steps"), whole.axes, total, update.origin)
        if guards.count(TRUE) == 1:
            only, _ = _moved(update, *parts[guards.index(TRUE)], ranges)
            steps = Load(product.target.tensor, only.target.subscripts)
            return [product, replace(only, value=apply(operation, only.target, steps))]
        updated = apply(operation, whole.target, product.target)
        return [product, replace(whole, value=select(is_covered, updated, whole.target))]


def _within(position: Index, span: _Span) -> Expression:
    return both(compare("le", span[0], position), compare("lt", position, span[0] + span[1]))


def _without_locals(loop: Loop, usage: Usage) -> list[Assign]:
    """The body, with each local inlined into the next store. Nothing, if it has more than such locals and stores."""
    stores, pending, readers = list[Assign](), list[Assign](), count_readers(loop.body)
    for statement in loop.body:
        if not isinstance(statement, Assign) or statement.combine:
            return []
        for definition in pending:
            statement = replace(statement, value=inlined(definition, statement.value))
        tensor = statement.target.tensor
        if usage.defines_box(statement) and readers[tensor] == usage.readers[tensor]:
            pending.append(statement)
            continue
        stores, pending = [*stores, statement], []
    locals_ = set(writes(loop)) - {store.target.tensor for store in stores}
    return stores if all(locals_.isdisjoint(reads(store)) for store in stores) else []


def _keeps_to_its_lines(statement: Assign, pivot: Index, ranges: Ranges) -> bool:
    """Whether each axis moves along one dimension, and each read is in the target's row and column or the pivot's."""
    target, symbols = statement.target, {axis.symbol for axis in statement.axes}
    moving = [at for at in target.subscripts if at is not pivot]
    if len(moving) != len(statement.axes) or not all(
        a.extent.is_pure and symbols.isdisjoint(a.extent.symbols) for a in statement.axes
    ):
        return False
    if not all(
        at.is_pure and symbols.isdisjoint((at - axis.index).symbols)
        for at, axis in zip(moving, statement.axes, strict=True)
    ):
        return False
    elements = [load for load in loads(*evaluated(statement)) if load.tensor is target.tensor]
    pairs = [pair for load in elements for pair in zip(load.subscripts, target.subscripts, strict=True)]
    return all(read in (own, pivot) for read, own in pairs) and cannot_fault(
        statement.value, ranges.inside(statement.axes)
    )


def _at(statement: Assign, axis: Axis, value: Index) -> Assign:
    [moved] = substitute_in((statement,), {axis.symbol: value})
    assert isinstance(moved, Assign)
    return moved


class _Copies:
    """The pivot row and column at each step of a block, as one statement finds them."""

    def __init__(self, matrix: Tensor, pivot: Index, step: Axis, names: Names) -> None:
        self.matrix, self.pivot, self.step = matrix, pivot, step
        self.rows = Tensor(names.fresh(f"{matrix.name}.rows"), matrix.type, (step.extent, matrix.shape[1]))
        self.columns = Tensor(names.fresh(f"{matrix.name}.columns"), matrix.type, (matrix.shape[0], step.extent))

    def read(self, node: Expression) -> Expression:
        match node:
            case Load(self.matrix, [self.pivot, column]):
                return Load(self.rows, (self.step.index, column))
            case Load(self.matrix, [row, self.pivot]):
                return Load(self.columns, (row, self.step.index))
        return node

    def of_row(self, reader: Assign, spans: list[_Span]) -> Iterator[Assign]:
        for first, count in spans:
            column = Axis(Symbol("@column"), count)
            yield self._copy(column, Load(self.matrix, (self.pivot, first + column.index)), reader)

    def of_column(self, reader: Assign, spans: list[_Span]) -> Iterator[Assign]:
        for first, count in spans:
            row = Axis(Symbol("@row"), count)
            yield self._copy(row, Load(self.matrix, (first + row.index, self.pivot)), reader)

    def _copy(self, axis: Axis, element: Load, reader: Assign) -> Assign:
        row, column = element.subscripts
        kept = (
            Load(self.rows, (self.step.index, column))
            if row is self.pivot
            else Load(self.columns, (row, self.step.index))
        )
        return Assign((axis,), kept, element, reader.origin)


def _moved(statement: Assign, rows: _Span, columns: _Span, ranges: Ranges) -> tuple[Assign, Expression]:
    """The statement over a part of the matrix, and the condition under which an element of that part is its own."""
    axes: list[Axis] = []
    values: dict[Symbol, Index] = {}
    guard: Expression = TRUE
    own = iter(statement.axes)
    for at, (first, count), name in zip(statement.target.subscripts, (rows, columns), ("@row", "@column"), strict=True):
        if any(axis.symbol in at.symbols for axis in statement.axes):
            old = next(own)
            axes.append(new := Axis(Symbol(name), count))
            position = values[old.symbol] = first + new.index - (at - old.index)
            first, count = ZERO, old.extent
        else:
            position = at
        guard = both(guard, _within(position, (first, count)))
    target = substitute(statement.target, values)
    assert isinstance(target, Load)
    moved = replace(statement, axes=tuple(axes), target=target, value=substitute(statement.value, values))
    return moved, Simplifier(ranges.inside(axes))(guard)


def _restricted(statement: Assign, rows: list[_Span], columns: list[_Span], ranges: Ranges) -> Iterator[Assign]:
    for moved, guard in (_moved(statement, r, c, ranges) for r in rows for c in columns):
        if guard is not FALSE:
            yield replace(moved, value=select(guard, moved.value, moved.target))
