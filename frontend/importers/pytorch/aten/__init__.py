"""ATen's operators, as nodes of a Graph."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from akg.dsl.graph import movement
from akg.dsl.graph.builder import Value
from akg.importers.pytorch.aten import (  # noqa: F401
    attention,
    bags,
    distances,
    indexing,
    own_calls,
    pointwise,
    products,
    quantised,
    recurrent,
    reductions,
    sorting,
    views,
    windows,
)
from akg.importers.pytorch.aten.table import LOWERINGS
from akg.importers.pytorch.context import TYPES, Context
from akg.importers.pytorch.nodes import arguments_of, tensors_of
from akg.importers.pytorch.sizes import Unsupported

__all__ = ["LOWERINGS", "check", "lower"]


def lower(context: Context, node: Node, values: Mapping[Node, Any]) -> Any:
    """Adds a node to the Graph, and gives its Value or Values. `values` has those of the tensors that it takes."""
    if node.target is operator.getitem:
        return values[node.args[0]][node.args[1]]
    with context.at(node):
        examples = tensors_of(node)
        shapes = [context.shape_of(example) for example in examples]
        if all(0 in shape for shape in shapes):
            results = [movement.full(context.graph, shape, 0, context.type) for shape in shapes]
        else:
            results = _call(LOWERINGS[node.target], context, values)
        results = [_as_promised(context, *pair) for pair in zip(results, examples, strict=True)]
    return results[0] if torch.is_tensor(node.meta["val"]) else results


def check(node: Node, symbols: Mapping[Any, Node], device: torch.device) -> None:
    """Raises Unsupported unless the node can be lowered for the device, where these symbolic sizes are known."""
    if node.target not in LOWERINGS:
        raise Unsupported("akg has no such operator")
    for tensor in (tensor for each in (node, *node.all_input_nodes) for tensor in tensors_of(each)):
        if tensor.dtype not in TYPES:
            raise Unsupported(f"akg has no {tensor.dtype}")
        if tensor.layout != torch.strided:
            raise Unsupported("it has a tensor that is sparse")
    arrays = (t for each in node.all_input_nodes for t in tensors_of(each) if t.dim() or t.device.type != "cpu")
    for tensor in (*tensors_of(node), *arrays):  # PyTorch lets a scalar on the CPU meet tensors on any device
        if tensor.device != device:
            raise Unsupported(f"it has a tensor on {tensor.device}, and this graph is compiled for {device}")
    context = Context(symbols)
    inputs = {
        each: context.graph.input(each.name, TYPES[example.dtype], context.shape_of(example))
        for each in node.all_input_nodes
        for example in tensors_of(each)
    }
    lower(context, node, inputs)


def _call(lowering: Callable[..., Any], context: Context, values: Mapping[Node, Any]) -> list[Value]:
    def argument(node: Node) -> Any:
        return values[node] if tensors_of(node) else context.number(node.meta.get("val"))

    results = lowering(context, *map_arg(arguments_of(context.node), argument))
    return [results] if isinstance(results, Value) else list(results)


def _as_promised(context: Context, value: Value, example: torch.Tensor) -> Value:
    """With PyTorch's type, and with PyTorch's expressions for its sizes, which later nodes will be given too."""
    shape = context.shape_of(example)
    for own, promised in zip(value.shape, shape, strict=True):
        context.graph.require_equal(own, promised, f"a size of the result is {own}, but PyTorch expects {promised}")
    return movement.convert(value if value.shape == shape else replace(value, shape=shape), TYPES[example.dtype])
