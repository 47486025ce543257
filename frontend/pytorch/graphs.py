"""Compiles one of AOTAutograd's graphs, which have neither mutation nor anything above ATen."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from akg.compilation import find_provider
from akg.pytorch.nodes import computes
from akg.pytorch.partition import Partition
from akg.pytorch.regions import Region, write_region
from akg.pytorch.report import Report
from akg.settings import Settings


def compile_graph(
    module: GraphModule, weights: Sequence[int] | None, options: dict[str, Any]
) -> tuple[Callable[..., Any], Report]:
    """`weights` are the positions of the arguments that seldom change, or None if nothing is to be folded."""
    graph = Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    placeholders = graph.find_nodes(op="placeholder")
    partition = Partition(graph, None if weights is None else [placeholders[position] for position in weights])
    report = _count(partition)
    matrix = find_provider(Settings().updated(**options).target).target.matrix
    columns = matrix.columns if matrix and matrix.packs else 0

    outer = Graph()
    copies: dict[Node, Node] = {}

    def copy_of(node: Node) -> Node:
        if node not in copies:
            copies[node] = outer.node_copy(node, copy_of)
        return copies[node]

    for _, members in groupby(sorted(partition.stages, key=partition.stages.__getitem__), partition.stages.get):
        nodes = list(members)
        if nodes[0] not in partition.supported:
            for node in nodes:
                copy_of(node)
        elif (text := write_region(partition, nodes, columns)).outputs:
            region = Region(partition, text, options)
            report.sources.append(text.source)
            call = outer.call_function(region.run, map_arg(region.arguments, copy_of))
            copies |= {node: outer.call_function(operator.getitem, (call, n)) for n, node in enumerate(region.results)}
    return GraphModule(module, outer).forward, report


def _count(partition: Partition) -> Report:
    nodes = list(filter(computes, partition.graph.nodes))
    left = Counter((str(node.target), partition.refused[node]) for node in nodes if node in partition.refused)
    folded = sum(node in partition.constants for node in nodes)
    return Report(graphs=1, ours=len(nodes) - folded - left.total(), folded=folded, left=left)
