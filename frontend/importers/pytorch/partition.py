"""Decides who runs each node, and cuts a graph into as few of our operators as PyTorch's nodes allow."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._prims_common import is_non_overlapping_and_dense_or_false
from torch.fx import Graph, Node

from akg.importers.pytorch.aten import check
from akg.importers.pytorch.counting import count_first
from akg.importers.pytorch.nodes import aten, find_symbols, is_mutation, is_view, symbols_of, tensors_of
from akg.importers.pytorch.sizes import Unsupported

# These see a tensor's whole storage.
_STORAGE_READERS = {aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default}
# In PyTorch their results have a copy of the first operand's storage, with its gaps and its offset. Ours are dense.
_STORAGE_COPIERS = {aten.slice_scatter.default, aten.select_scatter.default, aten.copy.default}


@dataclass(frozen=True)
class Region:
    """Nodes that become one operator."""

    nodes: list[Node]  # in the graph's order, with the views that they read and the copies into mutated inputs
    inputs: list[Node]  # tensors
    symbols: dict[Any, Node]  # the SymPy symbols in its shapes and numbers, each with a node that gives its value
    results: list[Node]
    device: torch.device  # of its results


class Partition:
    """Stages alternate: PyTorch runs the even ones, and each odd one is a Region.

    A view that we support belongs to no stage. Whoever needs it takes it anew from its base, so that PyTorch sees the
    aliases that it expects, and our kernels copy nothing.
    """

    def __init__(self, graph: Graph, device_type: str) -> None:
        self.graph, self.symbols = graph, count_first(graph) | find_symbols(graph)
        devices = (tensor.device for node in graph.nodes for tensor in tensors_of(node))
        self.device = next((device for device in devices if device.type == device_type), torch.device("cpu"))
        self.supported: set[Node] = set()
        self.refused: dict[Node, str] = {}  # with the reasons
        self.failed: dict[Node, Exception] = {}  # those that should have been supported
        self._sort()
        self.stages = self._find_stages()
        self._place_mutations()
        self.stages[graph.output_node()] = self._last_stage()

    def base(self, node: Node) -> Node:
        while node in self.supported and is_view(node):
            node = node.args[0]
        return node

    def region(self, members: Sequence[Node]) -> Region:
        """That of all the nodes of one stage, without those that no later stage needs."""
        stage = self.stages[members[0]]
        later = (node for node, other in self.stages.items() if other > stage)
        needed = {self.base(each) for node in later for each in node.all_input_nodes}
        results = [node for node in members if node in needed]
        nodes, inputs, waiting = set(), set(), [*results, *filter(is_mutation, members)]
        while waiting:
            if (node := waiting.pop()) not in nodes and tensors_of(node):
                if node in self.supported and self.stages.get(node, stage) == stage:
                    nodes.add(node)
                    waiting += node.all_input_nodes
                else:
                    inputs.add(node)
        used = {symbol for node in nodes for each in (node, *node.all_input_nodes) for symbol in symbols_of(each)}
        symbols = {symbol: node for symbol, node in self.symbols.items() if symbol in used}
        return Region(sorted(nodes), sorted(inputs), symbols, results, self.device)

    def find_folded(self, weights: Collection[Node]) -> set[Node]:
        """These weights, and our nodes that need some of them and nothing that changes from call to call."""
        constant, folded = set(weights), set(weights)
        for node in self.graph.nodes:
            if node in self.supported and constant.issuperset(node.all_input_nodes):
                constant.add(node)
                if not folded.isdisjoint(node.all_input_nodes):
                    folded.add(node)
        return folded

    def _sort(self) -> None:
        exposed = self._find_exposed_storages()
        for node in self.graph.nodes:
            if node.op != "call_function":
                continue
            try:
                if node in exposed and node.target in _STORAGE_COPIERS:
                    raise Unsupported("as_strided reads its storage")
                if not (node.target is operator.getitem and node.args[0] in self.supported):
                    check(node, self.symbols, self.device)
                self.supported.add(node)
            except Unsupported as reason:
                self.refused[node] = str(reason)
            except Exception as error:
                self.failed[node] = error

    def _find_exposed_storages(self) -> set[Node]:
        """The nodes whose storage, or a copy of it, is read by position."""
        exposed: set[Node] = set()
        for node in reversed(self.graph.nodes):
            passes_on = node in exposed and (is_view(node) or node.target in _STORAGE_COPIERS)
            if passes_on or node.target in _STORAGE_READERS:
                exposed.add(node.args[0])
        return exposed

    def _find_stages(self) -> dict[Node, int]:
        """Each node goes as early as it can, but PyTorch's that have effects, as random ones do, keep their order."""
        stages: dict[Node, int] = {}
        views: dict[Node, int] = {}  # the stages from which they can be taken
        latest = 0
        for node in self.graph.nodes:
            ours, needed = node in self.supported, node.all_input_nodes
            if ours:  # our operators work sizes out for themselves, from the symbols
                symbols = [self.symbols.get(symbol) for each in (node, *needed) for symbol in symbols_of(each)]
                needed = [*filter(tensors_of, needed), *filter(None, symbols)]
            stage = max((stages.get(each, views.get(each, 0)) for each in needed), default=0)
            if ours and is_view(node):
                views[node] = stage
                continue
            stages[node] = stage + (stage % 2 != ours)
            if not ours and node.op != "placeholder" and node.is_impure():
                stages[node] = latest = max(latest, stages[node])
        return stages

    def _place_mutations(self) -> None:
        """An input is overwritten by the Region that computes its new values if that is safe, or else at the end."""
        last = self._last_stage()
        for node in filter(is_mutation, self.graph.nodes):
            if self._can_update(node):
                self.stages[node] = self.stages[self.base(node.args[1])]
                self.supported.add(node)
                del self.refused[node]
            else:
                self.stages[node] = last

    def _can_update(self, copy: Node) -> bool:
        if copy.target is not aten.copy_.default or copy.users:
            return False
        target, source = copy.args[0], self.base(copy.args[1])
        if source not in self.supported or not is_non_overlapping_and_dense_or_false(target.meta["val"]):
            return False
        waiting = [user for user in target.users if user is not copy]
        while waiting:
            reader = waiting.pop()
            if reader.op == "output" or (reader not in self.supported and tensors_of(reader)):
                return False  # What PyTorch makes of the input might be a view of it, and be read at any time.
            if is_view(reader):
                waiting += reader.users
            elif self.stages[reader] > self.stages[source]:
                return False
        return target.meta["val"].dtype is source.meta["val"].dtype

    def _last_stage(self) -> int:
        """A new one for PyTorch."""
        return max(self.stages.values()) + 2 & ~1
