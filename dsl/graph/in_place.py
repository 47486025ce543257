"""Finds the scatters that may write straight into an updated input, as into a KV cache, instead of into a copy."""

from __future__ import annotations

from collections import defaultdict

from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.graph import Graph, GraphNode, OperatorCall, Scatter, operands_of


def scatters_in_place(graph: Graph) -> dict[Scatter, Tensor]:
    """Each with its input. Together they lead from the input's old elements to its new ones."""
    positions = {node: position for position, node in enumerate(graph.nodes)}
    scatters = {node.result: node for node in graph.nodes if isinstance(node, Scatter)}
    readers: dict[Tensor, list[GraphNode]] = defaultdict(list)
    for node in graph.nodes if graph.updates else ():
        for operand in operands_of(node):
            readers[operand].append(node)

    def may_overwrite_base(scatter: Scatter) -> bool:
        others = list(readers[scatter.base])
        others.remove(scatter)
        return (
            scatter.base not in (*graph.outputs, *graph.updates.values())
            # A call may give a view, which is read later. A half float is summed in a wider copy.
            and all(positions[node] < positions[scatter] and not isinstance(node, OperatorCall) for node in others)
            and not (scatter.combine and scatter.result.type.is_half)
        )

    found: dict[Scatter, Tensor] = {}
    for target, value in graph.updates.items():
        chain = []
        while value in scatters and may_overwrite_base(scatters[value]):
            chain.append(scatters[value])
            value = scatters[value].base
        if value is target:
            found |= dict.fromkeys(chain, target)
    return found
