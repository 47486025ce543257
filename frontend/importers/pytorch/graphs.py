"""Compiles one of AOTAutograd's graphs, which have nothing above ATen, and mutate only their inputs, at the end."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import groupby
from typing import Any

from torch._functorch._aot_autograd.descriptors import AOTInput
from torch.fx import Graph, GraphModule, Node

from akg.compiler.compilation import find_provider
from akg.importers.pytorch.nodes import computes
from akg.importers.pytorch.options import BackendOptions
from akg.importers.pytorch.partition import Partition, Region
from akg.importers.pytorch.regions import CompiledRegion
from akg.importers.pytorch.report import Report
from akg.importers.pytorch.weights import note_writes, weight_inputs, written_inputs


def compile_graph(
    module: GraphModule, weights: Collection[AOTInput], options: BackendOptions
) -> tuple[Callable[..., Any], Report]:
    """`weights` are those of `find_weights`."""
    assembly = _Assembly(module.graph, weights, options)
    return GraphModule(module, assembly.outer).forward, assembly.report


class _Assembly:
    """Builds the graph that PyTorch runs: its own nodes, and a call for each Region."""

    def __init__(self, original: Graph, weights: Collection[AOTInput], options: BackendOptions) -> None:
        self.outer, self.report, self._options = Graph(), Report(graphs=1), options
        self._copies: dict[Node, Node] = {}
        graph = Graph()
        graph.output(graph.graph_copy(original, {})).meta.update(original.output_node().meta)
        provider = find_provider(options.settings.target)
        partition = Partition(graph, provider.backend.device_type(provider.target))
        self._weights = weight_inputs(graph, weights)
        self._folded = partition.find_folded(self._weights if options.freeze else ())
        self.report.left.update((str(node.target), why) for node, why in partition.refused.items() if computes(node))
        for node, error in partition.failed.items():
            self._fail([node], error)
        self._copy(graph.find_nodes(op="placeholder"))
        if written := written_inputs(graph):
            self.outer.call_function(note_writes, self._copy(written))
        for _, stage in groupby(sorted(partition.stages, key=partition.stages.__getitem__), partition.stages.get):
            if (nodes := list(stage))[0] not in partition.supported:
                self._copy(nodes)
            elif (region := partition.region(nodes)).nodes:
                self._call(region)

    def _copy(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(map(self._copy_of, nodes))

    def _copy_of(self, node: Node) -> Node:
        if node not in self._copies:
            self._copies[node] = self.outer.node_copy(node, self._copy_of)
        return self._copies[node]

    def _call(self, region: Region) -> None:
        try:
            compiled = CompiledRegion(region, self._weights, self._folded, self._options)
        except Exception as error:
            self._fail(region.nodes, error)
            self._copy(region.nodes)
            return
        self.report.add(Report(ours=compiled.ours, folded=compiled.folded, sources=[compiled.source]))
        call = self.outer.call_function(compiled.run, (self._copy(region.inputs), self._copy(region.symbols.values())))
        for position, node in enumerate(region.results):
            self._copies[node] = self.outer.call_function(operator.getitem, (call, position))

    def _fail(self, nodes: Sequence[Node], error: Exception) -> None:
        if self._options.strict:
            raise error
        self.report.add_failure(nodes, error)
