"""Reading graphs of ATen operators."""

from __future__ import annotations

import operator
import re
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node

from akg.dsl.ir.node import memoised
from akg.importers.pytorch.sizes import expression_of, symbols_in

aten = torch.ops.aten

_FRAME = re.compile(r'File "(.+)", line (\d+)')
# Its files here, or wherever an exported model was traced.
_PYTORCH = re.compile(rf"(^{re.escape(torch.__path__[0])}|-packages[/\\]torch)[/\\]")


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


def is_mutation(node: Node) -> bool:
    """Such nodes come last in a graph. Each overwrites an input, its first argument."""
    is_mutable = isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
    return is_mutable and bool(node.args) and getattr(node.args[0], "op", None) == "placeholder"


def tensors_of(node: Node) -> list[torch.Tensor]:
    """Stand-ins for the node's results, with their shapes, types and strides."""
    example = node.meta.get("val")
    return [each for each in (example if isinstance(example, list | tuple) else [example]) if torch.is_tensor(each)]


def computes(node: Node) -> bool:
    """Whether it does work, unlike a view, an allocation, a seed, arithmetic on sizes or a store into an input."""
    allocations = (aten.empty, aten.empty_strided, aten.empty_permuted, aten.new_empty_strided)
    is_idle = node.target is operator.getitem or getattr(node.target, "overloadpacket", None) in allocations
    is_idle |= node.target is aten.randint.default and {str(user.target) for user in node.users} == {
        "akg.random.default"
    }
    return node.op == "call_function" and not (is_idle or is_view(node) or is_mutation(node)) and bool(tensors_of(node))


def place_of(node: Node) -> str:
    """How errors name a node: with the innermost line of its stack trace that is not PyTorch's own, if there is one."""
    return f"{_users_line(node.meta.get('stack_trace') or '')}node {node.name} ({node.target})"


@memoised
def _users_line(stack_trace: str) -> str:
    frames = _FRAME.findall(stack_trace)
    own = next((frame for frame in reversed(frames) if not _PYTORCH.search(frame[0])), None)
    return "{}:{}: ".format(*own or frames[-1]) if frames else ""


def symbols_of(node: Node) -> set[Any]:
    """The SymPy symbols in a node's number, or in the shapes of its tensors."""
    return symbols_in(node.meta.get("val"), *(size for tensor in tensors_of(node) for size in tensor.shape))


def find_symbols(graph: Graph) -> dict[Any, Node]:
    """For each symbolic size that the graph's arguments give, a node with its value. It is added if need be."""
    found: dict[Any, Node] = {}
    placeholders = graph.find_nodes(op="placeholder")
    dimensions = {expression_of(size) for node in graph.nodes for tensor in tensors_of(node) for size in tensor.shape}
    for node in placeholders:
        if isinstance(size := expression_of(node.meta.get("val")), sympy.Symbol):
            if size.is_integer and (size.is_nonnegative or size in dimensions):
                found.setdefault(size, node)
    for node in placeholders:
        for axis, size in (pair for tensor in tensors_of(node) for pair in enumerate(tensor.shape)):
            if isinstance(symbol := expression_of(size), sympy.Symbol) and symbol not in found:
                with graph.inserting_after(placeholders[-1]):
                    found[symbol] = graph.call_function(aten.sym_size.int, (node, axis))
                found[symbol].meta["val"] = size
    return found
