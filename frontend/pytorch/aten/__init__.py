"""ATen's operators, as .akg."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from akg.pytorch.aten import attention, indexing, pointwise, products, reductions, views, windows  # noqa: F401
from akg.pytorch.aten.table import LOWERINGS
from akg.pytorch.nodes import arguments_of, tensors_of
from akg.pytorch.sizes import Unsupported, shape_of, size_of
from akg.pytorch.writer import TYPES, Writer

__all__ = ["LOWERINGS", "check", "lower"]


def lower(writer: Writer, node: Node, value_of: Callable[[Node], Any]) -> Any:
    """Writes a node's statements, and gives its Value or Values."""
    if node.target is operator.getitem:
        return value_of(node.args[0])[node.args[1]]
    arguments = map_arg(arguments_of(node), lambda each: value_of(each) if tensors_of(each) else _size(each))
    writer.node = node
    return LOWERINGS[node.target](writer, *arguments)


def check(node: Node, symbols: Collection[str]) -> None:
    """Raises Unsupported unless the node can be written, where these symbolic sizes are known."""
    if node.target not in LOWERINGS:
        raise Unsupported("akg has no such operator")
    sizes = [_size(each) for each in node.all_input_nodes if not tensors_of(each)]
    for tensor in (tensor for each in (node, *node.all_input_nodes) for tensor in tensors_of(each)):
        if tensor.dtype not in TYPES:
            raise Unsupported(f"akg has no {tensor.dtype}")
        if tensor.device.type != "cpu" or tensor.layout != torch.strided:
            raise Unsupported("it has a tensor that is sparse or not on the CPU")
        sizes += shape_of(tensor)
    if any(str(symbol) not in symbols for size in sizes for symbol in getattr(size, "free_symbols", ())):
        raise Unsupported("it has a number that changes from call to call, and is no size of an argument")
    if 0 in (size for each in (node, *node.all_input_nodes) for t in tensors_of(each)[:1] for size in shape_of(t)):
        raise Unsupported("it has an empty tensor")
    writer = Writer(columns=0)
    lower(writer, node, writer.input)
    for parameter in writer.inputs:
        str(parameter)  # its sizes, too, must have a spelling


def _size(node: Node) -> Any:
    if not isinstance(number := node.meta.get("val"), int | float | torch.SymInt | torch.SymFloat):
        raise Unsupported("it takes a number that is only known at run time")
    return size_of(number)
