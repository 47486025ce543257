"""The primitives whose subscripts come from data. An index that is out of range reads 0, or adds nothing."""

from __future__ import annotations

from collections.abc import Sequence

from akg.composite.calls import Call, Primitive
from akg.composite.schema import Malformed
from akg.composite.terms import Shape, Term, zero
from akg.drafts import indices, subscripted


def _in_range(subscripts: Sequence[str], sizes: Shape) -> str:
    return " and ".join(f"0 <= {subscript} < {size}" for subscript, size in zip(subscripts, sizes, strict=False))


def _coordinates(call: Call, places: Term, shape: Shape) -> tuple[Shape, tuple[str, ...], list[str]]:
    """For indices whose last dimension holds coordinates in `shape`: the other sizes, their indices, the point."""
    *outer, depth = places.shape
    if not 0 < depth <= len(shape):
        raise Malformed("shape", f"{depth} coordinates cannot index {list(shape)}")
    at, places = indices(len(outer), "j"), call.body.named(places, "places")
    return tuple(outer), at, [call.body.element(places, [*at, str(axis)]) for axis in range(depth)]


def _gather(call: Call) -> Term:
    call.expect(2, 4)
    x, places = call.term(0, rank=1), call.subscripts(1)
    axis, batch = call.axis(len(x.shape), 2), call.integer("batch_dims", 3, 0)
    batch += len(places.shape) * (batch < 0)
    if not 0 <= batch <= axis or x.shape[:batch] != places.shape[:batch]:
        raise Malformed("batch_dims", f"the operands do not share {batch} dimensions before axis {axis}")
    own, picked = indices(len(x.shape)), indices(len(places.shape) - batch, "j")
    place = call.body.element(places.strong(), [*own[:batch], *picked])
    element = call.body.element(x, [*own[:axis], place, *own[axis + 1 :]])
    return Term(
        f"{element} if {_in_range([place], x.shape[axis:])} else {zero(x.type).text}",
        x.type,
        (*x.shape[:axis], *places.shape[batch:], *x.shape[axis + 1 :]),
        (*own[:axis], *picked, *own[axis + 1 :]),
    )


def _gather_points(call: Call) -> Term:
    call.expect(2)
    x = call.term(0, rank=1)
    outer, at, point = _coordinates(call, call.subscripts(1, rank=1), x.shape)
    inner = indices(len(x.shape) - len(point))
    text = f"{call.body.element(x, [*point, *inner])} if {_in_range(point, x.shape)} else {zero(x.type).text}"
    return Term(text, x.type, outer + x.shape[len(point) :], at + inner)


def _scatter(call: Call, start: Term, places: Term, updates: Term) -> Term:
    body, shape = call.body, call.output.shape
    if not (call.output.type.is_float or call.output.type.is_integer):
        raise Malformed("data_type", "only numbers can be added")
    outer, at, point = _coordinates(call, places, shape)
    inner, valid = indices(len(shape) - len(point)), _in_range(point, shape)
    updates = body.reshape(updates.converted(call.output.type), outer + shape[len(point) :])
    update, y = body.element(updates, at + inner), body.assign(call.name, body.fit(start, shape))
    clamped = [f"min(max({subscript}, 0), {size - 1})" for subscript, size in zip(point, shape, strict=False)]
    body.write(y.text, f"{subscripted(y.text, [*clamped, *inner])} += {update} if {valid} else 0")
    return y


def _scatter_add(call: Call) -> Term:
    call.expect(3)
    places = call.subscripts(1, rank=1)
    if len(places.shape) == 1:
        places = call.body.reshape(places, (*places.shape, 1))
    return _scatter(call, call.term(0).converted(call.output.type), places, call.term(2))


def _segment_sum(call: Call) -> Term:
    call.expect(2, 3)
    segments = call.subscripts(1)
    return _scatter(call, zero(call.output.type), call.body.reshape(segments, (*segments.shape, 1)), call.term(0))


def _one_hot(call: Call) -> Term:
    call.expect(3, 5)
    body, type, shape = call.body, call.output.type, call.output.shape
    first = 1 if len(call.operands) == 3 else 2  # version 2 has the depth in between
    axis, at = call.axis(len(shape), 4, -1), indices(len(shape))
    hot = body.element(body.reshape(call.subscripts(0), shape[:axis] + shape[axis + 1 :]), at[:axis] + at[axis + 1 :])
    on, off = (body.element(body.reshape(call.loose(n).converted(type), ()), ()) for n in (first, first + 1))
    return Term(f"{type}({on}) if {hot} == {at[axis]} else {off}", type, shape, at)


PRIMITIVES: dict[str, Primitive] = {
    "Gather": _gather,
    "GatherNd": _gather_points,
    "TensorScatterAdd": _scatter_add,
    "UnsortedSegmentSum": _segment_sum,
    "OneHot": _one_hot,
}
