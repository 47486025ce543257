"""A Reduce as SIMD loops. Lanes run either along a reduced axis, or along one that is kept."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from akg.backends.cpu.builder import LlvmValue
from akg.backends.cpu.codegen import dots, loops, polling, traffic
from akg.backends.cpu.codegen.accumulators import Accumulator, PositionAccumulator, SharedBest
from akg.backends.cpu.codegen.addresses import unchecked
from akg.backends.cpu.codegen.maps import emit_stores
from akg.backends.cpu.codegen.scope import LoopScope
from akg.backends.layout import is_multiple, power_of_two
from akg.dsl.ir.expression import COMBINE, TRUE, Axis, Expression, Kind, Reduction
from akg.dsl.ir.index import greatest, index, least
from akg.dsl.ir.kernel import Fold, Reduce, Store
from akg.dsl.ir.operations import rewrite_fold
from akg.dsl.ir.traversal import Substitution, loads
from akg.dsl.ir.types import Type
from akg.dsl.ir.words import dots_in

_BLOCK = 64  # additions in one lane before its sum is carried into a wider total
_STRIP = 2048  # columns whose accumulators stay in the first-level cache while whole rows stream past
_FEW_ROWS = 8  # that a reduction across rows reads at once, with its accumulators in registers
_SIDE_BY_SIDE = 4  # rows of a light reduction
_LIGHT = 4  # instructions for each vector
_UNROLLED = 9  # points of a contraction's innermost reduced axes
_SHORTEST_BODY = 20  # multiply-adds in one pass of a contraction's innermost loop
_COUNTED = 64  # points; a shorter reduction is counted as part of the loop around it
_STEPS_PER_POLL = 1 << 12  # along an axis that no tensor's size bounds

_Term = tuple[Kind, Expression, Expression]  # a fold's kind, value and filter


@dataclass(frozen=True)
class Folding:
    """Folds over the same axes, and the stores made on the way."""

    reduced: tuple[Axis, ...]
    folds: tuple[_Term, ...]
    stores: tuple[Store, ...] = ()
    block: int = _BLOCK
    unroll: bool = False
    at_each_step: loops.Body | None = None  # emits further code for each point of the reduced axes

    @classmethod
    def of(
        cls, reduced: Sequence[Axis], folds: Sequence[Fold], stores: Sequence[Store] = (), **options: int
    ) -> Folding:
        return cls(tuple(reduced), tuple((f.kind, f.value, f.where) for f in folds), tuple(stores), **options)  # type: ignore[arg-type]

    @property
    def own(self) -> list[_Term]:
        """The folds that need accumulators of their own."""
        return [term for term in dict.fromkeys(self.folds) if (f"arg{term[0]}", *term[1:]) not in self.folds]

    @property
    def sums_dots(self) -> bool:
        return all(kind == "sum" and where is TRUE and dots_in(value) for kind, value, where in self.folds)

    @property
    def roots(self) -> list[Expression]:
        stored = [part for store in self.stores for part in (store.target, store.value)]
        return [part for _, value, where in self.folds for part in (value, where)] + stored


class _Run:
    """One pass of some folds over their axes, in blocks short enough to keep a float sum accurate."""

    def __init__(self, scope: LoopScope, folding: Folding, lanes: int, size: int, along: bool) -> None:
        """With `along`, the lanes run along the last reduced axis. `size` is the number of accumulators for a fold."""
        self.scope, self.folding, self.along = scope, folding, along
        self.visit_rows: Callable[[Sequence[LoopScope]], None] | None = None  # takes several points of the last axis
        self.steps = [1] * (len(folding.reduced) - 1) + [lanes if along else 1]
        self.blocked, self.chunk = self._blocking()
        made: dict[_Term, Accumulator] = {}
        for kind, value, where in folding.own:
            if kind in COMBINE:
                carry = None if self.blocked is None else value.type if folding.unroll else Type.F64
                made[kind, value, where] = Accumulator(scope, kind, value, where, lanes, size, carry)
            else:
                counter = Type.I32 if scope.ranges.highest(folding.reduced[0].extent) < 1 << 30 else Type.I64
                made[kind, value, where] = PositionAccumulator(scope, kind, value, where, lanes, size, counter)
                plain: Kind = "max" if kind == "argmax" else "min"
                made[plain, value, where] = SharedBest(plain, made[kind, value, where])
        self.accumulators = list(made.values())
        self.results = [made[term] for term in folding.folds]

    def _blocking(self) -> tuple[int | None, int]:
        """The axis that is cut into blocks, if one is, and its points in a block."""
        inside = 1
        if any(kind == "sum" and value.type.is_float for kind, value, _ in self.folding.folds):
            for n in reversed(range(len(self.steps))):
                trips = (
                    self.scope.ranges.inside(self.folding.reduced[:n]).highest(self.folding.reduced[n].extent)
                    / self.steps[n]
                )
                if inside * trips > 2 * self.folding.block:
                    return n, max(1, self.folding.block // inside) * self.steps[n]
                inside *= max(1, math.ceil(max(trips, 0)))
        return None, 0

    def visit(self, scope: LoopScope, offset: LlvmValue | None = None) -> None:
        position = scope.symbols[self.folding.reduced[-1].symbol]
        tail = scope.lanes.active(scope.function) if self.along else None
        scope.values(store.value for store in self.folding.stores)
        if self.folding.sums_dots and not self.along and offset is None:
            dots.add_dot_products(scope, self.accumulators)
        else:
            for accumulator in self.accumulators:
                accumulator.add(scope, position, tail, offset)
        emit_stores(scope, self.folding.stores)
        if self.folding.at_each_step:
            self.folding.at_each_step(scope)

    def loop(self, scope: LoopScope, visit: loops.Body, flush: Callable[[], None], depth: int = 0) -> None:
        function = scope.function
        [where, *others] = dict.fromkeys(where for _, _, where in self.folding.folds)
        if where is not TRUE and not others and self._is_decided(scope, where, depth):
            with function.when(scope.values([where])[0]):
                inside = scope.child()
                inside.known[where] = function.constant(True, Type.BOOL)
                self._loop(inside, visit, flush, depth)
        else:
            self._loop(scope, visit, flush, depth)

    def _is_decided(self, scope: LoopScope, where: Expression, depth: int) -> bool:
        """Whether a filter on indices has just become the same for all the points of the loops that are left."""
        if not 0 < depth < len(self.folding.reduced) or loads(where) or self.folding.stores:
            return False
        latest, *inner = (axis.symbol for axis in self.folding.reduced[depth - 1 :])
        is_known = where.symbols.isdisjoint(inner) and where.symbols <= scope.symbols.keys()
        return latest in where.symbols and is_known and not scope.varies(where)

    def _loop(self, scope: LoopScope, visit: loops.Body, flush: Callable[[], None], depth: int) -> None:
        axes, function = self.folding.reduced, scope.function
        if depth == len(axes):
            visit(scope)
            return
        axis = axes[depth]

        def inner(point: LoopScope) -> None:
            self.loop(point, visit, flush, depth + 1)

        def run(span: tuple[LlvmValue, LlvmValue] | None) -> None:
            points = math.prod(other.extent.known or _UNROLLED + 1 for other in axes[depth:])
            if self.steps[depth] > 1:
                loops.strip_mine(scope, axis, self.steps[depth], inner, span, narrow=False)
            elif self.visit_rows and depth == len(axes) - 1:
                loops.in_groups(scope, axis, _SIDE_BY_SIDE, self.visit_rows, span)
            elif self.folding.unroll and points <= _UNROLLED and not span and not self.folding.sums_dots:
                for n in range(axis.extent.constant):
                    inner(scope.at(axis, function.constant(n, Type.I64)))
            else:
                is_innermost = self.folding.unroll and depth == len(axes) - 1
                loops.unrolled(scope, axis, self._copies() if is_innermost else 1, inner, span)

        if not self.folding.unroll:  # a register tile has no register to spare
            scope.hoist(self.folding.roots)
        meter, weight = scope.frame.meter, 1 + loops.weight(self.folding.roots)
        endless = meter is not None and self._is_endless(scope, axis)
        if meter and not endless and not self.folding.unroll:
            if polling.most_points(axes[depth:], scope.ranges) >= _COUNTED:
                meter.spend(function.intrinsic("smax", scope.index(axis.extent), 1) * weight)
                meter.poll_if_due()
        if depth != self.blocked and not endless:
            run(None)
            return
        extent = scope.index(axis.extent)
        chunk = self.chunk if depth == self.blocked else _STEPS_PER_POLL * self.steps[depth]
        with function.loop(0, extent, chunk) as start:
            stop = function.intrinsic("smin", start + chunk, extent)
            run((start, stop))
            if depth == self.blocked:
                flush()
            if meter and endless:
                meter.spend((stop - start) * weight)
                meter.poll_if_due()

    def _copies(self) -> int:
        """Of the innermost step. A large register tile is long enough by itself to hide the loop's own instructions."""
        if dots.is_unrolled(self.accumulators[0].value):
            return 1
        bytes_per_step = sum(each.lanes * each.value.type.bytes for each in self.accumulators)
        vectors = max(len(self.accumulators), bytes_per_step // self.scope.frame.target.vector_bytes)
        return min(4, power_of_two(_SHORTEST_BODY / vectors))

    def _is_endless(self, scope: LoopScope, axis: Axis) -> bool:
        """Whether the axis may be long, and does not step through a tensor, which would end it within one pass."""
        for load in loads(*self.folding.roots):
            moving = [atom for atom in unchecked(load.subscripts[0]).atoms if axis.symbol in index(atom).symbols]
            if moving == [axis.symbol]:
                return False
        return scope.ranges.highest(axis.extent) > _STEPS_PER_POLL

    def any_point(self) -> LlvmValue:
        return self.scope.index(self.folding.reduced[0].extent) > 0


def fold_in_registers(scope: LoopScope, folding: Folding, width: int | None = None) -> list[LlvmValue]:
    """In registers: in each of the scope's lanes apart, or with `width` lanes along the last reduced axis."""
    along = bool(width and width > 1)
    lanes = width if width and along else scope.lanes.width
    run = _Run(scope, folding, lanes, lanes, along)
    for accumulator in run.accumulators:
        accumulator.reset()

    def flush() -> None:
        for accumulator in run.accumulators:
            accumulator.flush()

    run.loop(scope.child(), run.visit, flush)
    return [accumulator.result(run.any_point(), across_lanes=along) for accumulator in run.results]


def _width_along(scope: LoopScope, axis: Axis, folding: Folding) -> int:
    """All the accumulators together take about half of the registers."""
    states = sum(1 if kind in COMBINE else 2 for kind, _, _ in folding.own)
    return loops.vector_width(scope, axis, folding.roots, max(1, min(4, 8 // states)))


def emit_nested(scope: LoopScope, node: Reduction) -> LlvmValue:
    """A reduction inside an expression."""
    folding = Folding(node.axes, ((node.kind, node.value, node.where),))
    if scope.varies(node):
        return fold_in_registers(scope, folding)[0]
    result = scope.variable(node.type, 1)
    active = scope.lanes.active(scope.function) if scope.lanes.mask else None
    with scope.function.when(scope.function.any(active or scope.function.constant(True, Type.BOOL))):
        scalar, last = scope.scalar(), node.axes[-1]
        regular = all(loops.step_along(load, last) is not None for load in loads(*folding.roots))
        along = regular and math.isfinite(loops.vector_cost(scalar, last, folding.roots))
        result.set(fold_in_registers(scalar, folding, _width_along(scalar, last, folding) if along else None)[0])
    return result.get()


def emit_reduce(scope: LoopScope, operation: Reduce) -> None:
    folding = Folding.of(operation.reduced, operation.folds, operation.stores)
    roots, targets = folding.roots, [fold.target for fold in operation.folds]
    points = math.prod(loops.length(axis, scope.ranges) for axis in operation.reduced)
    costs = {axis: loops.vector_cost(scope, axis, roots) for axis in operation.axes + operation.reduced}
    costs |= {axis: costs[axis] + loops.vector_cost(scope, axis, targets) / points for axis in operation.axes}
    costs |= {axis: costs[axis] + 12 / points for axis in operation.reduced}  # for folding the lanes at the end
    across = min(costs, key=costs.__getitem__)
    vectorised = math.isfinite(costs[across])
    kept = loops.by_locality([axis for axis in operation.axes if axis is not across or not vectorised], roots)
    reduced = sorted(loops.by_locality(operation.reduced, roots), key=lambda axis: axis is across)
    folding = Folding.of(reduced, operation.folds, operation.stores)

    def finish(inner: LoopScope, width: int | None = None) -> None:
        inner.store_all(zip(targets, fold_in_registers(inner, folding, width), strict=True))

    def each(inner: LoopScope) -> None:
        if across in reduced or not vectorised:
            finish(inner, _width_along(inner, across, folding) if vectorised else None)
            return
        width = _width_along(inner, across, folding)
        steps = [loops.step_along(load, reduced[-1]) for load in loads(*roots) if across.symbol in load.symbols]
        if (
            points > _FEW_ROWS
            and not folding.sums_dots
            and loops.length(across, scope.ranges) > 2 * width
            and any(s is None or abs(s) > 2 * width for s in steps)
        ):
            _emit_strips(inner, across, width, folding, operation)
        else:
            loops.strip_mine(inner, across, width, finish)

    def several_rows(inner: LoopScope, folds: Sequence[Fold]) -> None:
        together = Folding.of(reduced, folds)
        results = fold_in_registers(inner, together, _width_along(inner, across, together))
        inner.store_all(zip((fold.target for fold in folds), results, strict=True))

    def several_panels(inner: LoopScope, folds: Sequence[Fold]) -> None:
        together = Folding.of(reduced, folds)

        def finish_all(lanes: LoopScope) -> None:
            lanes.store_all(zip((fold.target for fold in folds), fold_in_registers(lanes, together), strict=True))

        loops.strip_mine(inner, across, _width_along(inner, across, together), finish_all)

    def side_by_side(height: int, emit: Callable[[LoopScope, Sequence[Fold]], None]) -> None:
        def block(inner: LoopScope, rows: Sequence[Substitution]) -> None:
            emit(inner, [rewrite_fold(operation.folds[0], row) for row in rows])

        loops.nest(scope, kept[:-1], roots, lambda inner: jam(inner, kept[-1], height, block))

    # Several rows may be read side by side, and so may the panels of a weight that one row meets.
    count = (
        loops.length(kept[-1], scope.ranges)
        if kept and vectorised and not operation.stores and len(targets) == 1
        else 0
    )
    is_light = across in reduced and loops.weight(roots) <= _LIGHT
    if count >= _SIDE_BY_SIDE and is_light and traffic.gains_side_by_side(scope, roots, kept[-1]):
        side_by_side(_SIDE_BY_SIDE, several_rows)
    elif (
        count > 1 and (unit := scope.frame.target.matrix) and traffic.streams_panels(scope, operation, kept[-1], across)
    ):
        tallest = min(_SIDE_BY_SIDE, dots.most_rows(operation.folds[0].value, unit))
        side_by_side(-(-count // -(-count // tallest)), several_panels)
    else:
        loops.nest(scope, kept, roots, each)


def jam(
    scope: LoopScope,
    rows: Axis,
    height: int,
    emit: Callable[[LoopScope, Sequence[Substitution]], None],
    tail_height: int | None = None,
) -> None:
    """Loops over blocks of rows, and gives `emit` the substitution for each row of a block.

    Where the extent is dynamic, rows past the end repeat the last one, so that one piece of code serves every block.
    With `tail_height`, only the rows after the whole blocks are treated so, in blocks of that height.
    """
    extent, function = rows.extent, scope.function

    def block(top: LlvmValue, count: int, may_overrun: bool) -> None:
        clamped = may_overrun and not is_multiple(extent, count)
        places = [least(rows.index + n, extent - 1) if clamped and n else rows.index + n for n in range(count)]
        inner = scope.at(rows, top)
        for place in places:
            inner.index(place)
        emit(inner, [Substitution({rows.symbol: place}) for place in places])

    has_tail = not extent.terms or (tail_height and not is_multiple(extent, height))
    whole = scope.index(greatest(extent, 0) // height * height if has_tail else extent)
    with function.loop(0, whole, height) as top:
        block(top, height, not has_tail)
    if extent.terms and has_tail and tail_height:
        with function.loop(whole, scope.index(extent), tail_height) as top:
            block(top, tail_height, True)
    elif not extent.terms and (left := extent.constant % height):
        block(whole, left, False)


def _emit_strips(scope: LoopScope, across: Axis, width: int, folding: Folding, operation: Reduce) -> None:
    """Reads memory row by row, with an accumulator for each column of a strip."""
    function, extent = scope.function, scope.index(across.extent)
    run = _Run(scope, folding, width, _STRIP, along=False)
    with function.loop(0, extent, _STRIP) as start:
        span = start, function.intrinsic("smin", start + _STRIP, extent)

        def for_each_vector(action: Callable[[Accumulator, LlvmValue], None]) -> None:
            with function.loop(0, span[1] - start, width) as offset:
                for accumulator in run.accumulators:
                    action(accumulator, offset)

        def visit_rows(rows: Sequence[LoopScope]) -> None:
            def vector(lanes: LoopScope) -> None:
                column = lanes.symbols[across.symbol]
                for row in rows:
                    run.visit(row.at(across, column, lanes.lanes), column - start)

            for row in rows:
                row.hoist(folding.roots)
            loops.strip_mine(scope, across, width, vector, span)

        def finish(lanes: LoopScope) -> None:
            results = [each.result(any_point, lanes.symbols[across.symbol] - start) for each in run.results]
            lanes.store_all(zip((fold.target for fold in operation.folds), results, strict=True))

        any_point = run.scope.child().index(folding.reduced[0].extent) > 0
        for_each_vector(lambda accumulator, offset: accumulator.reset(offset))
        if loops.weight(folding.roots) <= _LIGHT and traffic.has_distant_rows(folding.roots, folding.reduced[-1]):
            run.visit_rows = visit_rows
        run.loop(scope.child(), lambda row: visit_rows([row]), lambda: for_each_vector(Accumulator.flush))
        loops.strip_mine(scope, across, width, finish, span)
