"""A Reduce as loops. Lanes run either along a reduced axis, or along one that is kept."""

from __future__ import annotations

import math
from collections.abc import Sequence

from akg.backends.cpu.loops import axes, traffic
from akg.backends.cpu.loops.addresses import step_along
from akg.backends.cpu.loops.ir import (
    Accumulate,
    Block,
    Finish,
    Folding,
    Loop,
    Strip,
    Term,
    counter,
    loop,
    nest,
    parts_of_stores,
    terms_of,
)
from akg.backends.cpu.loops.place import Place
from akg.backends.cpu.loops.unrolling import LIGHT, SIDE_BY_SIDE, even_height, jam_rows
from akg.backends.cpu.loops.windows import lower_window
from akg.dsl.ir.expression import COMBINE, Axis, Expression, Reduction
from akg.dsl.ir.index import ZERO, Symbol, least
from akg.dsl.ir.kernel import Reduce
from akg.dsl.ir.operations import rewrite_fold
from akg.dsl.ir.traversal import Substitution, loads
from akg.dsl.ir.words import dots_in, most_rows

_STRIP = 2048  # columns whose accumulators stay in the first-level cache while whole rows stream past
_FEW_ROWS = 8  # that a reduction across rows reads at once, with its accumulators in registers
_FOLDING_LANES = 12  # instructions, to fold the lanes of a vector together


def own_terms(terms: Sequence[Term]) -> list[Term]:
    """Those that need accumulators of their own. An `argmax` keeps the `max` of its values anyway."""
    return [term for term in dict.fromkeys(terms) if (f"arg{term.kind}", term.value, term.where) not in terms]


def lower_reduce(place: Place, operation: Reduce) -> Block:
    roots, targets = _roots(operation), [fold.target for fold in operation.folds]
    points = axes.points(place, operation.reduced)
    costs = {axis: axes.vector_cost(place, axis, roots) for axis in operation.axes + operation.reduced}
    costs |= {axis: costs[axis] + axes.vector_cost(place, axis, targets) / points for axis in operation.axes}
    costs |= {axis: costs[axis] + _FOLDING_LANES / points for axis in operation.reduced}
    cheapest = min(costs, key=costs.__getitem__)
    across = cheapest if math.isfinite(costs[cheapest]) else None
    kept = axes.by_locality([axis for axis in operation.axes if axis is not across], roots)
    reduced = sorted(axes.by_locality(operation.reduced, roots), key=lambda axis: axis is cheapest)
    ordered = Reduce(operation.axes, tuple(reduced), operation.folds, operation.stores)

    if across and across in operation.axes and (window := lower_window(place, ordered, kept, across)):
        return window
    if across and across in operation.reduced:
        kept.sort(key=lambda axis: _shares_strided_load(place, axis, across, roots))
    if kept and across and (height := _rows_side_by_side(place, ordered, kept[-1], across)) > 1:

        def several(inner: Place, rows: Sequence[Substitution]) -> Block:
            folds = tuple(rewrite_fold(operation.folds[0], row) for row in rows)
            return _in_registers(inner, Reduce(operation.axes, ordered.reduced, folds), across)

        return nest(kept[:-1], jam_rows(place.inside(*kept[:-1]), kept[-1], height, several))
    inner = place.inside(*kept)
    if across and across in operation.axes and _gains_by_strips(inner, ordered, across):
        return nest(kept, _in_strips(inner, ordered, across))
    return nest(kept, _in_registers(inner, ordered, across))


def lower_nested(place: Place, node: Reduction, across: Symbol | None, lanes: int) -> Folding:
    """A reduction inside an expression, with no Finish. If it varies from lane to lane, `across` is their axis."""
    terms, roots, last = (Term(node.kind, node.value, node.where),), [node.value, node.where], node.axes[-1]
    if across is None:
        is_regular = all(step_along(load, last) is not None for load in loads(*roots))
        if is_regular and math.isfinite(axes.vector_cost(place, last, roots)):
            lanes = _width(place, last, terms, roots)
            steps = nest(node.axes[:-1], (loop(last, (Accumulate(),), lanes),))
            return Folding(node.axes, terms, steps, last.symbol, lanes)
    return Folding(node.axes, terms, nest(node.axes, (Accumulate(),)), across, lanes)


