"""Decides who runs each node, and cuts a graph into as few of our operators as PyTorch's nodes allow."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from torch.fx import Graph, Node

from akg.pytorch.aten import check
from akg.pytorch.folding import find_constants, fold_into_convolutions
from akg.pytorch.nodes import find_symbols, is_view, tensors_of
from akg.pytorch.sizes import Unsupported


class Partition:
    """Stages alternate: PyTorch runs the even ones, and each odd one is an operator of ours.

    A view that we support belongs to no stage. Whoever needs it takes it anew from its base, so that PyTorch sees the
    aliases that it expects, and our kernels copy nothing. `weights` is None in training, where nothing is folded.
    """

    def __init__(self, graph: Graph, weights: Sequence[Node] | None) -> None:
        self.graph, self.symbols = graph, find_symbols(graph)
        self.refused: dict[Node, str] = {}  # with the reasons
        self.supported: set[Node] = set()
        self.constants: set[Node] = set()
        self._sort()
        if weights is not None:
            fold_into_convolutions(graph, self._find_constants(weights))
            self._sort()
            self.constants = self._find_constants(weights)
        self.exposed = self._find_exposed()
        self.stages = self._find_stages()

    def base(self, node: Node) -> Node:
        while node in self.supported and is_view(node):
            node = node.args[0]
        return node

    def _sort(self) -> None:
        for node in self.graph.nodes:
            if node.op != "call_function" or node in self.supported or node in self.refused:
                continue
            if node.target is operator.getitem and node.args[0] in self.supported:
                self.supported.add(node)
                continue
            try:
                check(node, self.symbols)
                self.supported.add(node)
            except Unsupported as reason:
                self.refused[node] = str(reason)

    def _find_exposed(self) -> set[Node]:
        """The tensors that PyTorch's nodes or the caller see, directly or through views."""
        outside = (node for node in self.graph.nodes if node not in self.supported)
        return {self.base(each) for node in outside for each in node.all_input_nodes if tensors_of(each)}

    def _find_constants(self, weights: Sequence[Node]) -> set[Node]:
        """What is exposed is computed at every call, since whoever gets it may write to it."""
        return find_constants(self.graph, weights, self.supported - self._find_exposed())

    def _find_stages(self) -> dict[Node, int]:
        """Each node goes as early as it can, but PyTorch's that have effects, as random ones do, keep their order."""
        stages: dict[Node, int] = {}
        latest = 0
        for node in self.graph.nodes:
            ours = node in self.supported
            if ours and (node in self.constants or is_view(node)):
                continue
            # Our operators work sizes out for themselves.
            needed = [self.base(each) for each in node.all_input_nodes if tensors_of(each) or not ours]
            stage = max((stages.get(each, 0) for each in needed), default=0)
            stages[node] = stage + (stage % 2 != ours)
            if not ours and node.op != "placeholder" and node.is_impure():
                stages[node] = latest = max(latest, stages[node])
        stages[self.graph.output_node()] = max(stages.values()) + 2 & ~1
        return stages
