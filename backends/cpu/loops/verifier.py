"""What legal loop IR is, once the passes are done. A breach is our own bug."""

from __future__ import annotations

from collections.abc import Iterable

from akg.backends.cpu.loops import ir
from akg.backends.cpu.loops.place import Place
from akg.dsl.ir.expression import Expression
from akg.dsl.ir.index import Index, Symbol
from akg.dsl.ir.verifier import require_legal


def verify_loops(block: ir.Block, place: Place) -> ir.Block:
    _verify(block, place.bound, None, None)
    return block


def _verify(block: ir.Block, bound: frozenset[Symbol], vector: ir.Point | None, folding: ir.Folding | None) -> None:
    """`vector` and `folding` are those around the block."""
    uniform = bound - {vector.axis.symbol} if vector else bound  # what may steer: all lanes take one path
    for statement in block:
        match statement:
            case ir.Loop(axis, body, start, stop):
                require_legal(statement.lanes == 1, "every loop with lanes has been vectorised", axis.symbol)
                _require_bound([start, stop], uniform)
                _verify(body, bound | {axis.symbol}, vector, folding)
            case ir.Point(axis, position, body, lanes, active):
                require_legal(lanes == 1 or vector is None, "vectors do not nest", axis.symbol)
                _require_bound([position, active or position], uniform)
                _verify(body, bound | {axis.symbol}, statement if lanes > 1 else vector, folding)
            case ir.When(condition, body):
                _require_bound([condition], uniform)
                _verify(body, bound, vector, folding)
            case ir.Misalignment(symbol, element, _, body):
                _require_bound([element], uniform)
                _verify(body, bound | {symbol}, vector, folding)
            case ir.Hoist(values, body):
                _require_bound(values, bound)
                _verify(body, bound, vector, folding)
            case ir.PrefetchStream(start, advance, body):
                _require_bound([start, advance], uniform)
                _verify(body, bound, vector, folding)
            case ir.Folding(_, terms, body):
                require_legal(folding is None, "foldings do not nest", terms)
                _verify(body, bound, vector, statement)
            case ir.Accumulate():
                _require_bound(ir.computed_in((statement,), _terms_in(vector, folding)), bound)
            case ir.Finish(targets, resumes, body):
                require_legal(len(targets) == len(_terms_in(vector, folding)), "each term has a target", targets)
                _require_bound([*targets, resumes], bound)
                _verify(body, bound, vector, folding)
            case ir.Flush():
                require_legal(bool(folding and folding.has_totals), "a flush has totals to add to", folding)
            case ir.TransposedBlock(down, across, top, left):
                require_legal(vector is None, "vectors do not nest", across.symbol)
                _require_bound([top, left], bound)
                _require_bound(ir.computed_in((statement,)), bound | {down.symbol, across.symbol})
            case ir.Stores() | ir.InterleavedStores():
                _require_bound(ir.computed_in((statement,)), bound)


def _terms_in(vector: ir.Point | None, folding: ir.Folding | None) -> tuple[ir.Term, ...]:
    require_legal(folding is not None, "accumulators are declared before their use", vector)
    assert folding
    fits = vector is None or (vector.axis.symbol, vector.lanes) == (folding.across, folding.lanes)
    require_legal(fits, "accumulators have the lanes of their vector", folding.terms)
    return folding.terms


def _require_bound(parts: Iterable[Expression | Index], bound: frozenset[Symbol]) -> None:
    for part in parts:
        require_legal(part.symbols <= bound, "every symbol is bound, and no lane steers a loop", part)