def _roots(operation: Reduce) -> list[Expression]:
    return [part for fold in operation.folds for part in (fold.value, fold.where)] + parts_of_stores(operation.stores)


def _width(place: Place, axis: Axis, terms: Sequence[Term], roots: axes.Roots) -> int:
    """All the accumulators together take about half of the registers."""
    states = sum(1 if term.kind in COMBINE else 2 for term in own_terms(terms))
    return axes.vector_width(place, axis, roots, max(1, min(4, 8 // states)))


def _shares_strided_load(place: Place, rows: Axis, across: Axis, roots: axes.Roots) -> bool:
    """Whether rows that are read side by side would share a vector that takes shuffles or a gather to load."""
    shared = [load for load in loads(*roots) if rows.symbol not in load.symbols]
    return axes.length(place, rows) >= SIDE_BY_SIDE and any(step_along(load, across) not in (0, 1) for load in shared)


def _rows_side_by_side(place: Place, operation: Reduce, rows: Axis, across: Axis) -> int:
    """Several rows may be read at once, and so may the panels of a weight that one row meets."""
    roots, count = _roots(operation), axes.length(place, rows)
    if operation.stores or len(operation.folds) > 1:
        return 1
    is_light = across in operation.reduced and axes.weight(roots) <= LIGHT
    if count >= SIDE_BY_SIDE and is_light and traffic.gains_side_by_side(place, roots, rows):
        return SIDE_BY_SIDE
    if traffic.streams_panels(place, operation, rows, across):
        tallest = min(SIDE_BY_SIDE, most_rows(operation.folds[0].value, place.unit.rows))
        return even_height(count, tallest)
    return 1


def _in_registers(place: Place, operation: Reduce, across: Axis | None) -> Block:
    reduced, terms = operation.reduced, terms_of(operation.folds)
    step, finish = (Accumulate(operation.stores),), Finish(tuple(fold.target for fold in operation.folds))
    if across is None:
        return (Folding(reduced, terms, (*nest(reduced, step), finish)),)
    lanes = _width(place, across, terms, _roots(operation))
    if across in reduced:
        steps = nest(reduced[:-1], (loop(across, step, lanes),))
        return (Folding(reduced, terms, (*steps, finish), across.symbol, lanes),)
    return (loop(across, (Folding(reduced, terms, (*nest(reduced, step), finish), across.symbol, lanes),), lanes),)


def _gains_by_strips(place: Place, operation: Reduce, across: Axis) -> bool:
    """Whether many long rows are folded, so that one vector at a time would take a small part of each."""
    roots = _roots(operation)
    width = _width(place, across, terms_of(operation.folds), roots)
    steps = [step_along(load, operation.reduced[-1]) for load in loads(*roots) if across.symbol in load.symbols]
    return (
        axes.points(place, operation.reduced) > _FEW_ROWS
        and not any(dots_in(fold.value) for fold in operation.folds)
        and axes.length(place, across) > 2 * width
        and any(step is None or abs(step) > 2 * width for step in steps)
    )


def _in_strips(place: Place, operation: Reduce, across: Axis) -> Block:
    """Reads memory row by row, with an accumulator for each column of a strip."""
    terms, first = terms_of(operation.folds), counter("strip", across)
    lanes = _width(place, across, terms, _roots(operation))
    strip = Strip(first.index, least(first.index + _STRIP, across.extent), _STRIP)

    def columns(*body: Accumulate | Finish) -> Loop:
        return Loop(across, body, strip.start, strip.stop, lanes=lanes)

    rows = nest(operation.reduced, (columns(Accumulate(operation.stores)),))
    finish = columns(Finish(tuple(fold.target for fold in operation.folds)))
    folding = Folding(operation.reduced, terms, (*rows, finish), across.symbol, lanes, strip)
    return (Loop(first, (folding,), ZERO, across.extent, _STRIP),)
