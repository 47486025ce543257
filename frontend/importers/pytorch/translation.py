"""Translates a Region of ATen operators to a Graph."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from torch.fx import Node

from akg.dsl.graph import movement
from akg.dsl.graph.builder import Value
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.graph import Graph, operands_of
from akg.dsl.ir.types import Type
from akg.importers.pytorch.aten import lower
from akg.importers.pytorch.context import TYPES, Context
from akg.importers.pytorch.nodes import is_mutation
from akg.importers.pytorch.partition import Region
from akg.importers.pytorch.sizes import inverse, order_of


@dataclass(frozen=True)
class Translation:
    """The Graph has the axes of each input and output in the order of memory, so that it reads and writes in place.

    It has an output for each of the Region's results. A size that no tensor shows is the length of an unread input.
    """

    graph: Graph
    tensors: dict[Tensor, Node]  # the inputs that stand for nodes
    sizes: dict[Tensor, Any]  # the others, each with its SymPy symbol


def translate(region: Region) -> Translation:
    context = Context(region.symbols)
    builder = context.graph
    stored = {node: _declare(context, node) for node in region.inputs}
    tensors = {builder.tensor_of(value): node for node, value in stored.items()}
    values = {node: movement.transpose(value, inverse(order_of(node.meta["val"]))) for node, value in stored.items()}
    for node in region.nodes:
        if is_mutation(node):
            target, source = node.args[:2]
            with context.at(node):
                builder.update(stored[target], _in_memory_order(target, values[source]))
        else:
            values[node] = lower(context, node, values)
    for node in region.results:
        with context.at(node):
            builder.output(f"{node.name}_out", _in_memory_order(node, values[node]))
    shown = {size for tensor in tensors for size in tensor.shape}
    sizes = {
        builder.tensor_of(builder.input(f"size_{symbol}", Type.BOOL, [size])): symbol
        for symbol, size in context.sizes.items()
        if size.index not in shown
    }
    return Translation(_without_unread_inputs(builder.finish()), tensors, sizes)


def _declare(context: Context, node: Node) -> Value:
    example = node.meta["val"]
    shape = context.shape_of(example)
    return context.graph.input(f"{node.name}_in", TYPES[example.dtype], [shape[axis] for axis in order_of(example)])


def _in_memory_order(like: Node, value: Value) -> Value:
    return movement.transpose(value, order_of(like.meta["val"]))


def _without_unread_inputs(graph: Graph) -> Graph:
    """But for those that show a size."""
    read = {tensor for node in graph.nodes for tensor in operands_of(node)} | graph.updates.keys()
    kept = (tensor for tensor in graph.inputs if tensor in read or any(size.symbols for size in tensor.shape))
    return replace(graph, inputs=tuple(kept))
