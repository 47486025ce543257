"""`embedding_bag`, with the further results that PyTorch's backward operator reads."""

from __future__ import annotations

from typing import Any

from akg.dsl.graph.builder import Value
from akg.dsl.graph.movement import convert, full, narrow
from akg.dsl.graph.terms import Term, all_of, where
from akg.dsl.ir.types import Type
from akg.importers.pytorch.aten.table import lowers
from akg.importers.pytorch.context import Context

_MODES = ("sum", "mean", "max")


@lowers("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(context: Context, weight: Value, index: Value, offsets: Value, *options: Any) -> list[Value]:
    """Also gives each index's bag, each bag's size, and each maximum's row. Unused ones have other shapes."""
    _, mode, _, factors, _, padding = options
    graph, (length,), (bags, width) = context.graph, index.shape, context.shape
    index, offsets = convert(index, Type.I64), convert(offsets, Type.I64)
    named = {"per_sample_weights": factors, "padding_idx": padding if padding >= 0 else None}
    y = graph.call(
        "embedding_bag", index, weight, offsets, _MODES[mode], shape=(*offsets.shape, width), type=weight.type, **named
    )
    starts = graph.scatter(
        full(graph, [length + 1], 0, Type.I64), offsets.shape, lambda b: [offsets[b]], lambda b: 1, "add"
    )
    started = graph.call("cumsum", starts, 0)
    owners = graph.define([length], lambda k: started[k] - 1)
    zeros = full(graph, offsets.shape, 0, Type.I64)
    sizes = graph.scatter(zeros, [length], lambda k: [owners[k]], lambda k: index[k] != padding, "add")

    def place_of_maximum(k: Term, d: Term) -> Term:
        return where(all_of(index[k] != padding, weight[index[k], d] == y[owners[k], d]), k, length)

    places = graph.scatter(
        full(graph, y.shape, length, Type.I64), [length, width], lambda k, d: [owners[k], d], place_of_maximum, "min"
    )
    rows = graph.define([bags, width], lambda b, d: where(places[b, d] < length, index[places[b, d]], 0), Type.I64)
    (_, of_owners), (_, of_sizes), (_, of_rows) = context.results[1:]
    return [
        narrow(y, 0, 0, bags),
        narrow(owners, 0, 0, of_owners[0]),
        narrow(sizes, 0, 0, of_sizes[0]),
        rows if len(of_rows) == 2 else full(graph, of_rows, 0, Type.I64),
    ]
