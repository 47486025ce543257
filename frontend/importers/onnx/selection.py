"""Operators whose result's size comes from the data. Each counts first, which splits the model there."""

from __future__ import annotations

import math

from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.movement import coordinate, full, narrow, replaced, transpose
from akg.dsl.graph.sizes import greatest, least
from akg.dsl.graph.terms import Term, all_of, any_of, where
from akg.dsl.ir.types import Type
from akg.importers.onnx.builder import Converter, OnnxBuilder, axis_in
from akg.importers.onnx.movement import reshape


def _flat(graph: OnnxBuilder, x: Value) -> Value:
    return reshape(graph, x, [math.prod(x.shape)])


def _flags(graph: OnnxBuilder, x: Value) -> Value:
    return graph.map(lambda element: element.to(Type.BOOL), x, type=Type.I64)


def true_positions(graph: OnnxBuilder, x: Value) -> Value:
    """Of the elements of a vector that are not zero, in order."""
    flags = _flags(graph, x)
    count = graph.size_from(graph.define((), lambda: graph.reduce("sum", x.shape, lambda k: flags[k]), Type.I64))
    if count == 0:
        return full(graph, [0], 0, Type.I64)
    places = graph.call("cumsum", flags, 0)
    # The other elements all go to one place behind the last.
    spare = full(graph, [count + 1], 0, Type.I64)
    packed = graph.scatter(spare, x.shape, lambda i: [where(flags[i] == 1, places[i] - 1, count)], lambda i: i)
    return narrow(packed, 0, 0, count)


def _take(graph: OnnxBuilder, x: Value, axis: int, positions: Value) -> Value:
    shape = replaced(x.shape, axis, positions.shape[0])
    return graph.define(shape, lambda *at: x[replaced(at, axis, positions[at[axis]])], x.type)


def _non_zero(graph: OnnxBuilder, x: Value) -> Value:
    positions = true_positions(graph, _flat(graph, x))

    return graph.define([x.rank, *positions.shape], lambda axis, n: coordinate(positions[n], x.shape, axis), Type.I64)


def _compress(graph: OnnxBuilder, x: Value, condition: Value, *, axis: int | None = None) -> Value:
    if condition.rank != 1:
        raise SourceError(f"the condition must have rank 1, not {condition.rank}")
    x, axis = (_flat(graph, x), 0) if axis is None else (x, axis_in(x.rank, axis))
    return _take(graph, x, axis, true_positions(graph, condition))


def _differ(a: Term, b: Term) -> Term:
    """NaNs count as one value."""
    return all_of(a != b, any_of(a == a, b == b))


def _sorted_rows(graph: OnnxBuilder, rows: Value) -> Value:
    """The stable lexicographic order. The work is quadratic in the number of rows, unless each has one element."""
    count, width = rows.shape
    if width == 1:
        column = reshape(graph, rows, [count])
        return graph.call("argsort", _flags(graph, column) if rows.type is Type.BOOL else column, 0, type=Type.I64)
    first = graph.define(
        [count, count],
        lambda i, j: graph.reduce("argmax", [width], lambda k: _differ(rows[i, k], rows[j, k]).to(Type.I32)),
    )

    def is_before(j: Term, i: Term) -> Term:
        a, b = rows[j, first[i, j]], rows[i, first[i, j]]
        return where(_differ(a, b), any_of(a < b, b != b), j < i).to(Type.I64)

    places = graph.define([count], lambda i: graph.reduce("sum", [count], lambda j: is_before(j, i)))
    return graph.scatter(full(graph, [count], 0, Type.I64), [count], lambda i: [places[i]], lambda i: i)


def _unique(graph: OnnxBuilder, x: Value, *, sorted: int, axis: int | None = None) -> list[Value]:
    x, axis = (_flat(graph, x), 0) if axis is None else (x, axis_in(x.rank, axis))
    count, others = x.shape[axis], replaced(range(x.rank), axis)
    rows = reshape(graph, transpose(x, [axis, *others]), [count, math.prod(replaced(x.shape, axis))])
    order = _sorted_rows(graph, rows)

    def is_new(i: Term) -> Term:
        return any_of(
            i == 0, graph.reduce("any", rows.shape[1:], lambda k: _differ(rows[order[i], k], rows[order[i - 1], k]))
        )

    news = graph.define([count], lambda i: is_new(i) if count != 1 else True, Type.I64)
    firsts, runs = _take(graph, order, 0, true_positions(graph, news)), graph.call("cumsum", news, 0)
    inverse = graph.scatter(full(graph, [count], 0, Type.I64), [count], lambda i: [order[i]], lambda i: runs[i] - 1)
    if not sorted:
        by_position = graph.call("argsort", firsts, 0)
        renumbered = graph.scatter(firsts, firsts.shape, lambda i: [by_position[i]], lambda i: i)
        firsts, inverse = _take(graph, firsts, 0, by_position), _take(graph, renumbered, 0, inverse)
    counts = graph.scatter(full(graph, firsts.shape, 0, Type.I64), [count], lambda i: [inverse[i]], lambda i: 1, "add")
    return [_take(graph, x, axis, firsts), firsts, inverse, counts]


def _suppress(
    graph: OnnxBuilder,
    boxes: Value,
    scores: Value,
    limit: Value | None = None,
    most_overlap: Value | None = None,
    least_score: Value | None = None,
    *,
    center_point_box: int,
) -> Value:
    """Gives a row for each box that is kept: its image, its class and its number."""
    (images, classes, count), (most,) = scores.shape, graph.elements(limit) or [0]
    places = (images, classes, least(greatest(most, 0), count))
    if 0 in places:
        return full(graph, [0, 3], 0, Type.I64)

    def corner(image: Term, _: Term, box: Term, side: Term) -> Term:
        if not center_point_box:
            return boxes[image, box, side]
        return boxes[image, box, side % 2] + boxes[image, box, side % 2 + 2] * (side // 2 - 0.5)

    corners = graph.view((boxes.shape[0], 1, *boxes.shape[1:]), corner, boxes.type)
    overlap, score = (each and reshape(graph, each, ()) for each in (most_overlap, least_score))
    kinds = [(Type.I64, places), (Type.I64, places[:2])]
    kept, _ = graph.call_for(kinds, "nms", corners, scores, overlap or 0, score_threshold=score, limit=places[2])
    numbers = _flat(graph, kept)
    used = true_positions(graph, graph.map(lambda number: number >= 0, numbers))

    def element(row: Term, column: Term) -> Term:
        return where(column < 2, coordinate(used[row], places, column), numbers[used[row]])

    return graph.define([*used.shape, 3], element, Type.I64)


CONVERTERS: dict[str, Converter] = {
    "Compress": _compress,
    "NonMaxSuppression": _suppress,
    "NonZero": _non_zero,
    "Unique": _unique,
}
