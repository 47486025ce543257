"""A Map as SIMD loops."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise, permutations

from akg.backends.cpu.builder import LlvmValue
from akg.backends.cpu.codegen import loops, traffic
from akg.backends.cpu.codegen.access import LARGEST_SHUFFLED_STRIDE, Lanes, interleave, transpose
from akg.backends.cpu.codegen.addresses import word_start
from akg.backends.cpu.codegen.scope import LoopScope, certainly_evaluated
from akg.backends.layout import is_multiple
from akg.dsl.ir.expression import Apply, Axis, Constant, Expression, Load, Select, index_of
from akg.dsl.ir.index import Greatest, Index, Least, Quotient, greatest, index
from akg.dsl.ir.kernel import Map, Store, expressions_of
from akg.dsl.ir.operations import rewrite_operation
from akg.dsl.ir.ranges import Ranges, Simplifier, is_index_test, is_pure
from akg.dsl.ir.traversal import Substitution, loads, walk
from akg.dsl.ir.types import Type

_HEAVY = 30  # instructions in a body, beside which a gather costs little
_MOST_SPLITS = 8
_MOST_INTERLEAVED = 8  # vectors
_LONGEST_INTERLEAVED = 200  # instructions, for all of them


def emit_stores(scope: LoopScope, stores: Sequence[Store], streaming: bool = False) -> None:
    traffic.emit_fetches(scope)
    values = scope.values(store.value for store in stores)
    scope.store_all(zip((store.target for store in stores), values, strict=True), streaming)


def emit_map(scope: LoopScope, operation: Map, transposing: bool = True) -> None:
    roots = expressions_of(Map((), operation.stores))
    targets = [store.target for store in operation.stores]
    # A scattered store is worse than a gathered load, so the targets count once more.
    costs = {
        axis: loops.vector_cost(scope, axis, roots) + loops.vector_cost(scope, axis, targets) for axis in operation.axes
    }
    across = min(reversed(costs), key=costs.__getitem__, default=None)
    if across and (pixels := _interleaved_plane(scope, operation, costs[across])):
        others = loops.by_locality([axis for axis in operation.axes if axis not in pixels.axes], roots)
        loops.nest(scope, others, roots, partial(_emit_interleaving, plane=pixels))
        return
    if across is None or math.isinf(costs[across]):
        loops.nest(scope, operation.axes, roots, lambda point: emit_stores(point, operation.stores))
        return
    outer = loops.by_locality([axis for axis in operation.axes if axis is not across], roots)
    down = next((axis for axis in reversed(outer) if _loads_to_transpose(scope, operation, axis, across)), None)
    if down and transposing:
        plane = Map((down, across), operation.stores)
        loops.nest(
            scope, [axis for axis in outer if axis is not down], roots, lambda inner: _emit_transposing(inner, plane)
        )
        return

    def rows(inner: LoopScope) -> None:
        for row in _split_index_set(Map((across,), operation.stores), inner.ranges):
            _emit_row(inner.child(), row)

    loops.nest(scope, outer, roots, rows)


def _emit_row(scope: LoopScope, row: Map) -> None:
    [axis], roots = row.axes, expressions_of(row)
    width = loops.vector_width(scope, axis, roots)
    scope.hoist(roots)
    if not _may_overlap(scope, row, width):
        streaming = traffic.writes_whole_lines(scope, row)
        loops.strip_mine(scope, axis, width, lambda lanes: emit_stores(lanes, row.stores, streaming))
        return
    # The first and last vectors overlap their neighbours, so that all the others store to aligned addresses.
    function, extent, target = scope.function, scope.index(axis.extent), row.stores[0].target
    with function.when(extent >= width):
        first = scope.at(axis, extent.like(0)).address(target).convert("ptrtoint", Type.I64)
        lead = (first >> target.type.bytes.bit_length() - 1) & loops.machine_lanes(scope, roots) - 1
        with function.loop(-lead, extent, width) as position:
            start = function.intrinsic("smax", function.intrinsic("smin", position, extent - width), 0)
            emit_stores(scope.at(axis, start, Lanes(width)), row.stores)
    if scope.ranges.lowest(axis.extent) < width:
        with function.when((extent < width) & (extent > 0)):
            emit_stores(scope.at(axis, extent.like(0), Lanes(width, extent)), row.stores)


def _may_overlap(scope: LoopScope, row: Map, width: int) -> bool:
    """Whether the row is long, light, ragged and repeatable."""
    [axis], roots, target = row.axes, expressions_of(row), row.stores[0].target
    lanes, start = loops.machine_lanes(scope, roots), target.subscripts[0] - axis.index
    return (
        loops.length(axis, scope.ranges) >= 8 * width
        and loops.weight(roots) <= _HEAVY
        and not (is_multiple(start, lanes) and is_multiple(axis.extent, lanes))
        and axis.symbol not in start.symbols
        and _is_repeatable(row)
        and not _is_panelled(row)
    )


def _is_repeatable(operation: Map) -> bool:
    """Whether computing some points twice changes nothing."""
    read = {load.tensor for load in loads(*(store.value for store in operation.stores))}
    return all(is_pure(store.target.subscripts[0]) and store.target.tensor not in read for store in operation.stores)


def _is_panelled(row: Map) -> bool:
    """Whether its vectors must start at multiples of their width, to stay within one panel."""
    return bool(_quotients_along(row))


def _quotients_along(row: Map) -> list[Quotient]:
    nodes = walk(*expressions_of(row))
    return [node for node in nodes if isinstance(node, Quotient) and row.axes[0].symbol in node.left.symbols]


def _split_index_set(row: Map, ranges: Ranges, allowance: int = _MOST_SPLITS) -> Iterator[Map]:
    """Index-set splitting: splits a row where a condition on its position changes, so that the condition vanishes."""
    [axis], shortest = row.axes, ranges.lowest(row.axes[0].extent)
    edges = set()
    for margin in _margins(row):
        if (slope := margin.slope(axis.symbol)) and (start := (margin - axis.index * slope).known) is not None:
            edges.add(-(start // slope) if slope > 0 else start // -slope + 1)
    inside = sorted(edge for edge in edges if 0 < edge <= shortest and edge != axis.extent.known)
    if not inside or len(inside) >= allowance or not all(_wraps(row, node) for node in _quotients_along(row)):
        yield row
        return
    for begin, end in pairwise([*map(index, [0, *inside]), axis.extent]):
        # Once an inner choice is decided, an outer one may have an edge too.
        yield from _split_index_set(_part(row, axis, begin, end, ranges), ranges, allowance // (len(inside) + 1))


def _margins(row: Map) -> Iterator[Index]:
    """For each choice that rests on indices alone, one whose sign decides it."""
    for node in walk(*expressions_of(Map((), row.stores))):
        match node:
            case Apply("lt" | "le" as test, [left, right]) if is_index_test(node):
                yield index_of(right) - index_of(left) - (test == "lt")
            case Least(left, right) | Greatest(left, right) if is_pure(left - right):
                yield left - right
            case Quotient(left, right):
                yield from (left - right * quotient for quotient in _wraps(row, node))


def _wraps(row: Map, node: Quotient) -> range:
    """If it comes from a position that is shifted around a circle, the few values that it takes after its first."""
    ranges, period = Ranges(row.axes), node.right.known
    if not (period and node.left.constant % period and node.left.symbols == {row.axes[0].symbol} and node.left.is_pure):
        return range(0)
    least, most = ranges.lowest(node.left), ranges.highest(node.left)
    return range(int(least) // period + 1, int(most) // period + 1) if most - least <= 2 * period else range(0)


def _part(operation: Map, axis: Axis, start: Index, stop: Index, ranges: Ranges) -> Map:
    axes = tuple(Axis(axis.symbol, stop - start) if other is axis else other for other in operation.axes)
    shifted = rewrite_operation(Map(axes, operation.stores), Substitution({axis.symbol: axis.index + start}))
    simpler = rewrite_operation(shifted, Simplifier(ranges.inside(axes)))
    assert isinstance(simpler, Map)
    return simpler


def _interleaved_plane(scope: LoopScope, operation: Map, plain_cost: float) -> Map | None:
    """A long axis and a short one, such as pixels and their colours, if the results hold them end to end and it pays
    to compute along the long one."""
    targets, values = [store.target for store in operation.stores], [store.value for store in operation.stores]
    lanes = loops.machine_lanes(scope, values)
    for long, short in permutations(operation.axes, 2):
        count = short.extent.known or 0
        if (
            1 < count <= min(_MOST_INTERLEAVED, lanes // 2)
            and all((loops.step_along(t, long), loops.step_along(t, short)) == (count, 1) for t in targets)
            and all(is_pure(target.subscripts[0]) and target.type is not Type.BOOL for target in targets)
            and loops.weight(values) * count <= _LONGEST_INTERLEAVED
            and loops.vector_width(scope, long, values, 1) == lanes
            and loops.vector_cost(scope, long, values) + (count + 2) / lanes < plain_cost
        ):
            return Map((long, short), operation.stores)
    return None


def _emit_interleaving(scope: LoopScope, plane: Map) -> None:
    """One vector along the long axis for each point of the short one, shuffled into the order of memory."""
    (long, short), function = plane.axes, scope.function
    values, count = [store.value for store in plane.stores], short.extent.constant
    width, places = loops.machine_lanes(scope, values), [Substitution({short.symbol: index(n)}) for n in range(count)]
    whole = Simplifier(scope.ranges)(greatest(long.extent, 0)) // width * width
    simplify = Simplifier(scope.ranges.inside([long]))
    with function.loop(0, scope.index(whole), width) as position:
        lanes = scope.at(long, position, Lanes(width))
        rows = [lanes.values(simplify(place(value)) for place in places) for value in values]
        for store, vectors in zip(plane.stores, rows, strict=True):
            target = places[0](store.target)
            assert isinstance(target, Load)
            lanes.address(target).store(interleave([vector.splat(width) for vector in vectors]))
    if not is_multiple(long.extent, width):
        rest = _part(plane, long, whole, long.extent, scope.ranges)
        loops.nest(scope.child(), rest.axes, [], lambda point: emit_stores(point, rest.stores))


def _loads_to_transpose(scope: LoopScope, operation: Map, down: Axis, across: Axis) -> list[Expression]:
    """The loads, padded or not, that run along `down` and far apart along `across`, if transposing them pays off."""
    values = [store.value for store in operation.stores]
    side = loops.machine_lanes(scope, values)
    if loops.weight(values) > _HEAVY or min(loops.length(axis, scope.ranges) for axis in (down, across)) < side:
        return []
    if loops.vector_width(scope, across, expressions_of(operation), 1) < side:
        return []
    inside = scope.ranges.inside(operation.axes)
    bound = {axis.symbol for axis in inside.axes} | scope.symbols.keys()
    certain = frozenset[object]().union(*map(certainly_evaluated, values))

    def is_column(load: Load, step: int = 1) -> bool:
        [offset] = load.subscripts
        is_far = (
            across.symbol in load.symbols and abs(loops.step_along(load, across) or math.inf) > LARGEST_SHUFFLED_STRIDE
        )
        in_panels = any(isinstance(atom, Quotient) and down.symbol in atom.left.symbols for atom in offset.atoms)
        return (
            loops.step_along(load, down) == step
            and is_far
            and load.type is not Type.BOOL
            and is_pure(offset)
            and not in_panels
        )

    found: list[Expression] = []
    for node in walk(*values):
        match node:
            case Load() if is_column(node) and (node in certain or (node.symbols <= bound and inside.is_safe(node))):
                found.append(node)
            case Apply(_, fields) if node in certain and (first := word_start(node)) and is_column(first, len(fields)):
                found.append(node)
            case Select(test, Load() as load, Constant()) if node in certain and not loads(test) and is_column(load):
                found += [node] * (load not in found)
    return found


def _emit_transposing(scope: LoopScope, plane: Map) -> None:
    """Square blocks, whose columns are loaded whole and transposed in registers; then the edges, the plain way."""
    (down, across), function = plane.axes, scope.function
    transposed = _loads_to_transpose(scope, plane, down, across)
    side = loops.machine_lanes(scope, [store.value for store in plane.stores])
    simplify = Simplifier(scope.ranges)
    rows, columns = (simplify(greatest(axis.extent, 0)) // side * side for axis in plane.axes)

    def block(top: LlvmValue, left: LlvmValue) -> None:
        def column(load: Expression, n: int) -> LlvmValue:
            return scope.at(across, left + n).at(down, top, Lanes(side)).values([load])[0]

        squares = {load: transpose([column(load, n) for n in range(side)]) for load in transposed}
        for n in range(side):
            row = scope.at(down, top + n).at(across, left, Lanes(side))
            row.known.update({load: square[n] for load, square in squares.items()})
            emit_stores(row, plane.stores)

    if _is_repeatable(plane) and not any(_is_panelled(Map((axis,), plane.stores)) for axis in plane.axes):
        # The last block along each axis overlaps the one before it, so there are no edges.
        bottom, right = (scope.index(axis.extent) for axis in plane.axes)
        fits = (bottom >= side) & (right >= side)
        with function.when(fits), function.loop(0, bottom, side) as top, function.loop(0, right, side) as left:
            block(function.intrinsic("smin", top, bottom - side), function.intrinsic("smin", left, right - side))
        if any(scope.ranges.lowest(axis.extent) < side for axis in plane.axes):
            with function.when(~fits):
                emit_map(scope.child(), plane, transposing=False)
        return
    bottom, right = scope.index(rows), scope.index(columns)
    with function.loop(0, bottom, side) as top, function.loop(0, right, side) as left:
        block(top, left)
    upper = _part(plane, down, index(0), rows, scope.ranges)
    for edge in (
        _part(upper, upper.axes[1], columns, across.extent, scope.ranges),
        _part(plane, down, rows, down.extent, scope.ranges),
    ):
        if all(scope.ranges.highest(axis.extent) > 0 for axis in edge.axes):
            emit_map(scope.child(), edge, transposing=False)
