"""Reading and extending graphs of ATen operators."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from akg.pytorch.sizes import shape_of

aten = torch.ops.aten


def arguments_of(node: Node) -> list[Any]:
    """All of them, by position, with the defaults filled in."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return list(node.args)
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(argument.name, argument.default_value) for argument in rest)]


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return node.target is aten._unsafe_view.default or bool(getattr(node.target, "is_view", False))


def tensors_of(node: Node) -> list[torch.Tensor]:
    """Stand-ins for the node's results, with their shapes, types and strides."""
    example = node.meta.get("val")
    return [each for each in (example if isinstance(example, list | tuple) else [example]) if torch.is_tensor(each)]


def computes(node: Node) -> bool:
    """Whether it does work, unlike a view, an allocation or arithmetic on sizes."""
    allocations = (aten.empty, aten.empty_strided, aten.empty_permuted, aten.new_empty_strided)
    is_idle = node.target is operator.getitem or getattr(node.target, "overloadpacket", None) in allocations
    return node.op == "call_function" and not (is_idle or is_view(node)) and bool(tensors_of(node))


def derive(function: Callable[..., Any], source: Node, *others: Any) -> Node:
    """A new node at the graph's insertion point, with its stand-in."""
    examples = map_arg((source, *others), lambda node: node.meta["val"])
    node = source.graph.call_function(function, (source, *others))
    with detect_fake_mode(examples):
        node.meta["val"] = function(*examples)
    return node


def find_symbols(graph: Graph) -> dict[str, Node]:
    """For each symbolic size that the graph's arguments give, a node with its value."""
    found: dict[str, Node] = {}
    placeholders = graph.find_nodes(op="placeholder")
    for node in placeholders:
        if isinstance(size := node.meta.get("val"), torch.SymInt):
            if size.node.expr.is_Symbol and size.node.expr.is_nonnegative:
                found.setdefault(str(size.node.expr), node)
    for node in placeholders:
        for axis, size in (pair for tensor in tensors_of(node) for pair in enumerate(shape_of(tensor))):
            if getattr(size, "is_Symbol", False) and str(size) not in found:
                with graph.inserting_after(placeholders[-1]):
                    found[str(size)] = derive(aten.sym_size.int, node, axis)
    return found
