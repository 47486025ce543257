"""The primitives whose subscripts come from data. An index that is out of range reads 0, or adds nothing."""

from __future__ import annotations

from collections.abc import Sequence

from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import replaced
from akg.dsl.graph.terms import Term, all_of, function, in_range, term, where
from akg.importers.mindspore.calls import Call, Primitive
from akg.importers.mindspore.schema import Malformed
from akg.importers.mindspore.values import Shape, convert, fit, literal, reshape, shape_of


def _split_coordinates(places: Value, shape: Shape) -> tuple[Shape, int]:
    """For indices whose last dimension holds coordinates in `shape`: the other sizes, and that dimension's."""
    *outer, depth = shape_of(places)
    if not 0 < depth <= len(shape):
        raise Malformed("shape", f"{depth} coordinates cannot index {list(shape)}")
    return tuple(outer), depth


def _point(places: Value, at: Sequence[Term]) -> list[Term]:
    """The coordinates that the leading subscripts select."""
    return [places[[*at[: places.rank - 1], axis]] for axis in range(shape_of(places)[-1])]


def _gather(call: Call) -> Value:
    call.expect(2, 4)
    x, places = call.operand(0, rank=1), call.subscripts(1)
    axis, batch = call.axis(x.rank, 2), call.integer("batch_dims", 3, 0)
    batch += places.rank * (batch < 0)
    if not 0 <= batch <= axis or x.shape[:batch] != places.shape[:batch]:
        raise Malformed("batch_dims", f"the operands do not share {batch} dimensions before axis {axis}")
    end = axis + places.rank - batch  # of the result's axes that come from the indices

    def element(*at: Term) -> Term:
        place = places[at[:batch] + at[axis:end]]
        return where(in_range(place, x.shape[axis]), x[[*at[:axis], place, *at[end:]]], term(0).to(x.type))

    return call.graph.define(replaced(x.shape, axis, *places.shape[batch:]), element, x.type)


def _gather_points(call: Call) -> Value:
    call.expect(2)
    x, places = call.operand(0, rank=1), call.subscripts(1, rank=1)
    outer, depth = _split_coordinates(places, shape_of(x))

    def element(*at: Term) -> Term:
        point = _point(places, at)
        return where(all_of(*map(in_range, point, x.shape)), x[[*point, *at[len(outer) :]]], term(0).to(x.type))

    return call.graph.define(outer + x.shape[depth:], element, x.type)


def _scatter(call: Call, start: Value, places: Value, updates: Value) -> Value:
    shape, type = call.output.shape, call.output.type
    if not (type.is_float or type.is_integer):
        raise Malformed("data_type", "only numbers can be added")
    outer, depth = _split_coordinates(places, shape)
    updates = reshape(convert(updates, type), outer + shape[depth:])

    def target(*at: Term) -> list[Term]:
        """A point that is out of range adds 0 to the nearest element."""
        pairs = zip(_point(places, at), shape, strict=False)
        return [*(function("min", function("max", place, 0), size - 1) for place, size in pairs), *at[len(outer) :]]

    def addend(*at: Term) -> Term:
        return where(all_of(*map(in_range, _point(places, at), shape)), updates[at], 0)

    return call.graph.scatter(fit(convert(start, type), shape), updates.shape, target, addend, "add")


def _scatter_add(call: Call) -> Value:
    call.expect(3)
    if (places := call.subscripts(1, rank=1)).rank == 1:
        places = reshape(places, (*shape_of(places), 1))
    return _scatter(call, call.operand(0), places, call.operand(2))


def _segment_sum(call: Call) -> Value:
    call.expect(2, 3)
    segments, zero = call.subscripts(1), literal(call.graph, 0, call.output.type)
    return _scatter(call, zero, reshape(segments, (*shape_of(segments), 1)), call.operand(0))


def _one_hot(call: Call) -> Value:
    call.expect(3, 5)
    type, shape = call.output.type, call.output.shape
    first = 1 if len(call.operands) == 3 else 2  # version 2 has the depth in between
    axis = call.axis(len(shape), 4, -1)
    hot = reshape(call.subscripts(0), replaced(shape, axis))
    on, off = (reshape(convert(call.loose(position), type), ())[()] for position in (first, first + 1))
    return call.graph.define(shape, lambda *at: where(hot[replaced(at, axis)] == at[axis], on, off), type)


PRIMITIVES: dict[str, Primitive] = {
    "Gather": _gather,
    "GatherNd": _gather_points,
    "TensorScatterAdd": _scatter_add,
    "UnsortedSegmentSum": _segment_sum,
    "OneHot": _one_hot,
}
