"""A Region as PyTorch runs it, for when we cannot."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node

from akg.importers.pytorch.partition import Region
from akg.importers.pytorch.sizes import expression_of


def run_in_pytorch(region: Region) -> Callable[..., Any]:
    """A function from the Region's inputs and the values of its symbols, as two sequences, to its results."""
    graph = Graph()
    copies = {node: graph.placeholder(f"input_{n}") for n, node in enumerate(region.inputs)}
    sizes = graph.placeholder("sizes")

    def copy_of(node: Node) -> Node:
        if node not in copies:  # a number
            copies[node] = graph.call_function(_evaluator(node.meta["val"], list(region.symbols)), (sizes,))
        return copies[node]

    for node in region.nodes:
        copies[node] = graph.node_copy(node, copy_of)
    graph.output([copies[node] for node in region.results])
    forward = GraphModule(torch.nn.Module(), graph).forward
    return lambda inputs, values: forward(*inputs, values)


def _evaluator(number: Any, symbols: Sequence[Any]) -> Callable[[Sequence[int]], int | float]:
    expression, kind = sympy.sympify(expression_of(number)), int if isinstance(number, int | torch.SymInt) else float

    def evaluate(values: Sequence[int]) -> int | float:
        return kind(expression.xreplace(dict(zip(symbols, map(sympy.Integer, values), strict=True))))

    return evaluate
