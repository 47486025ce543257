"""Gathering and scattering. ONNX counts a negative index from the end, which the library does not."""

from __future__ import annotations

import numpy as np

from akg.dsl.ir.types import Type
from akg.onnx_import.sizes import Refused, Size, are_equal, concrete, spell
from akg.onnx_import.values import Value
from akg.onnx_import.writer import Converter, Writer, fold

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}


def _wrapped(index: str, size: Size) -> str:
    return f"{index} + {spell(size, nested=True)} if {index} < 0 else {index}"


def _from_start(writer: Writer, index: Value, size: Size) -> Value:
    if index.data is not None and index.data.dtype != object and (index.data >= 0).all():
        return index
    return writer.assign(_wrapped(writer.text(index), size), index.shape, Type.I64)


def _gather(writer: Writer, x: Value, index: Value, *, axis: int) -> Value:
    axis = x.axis(axis)
    if folded := fold(lambda data, at: data.take(np.vectorize(concrete, [np.int64])(at), axis), x.type, x, index):
        return folded
    index, end = _from_start(writer, index, x.shape[axis]), axis + index.rank
    shape = x.resized(axis, *index.shape)
    return writer.define(
        lambda at: writer.at(x, [*at[:axis], writer.at(index, at[axis:end]), *at[end:]]), shape, x.type
    )


def _gather_elements(writer: Writer, x: Value, index: Value, *, axis: int) -> Value:
    index = _from_start(writer, index, x.shape[axis := x.axis(axis)])
    return writer.define(
        lambda at: writer.at(x, [*at[:axis], writer.at(index, at), *at[axis + 1 :]]), index.shape, x.type
    )


def _gather_nd(writer: Writer, x: Value, index: Value, *, batch_dims: int = 0) -> Value:
    depth, lead = concrete(index.shape[-1]), index.rank - 1

    def element(at: list[str]) -> str:
        picked = (_wrapped(writer.at(index, [*at[:lead], str(n)]), x.shape[batch_dims + n]) for n in range(depth))
        return writer.at(x, [*at[:batch_dims], *picked, *at[lead:]])

    return writer.define(element, index.shape[:-1] + x.shape[batch_dims + depth :], x.type)


def _scatter(writer: Writer, x: Value, index: Value, updates: Value, *, axis: int, reduction: str = "none") -> Value:
    index = _from_start(writer, index, x.shape[axis := x.axis(axis)])
    if not all(map(are_equal, index.resized(axis), x.resized(axis))):
        raise Refused("indices that span only part of another axis are not supported")
    if reduction == "none":
        return writer.call("scatter", x, axis, index, updates)
    if reduction not in _REDUCTIONS:
        raise Refused(f"the reduction {reduction} is not supported")
    return writer.call("scatter_reduce", x, axis, index, updates, _REDUCTIONS[reduction])


CONVERTERS: dict[str, Converter] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "ScatterElements": _scatter,
}
