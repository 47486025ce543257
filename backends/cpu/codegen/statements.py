"""Emits the loop IR. Every choice has been made by now, so each statement has one translation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from akg.backends.cpu import arithmetic
from akg.backends.cpu.builder import LlvmValue, Variable
from akg.backends.cpu.codegen import access
from akg.backends.cpu.codegen.access import Lanes
from akg.backends.cpu.codegen.foldings import FoldingState
from akg.backends.cpu.codegen.scope import LoopScope
from akg.backends.cpu.loops import ir
from akg.backends.cpu.loops.addresses import LINE
from akg.backends.cpu.loops.pipeline import optimise
from akg.backends.cpu.loops.reductions import lower_nested
from akg.dsl.ir.expression import COMBINE, FALSE, Axis, Expression, Reduction, identity, select
from akg.dsl.ir.index import Index, index
from akg.dsl.ir.kernel import Store
from akg.dsl.ir.types import Type


@dataclass(frozen=True)
class _Declared:
    """What the statements around a block have declared for it."""

    folding: FoldingState | None = None
    cursor: tuple[Variable, LlvmValue] | None = None  # of a PrefetchStream, with its advance


def emit_loops(scope: LoopScope, block: ir.Block) -> None:
    _emit(scope, block, _Declared())


def _emit(scope: LoopScope, block: ir.Block, declared: _Declared) -> None:
    function, state = scope.function, declared.folding
    for statement in block:
        match statement:
            case ir.Loop(axis, body, start, stop, step):
                with function.loop(scope.index(start), scope.index(stop), step) as value:
                    _emit(scope.at(axis, value), body, declared)
            case ir.Point(axis, position, body, lanes, active):
                count = None if active is None else active.known or scope.index(active)
                _emit(scope.at(axis, scope.index(position), Lanes(lanes, count)), body, declared)
            case ir.When(condition, body):
                with function.when(scope.values([condition])[0]):
                    inner = scope.child()
                    inner.known[condition] = function.constant(True, Type.BOOL)
                    _emit(inner, body, declared)
            case ir.Hoist(values, body, addresses):
                inner = scope.with_row_starts(addresses)
                for node in values:
                    inner.index(node) if isinstance(node, Index) else inner.value(node)
                _emit(inner, body, declared)
            case ir.Misalignment(symbol, element, lanes, body):
                address = scope.address(element).convert("ptrtoint", Type.I64)
                lead = (address >> element.type.bytes.bit_length() - 1) & lanes - 1
                _emit(scope.at(Axis(symbol, index(lanes)), lead), body, declared)
            case ir.Stores(stores, streaming):
                _store(scope, stores, streaming)
            case ir.TransposedBlock():
                _store_transposed(scope, statement)
            case ir.InterleavedStores(targets, rows):
                vectors = [[each.splat(scope.lanes.width) for each in scope.values(row)] for row in rows]
                for target, row in zip(targets, vectors, strict=True):
                    scope.address(target).store(access.interleave(row))
            case ir.Folding():
                _emit(scope.child(), statement.body, replace(declared, folding=FoldingState(scope, statement)))
            case ir.Accumulate(stores) if state:
                scope.values(store.value for store in stores)
                state.accumulate(scope)
                _store(scope, stores)
            case ir.Flush() if state:
                state.flush()
            case ir.Finish() if state:
                _finish(scope, statement, state)
            case ir.PrefetchStream(first, advance, body):
                _emit(scope, body, replace(declared, cursor=(Variable(scope.address(first)), scope.index(advance))))
            case ir.PrefetchNext() if declared.cursor:
                cursor, step_bytes = declared.cursor
                access.prefetch(address := cursor.get())
                cursor.set(address.offset(step_bytes))
            case ir.Prefetch(element, level, ahead):
                for offset in range(0, scope.lanes.width * element.type.bytes, LINE):
                    access.prefetch(scope.address(element).offset(ahead + offset), level)
            case ir.Poll(work) if meter := scope.frame.meter:
                meter.spend(scope.index(work))
                meter.poll_if_due()


def _store(scope: LoopScope, stores: Sequence[Store], streaming: bool = False) -> None:
    values = scope.values(store.value for store in stores)
    scope.store_all(zip((store.target for store in stores), values, strict=True), streaming)


def _store_transposed(scope: LoopScope, block: ir.TransposedBlock) -> None:
    function, top, left = scope.function, scope.index(block.top), scope.index(block.left)

    def column(load: Expression, n: int) -> LlvmValue:
        return scope.at(block.across, left + n).at(block.down, top, Lanes(block.height)).values([load])[0]

    def store_row(n: LlvmValue | int, loaded: Iterable[LlvmValue]) -> None:
        row = scope.at(block.down, top + n).at(block.across, left, Lanes(block.width))
        row.known.update(zip(block.columns, loaded, strict=True))
        _store(row, block.stores)

    matrices = [access.transpose([column(load, n) for n in range(block.width)]) for load in block.columns]
    if block.is_unrolled:
        for n in range(block.height):
            store_row(n, [rows[n] for rows in matrices])
        return
    slots = [function.allocate(f"[{block.height} x {rows[0].llvm}]") for rows in matrices]
    for slot, rows in zip(slots, matrices, strict=True):
        for n, row in enumerate(rows):
            slot.offset(n * block.width, row.type).store(row)
    with function.loop(0, block.height) as number:
        places = zip(slots, (rows[0].type for rows in matrices), strict=True)
        store_row(number, [slot.offset(number * block.width, type).load(type, block.width) for slot, type in places])


def _finish(scope: LoopScope, finish: ir.Finish, state: FoldingState) -> None:
    results, targets = state.results(scope), finish.targets
    if finish.resumes is not FALSE:
        kind = state.folding.terms[0].kind
        before = scope.values(select(finish.resumes, target, identity(kind, target.type)) for target in targets)
        results = [arithmetic.apply(COMBINE[kind], *pair) for pair in zip(before, results, strict=True)]
    if finish.body:
        scope.known.update(zip(targets, results, strict=True))
        emit_loops(scope, finish.body)
    else:
        scope.store_all(zip(targets, results, strict=True))


def emit_nested(scope: LoopScope, node: Reduction) -> LlvmValue:
    """A reduction inside an expression. Its loops are made only now, since they depend on the lanes around it."""
    if scope.varies(node):
        return _fold(scope, node)
    result = scope.variable(node.type, 1)
    active = scope.lanes.active(scope.function) if scope.lanes.mask else None
    with scope.function.when(scope.function.any(active or scope.function.constant(True, Type.BOOL))):
        result.set(_fold(scope.scalar(), node))
    return result.get()


def _fold(scope: LoopScope, node: Reduction) -> LlvmValue:
    planned = lower_nested(scope.place, node, scope.across, scope.lanes.width)
    [folding] = optimise((planned,), scope.place, may_be_long=scope.frame.meter is not None)
    assert isinstance(folding, ir.Folding)
    state = FoldingState(scope, folding)
    _emit(scope.child(), folding.body, _Declared(state))
    return state.results(scope)[0]
