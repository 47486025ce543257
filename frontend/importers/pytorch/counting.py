"""Splits `nonzero` and indexing by a mask in two: a count, and work whose sizes then are known."""

from __future__ import annotations

from typing import Any

import sympy
import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from akg.importers.pytorch.nodes import aten, symbols_of, tensors_of
from akg.importers.pytorch.sizes import expression_of


def count_first(graph: Graph) -> dict[Any, Node]:
    """Gives the SymPy symbol of each count, with the node that reads it."""
    counts: dict[Any, Node] = {}
    for node in list(graph.nodes):
        mask = node.args[0] if node.target is aten.nonzero.default else _only_mask(node)
        if mask is None:
            continue
        known = counts.keys() | {symbol for each in node.all_input_nodes for symbol in symbols_of(each)}
        sizes = [size for size in tensors_of(node)[0].shape if isinstance(expression_of(size), sympy.Symbol)]
        if not (new := [size for size in sizes if expression_of(size) not in known]):
            continue
        with graph.inserting_before(node):
            total = _add(node, aten.sum.default, _add(node, aten.ne.Scalar, mask, 0))
            count = counts[expression_of(new[0])] = graph.call_function(aten._local_scalar_dense.default, (total,))
            count.meta["val"] = new[0]
            if node.target is aten.nonzero.default:
                continue
            places, keys = _add(node, aten.nonzero_static.default, mask, size=count), list(node.args[1])
            columns = [_add(node, aten.select.int, places, 1, axis) for axis in range(mask.meta["val"].dim())]
            node.update_arg(1, keys[: keys.index(mask)] + columns)
    return counts


def _only_mask(node: Node) -> Any:
    keys = [key for key in node.args[1] if key is not None] if node.target is aten.index.Tensor else []
    is_mask = len(keys) == 1 and keys[0].meta["val"].dtype is torch.bool and keys[0].meta["val"].dim()
    return keys[0] if is_mask else None


def _add(origin: Node, target: Any, *positional: Any, **named: Any) -> Node:
    node = origin.graph.call_function(target, positional, named)
    examples, named_examples = map_arg((positional, named), lambda each: each.meta["val"])
    node.meta.update(val=target(*examples, **named_examples), stack_trace=origin.meta.get("stack_trace"))
    return node
