"""Reductions and scans."""

from __future__ import annotations

import math
from functools import partial

from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import narrow, pad
from akg.dsl.graph.terms import Term
from akg.dsl.ir.types import Type
from akg.dsl.sema.numbers import widened
from akg.importers.mindspore.calls import Call, Primitive
from akg.importers.mindspore.schema import Malformed
from akg.importers.mindspore.values import convert, elementwise, literal, reshape, shape_of, transpose, volume_of


def _reduced_axes(call: Call, x: Value) -> list[int]:
    return sorted(set(call.axes("axis", x.rank, 1))) or list(range(x.rank))


def _reduce(callee: str, call: Call) -> Value:
    call.expect(1, 4)
    x, shape = call.operand(0), call.output.shape
    if volume_of(x) == math.prod(shape):  # also `skip_mode`, in which no axis means none rather than all
        return x
    x, axes = convert(x, widened(x.type)), _reduced_axes(call, x)
    keeps = len(shape) == x.rank
    left = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis not in axes]
    options = {"keepdims": True} if keeps else {}
    [reduced] = call.graph.call_for([(call.result_type(x.type), left)], callee, x, axes, **options)
    return reshape(reduced, shape)


def _locate(kind: str, call: Call) -> Value:
    """Over several axes, the position counts through them in order."""
    call.expect(1, 3)
    graph, x = call.graph, call.operand(0, rank=1)
    axes, sizes = _reduced_axes(call, x), shape_of(x)
    kept = [axis for axis in range(x.rank) if axis not in axes]
    shape, length, along = [sizes[axis] for axis in kept], math.prod(sizes[axis] for axis in axes), axes[0]
    if len(axes) > 1:
        x, along = reshape(transpose(x, kept + axes), (*shape, length)), len(kept)

    def element(*at: Term) -> Term:
        return graph.reduce(kind, [length], lambda k: x[[*at[:along], k, *at[along:]]])

    return reshape(graph.define(shape, element, Type.I64), call.output.shape)


def _test_all(callee: str, comparison: str, call: Call) -> Value:
    """Compares each element with 0, and reduces the results to one."""
    call.expect(1)
    x = call.operand(0)
    tested = elementwise(comparison, x, literal(call.graph, 0, x.type), type=Type.BOOL)
    return call.graph.call(callee, tested, shape=())


def _scan(callee: str, identity: int, call: Call) -> Value:
    call.expect(1, 4)
    x = convert(call.operand(0, rank=1), call.output.type)
    if x.type is Type.BOOL:
        raise Malformed("data_type", "only numbers can be accumulated")
    x = reshape(x, call.output.shape)
    axis, is_reversed = call.axis(x.rank, 1, 0), call.flag("reverse", 3)

    def in_order(x: Value) -> Value:
        return narrow(x, axis, x.shape[axis] - 1, x.shape[axis], -1) if is_reversed else x

    x = in_order(x)
    if call.flag("exclusive", 2):
        x = pad(x, [(1, -1) if n == axis else (0, 0) for n in range(x.rank)], identity)
    return in_order(call.graph.call(callee, x, axis))


PRIMITIVES: dict[str, Primitive] = {
    **{f"Reduce{kind}": partial(_reduce, f"reduce_{kind.lower()}") for kind in ("Sum", "Prod", "Max", "Min")},
    **{name: partial(_locate, name.lower()) for name in ("Argmax", "Argmin")},
    "ElemAny": partial(_test_all, "reduce_any", ">"),
    "ElemAll": partial(_test_all, "reduce_all", "!="),
    "CumSum": partial(_scan, "cumsum", 0),
    "CumProd": partial(_scan, "cumprod", 1),
}
