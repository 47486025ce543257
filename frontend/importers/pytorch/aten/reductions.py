"""Reductions, scans and normalisations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from akg.dsl.graph import movement
from akg.dsl.graph.builder import Value
from akg.dsl.graph.sizes import Shape
from akg.dsl.graph.terms import Term, function, term
from akg.dsl.ir.types import Type
from akg.importers.pytorch.aten.table import lowers
from akg.importers.pytorch.context import Context, compute_type
from akg.importers.pytorch.sizes import Unsupported

Axes = int | Sequence[int] | None

_ON_BOOLEANS = {"sum": "any", "prod": "all"}


def _axes(x: Value, axes: Axes) -> list[int]:
    """Most of PyTorch's reductions take an empty list to mean all."""
    chosen = [axes] if isinstance(axes, int) else axes or range(x.rank)
    return [axis for axis in range(x.rank) if axis in chosen or axis - x.rank in chosen]


def _reduce(kind: str, x: Value, reduced: Sequence[int], keep: bool, type: Type, read_as: Type | None = None) -> Value:
    kept = [axis for axis in range(x.rank) if keep or axis not in reduced]

    def element(*outer: Term) -> Term:
        def summand(*inner: Term) -> Term:
            at = dict(zip(kept, outer, strict=True)) | dict(zip(reduced, inner, strict=True))
            return x[[at[axis] for axis in range(x.rank)]].to(read_as or type)

        return x.graph.reduce(kind, [x.shape[axis] for axis in reduced], summand)

    return x.graph.define([1 if axis in reduced else x.shape[axis] for axis in kept], element, type)


def _along(kind: str, context: Context, x: Value, axes: Axes = None, keep: bool = False, *_: Any) -> Value:
    kind = _ON_BOOLEANS.get(kind, kind) if context.type is Type.BOOL else kind
    # Unlike a sum, a mean does not round its operand to a half type first.
    read_as = compute_type(context.type) if kind == "mean" else None
    return _reduce(kind, x, _axes(x, axes), keep, context.type, read_as)


def _over_all(kind: str, context: Context, x: Value, *_: Any) -> Value:
    return _along(kind, context, x)


@lowers("any any.dim any.dims")
def _any(context: Context, x: Value, axes: Axes = None, keep: bool = False) -> Value:
    """Here an empty list means no axes."""
    reduced = [] if isinstance(axes, Sequence) and not axes else _axes(x, axes)
    return _reduce("any", x, reduced, keep, context.type, Type.BOOL)


def _place(kind: str, context: Context, x: Value, axis: int | None, keep: bool) -> Value:
    if axis is None or not x.rank:
        flat = movement.reshape(x, [math.prod(x.shape)])
        return movement.reshape(_reduce(f"arg{kind}", flat, [0], False, Type.I64, x.type), context.shape)
    return _reduce(f"arg{kind}", x, _axes(x, axis), keep, Type.I64, x.type)


def _with_place(kind: str, context: Context, x: Value, axis: int, keep: bool) -> tuple[Value, Value]:
    return _reduce(kind, x, _axes(x, axis), keep, x.type), _place(kind, context, x, axis, keep)


_ALONG = {"sum": "sum.dim_IntList", "mean": "mean.dim", "prod": "prod.dim_int", "max": "amax", "min": "amin"}
for _kind, _name in _ALONG.items():
    lowers(_name)(partial(_along, _kind))
    lowers(_kind)(partial(_over_all, _kind))
for _kind in ("max", "min"):
    lowers(f"arg{_kind}")(partial(_place, _kind))
    lowers(f"{_kind}.dim")(partial(_with_place, _kind))


@lowers("var_mean.correction")
def _moments(context: Context, x: Value, axes: Axes, correction: Any, keep: bool) -> tuple[Value, Value]:
    graph, reduced, wide = context.graph, _axes(x, axes), compute_type(x.type)
    centre = _reduce("mean", x, reduced, True, wide)
    squares = graph.view(x.shape, lambda *at: (x[at].to(wide) - centre.broadcast_at(at)) ** 2, wide)
    total = _reduce("sum", squares, reduced, keep, wide)
    count = term(math.prod(x.shape[axis] for axis in reduced))
    freedom = function("max", count - (1 if correction is None else correction), 0).to(wide)
    return graph.map(lambda total: total / freedom, total, type=x.type), movement.reshape(centre, total.shape)


@lowers("var.correction")
def _variance(context: Context, x: Value, axes: Axes, correction: Any, keep: bool) -> Value:
    return _moments(context, x, axes, correction, keep)[0]


def _library_along(name: str, context: Context, x: Value, axis: int, *_: Any) -> Value:
    if context.type is Type.BOOL:
        raise Unsupported("it does arithmetic on booleans")
    operand = movement.reshape(movement.convert(x, context.type), x.shape or [1])
    return movement.reshape(context.graph.call(name, operand, axis % operand.rank), x.shape)


for _name in ("_softmax", "_safe_softmax", "_log_softmax", "cumsum", "cumprod", "logcumsumexp"):
    lowers(_name)(partial(_library_along, _name.lstrip("_")))


def _running_best(name: str, context: Context, x: Value, axis: int) -> list[Value]:
    operand = movement.reshape(movement.convert(x, Type.U8 if x.type is Type.BOOL else x.type), x.shape or [1])
    results = context.graph.call_for([(operand.type, operand.shape), (Type.I64, operand.shape)], name, operand, axis)
    return [movement.reshape(each, x.shape) for each in results]


for _name in ("cummax", "cummin"):
    lowers(_name)(partial(_running_best, _name))


@lowers("native_layer_norm")
def _layer_norm(
    context: Context, x: Value, row: Shape, weight: Value | None, bias: Value | None, eps: float
) -> tuple[Value, Value, Value]:
    if not isinstance(eps, int | float):
        raise Unsupported("its epsilon is symbolic")
    graph, wide, outer = context.graph, compute_type(x.type), x.rank - len(row)
    per_row = (*x.shape[:outer], *[1] * len(row))
    standard, centre, scale = graph.call_for(
        [(wide, x.shape), (wide, per_row), (wide, per_row)], "standardize", x, list(range(outer, x.rank)), float(eps)
    )
    factors, shifts = (each and context.broadcast(each, x.shape) for each in (weight, bias))

    def element(*at: Term) -> Term:
        scaled = standard[at] * factors[at] if factors else standard[at]
        return scaled + shifts[at] if shifts else scaled

    return graph.define(x.shape, element, x.type), centre, scale
