"""Reductions, scans and normalisations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from akg.pytorch.aten.table import lowers
from akg.pytorch.sizes import Shape, Unsupported, shape_of, spell
from akg.pytorch.writer import TYPES, Value, Writer, indices, literal, ranges, stored

Axes = int | Sequence[int] | None


def reduction(kind: str, term: Callable[..., str], shape: Shape) -> str:
    """Over every point of the shape."""
    at = indices(shape, "k")
    return f"{kind}({term(*at)} for {loops})" if (loops := ranges(at, shape)) else f"({term(*at)})"


def _axes(x: Value, axes: Axes) -> list[int]:
    """From outermost to innermost. PyTorch takes none to mean all."""
    chosen = [axes] if isinstance(axes, int) else axes or range(x.rank)
    return [axis for axis in x.order if axis in chosen or axis - x.rank in chosen]


def _reduce(kind: str, writer: Writer, x: Value, axes: Axes, keep: bool, dtype: Any, read_as: Any = None) -> Value:
    reduced = _axes(x, axes)
    kept = [axis for axis in range(x.rank) if keep or axis not in reduced]
    extents = tuple(x.shape[axis] for axis in reduced)

    def element(*outer: str) -> str:
        def term(*inner: str) -> str:
            at = dict(zip(kept, outer, strict=True)) | dict(zip(reduced, inner, strict=True))
            return writer.broadcast(x, [at[axis] for axis in range(x.rank)], x.shape, read_as or dtype)

        if kind.startswith("arg") and all(extent == 1 for extent in extents):
            return "0"
        return reduction(kind, term, extents)

    order = tuple(kept.index(axis) for axis in x.order if axis in kept)
    return writer.define(element, order, shape=tuple(1 if n in reduced else x.shape[n] for n in kept), dtype=dtype)


def _along(kind: str, writer: Writer, x: Value, axes: Axes = None, keep: bool = False, *_: Any) -> Value:
    if writer.example.dtype == torch.bool and kind in ("sum", "prod"):
        raise Unsupported("it does arithmetic on booleans")
    return _reduce(kind, writer, x, axes, keep, writer.example.dtype, torch.bool if kind in ("any", "all") else None)


def _over_all(kind: str, writer: Writer, x: Value, *_: Any) -> Value:
    return _along(kind, writer, x)


def _place(kind: str, writer: Writer, x: Value, axis: int | None, keep: bool) -> Value:
    if axis is None and x.rank > 1:
        raise Unsupported("it searches several axes at once")
    return _reduce(f"arg{kind}", writer, x, axis, keep, torch.int64, x.dtype)


def _with_place(kind: str, writer: Writer, x: Value, axis: int, keep: bool) -> tuple[Value, Value]:
    return _reduce(kind, writer, x, axis, keep, x.dtype), _place(kind, writer, x, axis, keep)


_ALONG = {
    "sum": "sum.dim_IntList",
    "mean": "mean.dim",
    "prod": "prod.dim_int",
    "max": "amax",
    "min": "amin",
    "any": "any.dim any.dims",
}
for _kind, _names in _ALONG.items():
    lowers(_names)(partial(_along, _kind))
    lowers(_kind)(partial(_over_all, _kind))
for _kind in ("max", "min"):
    lowers(f"arg{_kind}")(partial(_place, _kind))
    lowers(f"{_kind}.dim")(partial(_with_place, _kind))


@lowers("var_mean.correction")
def _moments(writer: Writer, x: Value, axes: Axes, correction: Any, keep: bool) -> tuple[Value, Value]:
    centre = _reduce("mean", writer, x, axes, True, x.dtype)

    def square(*at: str) -> str:
        return f"({x.at(*at)} - {writer.broadcast(centre, at, x.shape)}) ** 2"

    total = _reduce("sum", writer, Value(x.shape, x.dtype, square, x.order), axes, keep, x.dtype)
    count = spell(math.prod(x.shape[axis] for axis in _axes(x, axes)))
    freedom = f"max({count} - {literal(1 if correction is None else correction)}, 0)"
    variance = writer.define(lambda *at: f"{total.at(*at)} / {freedom}", total.order, "", total.shape, x.dtype)
    return variance, centre if keep else _reduce("mean", writer, x, axes, False, x.dtype)


@lowers("var.correction")
def _variance(writer: Writer, x: Value, axes: Axes, correction: Any, keep: bool) -> Value:
    return _moments(writer, x, axes, correction, keep)[0]


def _library_along(name: str, writer: Writer, x: Value, axis: int, *_: Any) -> Value:
    if not x.rank:
        raise Unsupported("it runs along a tensor of rank 0")
    whole, dtype = writer.whole(x, x.order), writer.example.dtype
    operand = whole if x.dtype == dtype else f"{TYPES[dtype]}({whole})"
    return writer.assign(f"{name}({operand}, {x.order.index(axis % x.rank)})", x.order)


for _name in ("_softmax", "_safe_softmax", "_log_softmax", "cumsum", "cumprod"):
    lowers(_name)(partial(_library_along, _name.lstrip("_")))


@lowers("native_layer_norm")
def _layer_norm(writer: Writer, x: Value, row: Shape, weight: Any, bias: Any, eps: float) -> tuple[Value, ...]:
    names = [writer.fresh(role) for role in ("standard", "centre", "scale")]
    call = f"standardize({writer.whole(x)}, {list(range(x.rank - len(row), x.rank))}, {literal(eps)})"
    writer.add(f"{', '.join(names)} = {call}", *names)
    standard, centre, scale = (
        stored(name, shape_of(example), x.dtype, tuple(range(x.rank)))
        for name, example in zip(names, writer.example, strict=True)
    )

    def element(*at: str) -> str:
        terms = [f" {sign} {writer.broadcast(v, at, x.shape)}" for sign, v in (("*", weight), ("+", bias)) if v]
        return standard.at(*at) + "".join(terms)

    return writer.define(element, shape=x.shape, dtype=x.dtype), centre, scale
