"""What nodes read, also from within the graphs that are their attributes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import onnx

STANDARD_DOMAINS = ("", "ai.onnx")
# A model with one of these operators has a last input of this name, which differs from call to call.
RANDOM_OPERATORS = (
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)
RANDOM_STATE = "akg.random_state"


def kind_of_node(node: onnx.NodeProto) -> str:
    """The operator's name, after its domain unless that is ONNX's own."""
    return str(node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}")


def subgraphs_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH]


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for subgraph in subgraphs_of(node):
            yield from all_nodes(subgraph.node)


def names_read(node: onnx.NodeProto) -> list[str]:
    names = [*node.input, *(name for subgraph in subgraphs_of(node) for name in captured_names(subgraph))]
    return [name for name in dict.fromkeys(names) if name] + [RANDOM_STATE] * (node.op_type in RANDOM_OPERATORS)


def captured_names(graph: onnx.GraphProto) -> list[str]:
    """Those that a subgraph takes from the graphs around it."""
    own = {each.name for each in (*graph.input, *graph.initializer)}.union(*(node.output for node in graph.node))
    used = [*(name for node in graph.node for name in names_read(node)), *(each.name for each in graph.output)]
    return [name for name in dict.fromkeys(used) if name not in own]
