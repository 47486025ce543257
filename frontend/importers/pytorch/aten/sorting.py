"""Sorting, selecting and searching. Equal elements stay in order, whether or not PyTorch promises that."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.fx import Node

from akg.dsl.graph import movement
from akg.dsl.graph.builder import Value
from akg.dsl.graph.sizes import Size
from akg.dsl.ir.types import Type
from akg.importers.pytorch.aten.table import lowers
from akg.importers.pytorch.context import TYPES, Context
from akg.importers.pytorch.nodes import arguments_of


def _select(context: Context, name: str, x: Value, along: int, kept: list[Size], **options: Any) -> list[Value]:
    """Values and positions from the library, in whose results the sizes `kept` stand for the axis."""
    x = movement.reshape(x, x.shape or [1])
    shape = movement.replaced(x.shape, along % x.rank, *kept)
    results = context.graph.call_for([(x.type, shape), (Type.I64, shape)], name, x, axis=along % x.rank, **options)
    return [movement.reshape(result, context.shape) for result in results]


@lowers("sort")
def _sort(context: Context, x: Value, axis: int, descending: bool) -> list[Value]:
    return _select(context, "sort", x, axis, [x.shape[axis] if x.rank else 1], descending=descending)


@lowers("sort.stable")
def _stable_sort(context: Context, x: Value, _: Any, axis: int, descending: bool) -> Any:
    return _sort(context, x, axis, descending)


@lowers("topk")
def _topk(context: Context, x: Value, k: Size, axis: int, largest: bool, _: bool) -> list[Value]:
    return _select(context, "topk", x, axis, [k if x.rank else 1], k=k if x.rank else 1, largest=largest)


@lowers("kthvalue")
def _kthvalue(context: Context, x: Value, k: Size, axis: int, _: bool) -> list[Value]:
    return _select(context, "kthvalue", x, axis, [], k=k)


@lowers("median.dim")
def _median_along(context: Context, x: Value, axis: int, _: bool) -> list[Value]:
    return _select(context, "median", x, axis, [])


@lowers("median")
def _median(context: Context, x: Value) -> Value:
    if 0 in x.shape:
        return movement.full(context.graph, [], math.nan if x.type.is_float else 0, x.type)
    return _select(context, "median", movement.reshape(x, [math.prod(x.shape)]), 0, [])[0]


def _search(context: Context, rows: Value, x: Any, right: bool) -> Value:
    first, second = (each.meta["val"] if isinstance(each, Node) else each for each in arguments_of(context.node)[:2])
    type = TYPES[torch.result_type(first, second)]
    x = movement.convert(x, type) if isinstance(x, Value) else movement.full(context.graph, [], x, type)
    rows = movement.convert(rows, type)
    if rows.rank == 1:
        return context.graph.call("bucketize", x, rows, right, type=Type.I64)
    return context.graph.call("searchsorted", rows, x, right, shape=x.shape, type=Type.I64)


@lowers("searchsorted.Tensor searchsorted.Scalar")
def _searchsorted(
    context: Context, rows: Value, x: Any, _: bool, right: bool, side: str | None, sorter: Value | None
) -> Value:
    rows = rows if sorter is None else context.graph.call("gather", rows, -1, sorter)
    return _search(context, rows, x, right or side == "right")


@lowers("bucketize.Tensor bucketize.Scalar")
def _bucketize(context: Context, x: Any, boundaries: Value, _: bool, right: bool) -> Value:
    return _search(context, boundaries, x, right)
