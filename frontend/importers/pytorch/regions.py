"""The call of a Region on PyTorch's tensors: in our kernels, or else, where they fail to compile, in PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from akg.backends.cpu.openmp import OpenMPTeam
from akg.dsl.errors import BoundsError, NonFiniteError
from akg.importers.pytorch.direct_calls import DirectCall, direct_call
from akg.importers.pytorch.fallback import run_in_pytorch
from akg.importers.pytorch.nodes import computes
from akg.importers.pytorch.options import BackendOptions
from akg.importers.pytorch.partition import Region
from akg.importers.pytorch.sizes import inverse, order_of
from akg.importers.pytorch.translation import translate
from akg.importers.pytorch.weights import WeightCache, borrowed_view, weight_of
from akg.runtime.foreign import converter_to_kind_of
from akg.runtime.graph_operators import GraphOperator

Call = Callable[[Sequence[torch.Tensor], Sequence[int]], Any]  # on the Region's inputs and the values of its symbols

_MOST_DIRECT_CALLS = 1024

_to_tensor: Any = converter_to_kind_of(torch.empty(0))
_threads = OpenMPTeam(torch._C.__file__)


class CompiledRegion:
    """`weights` are the graph's, and `folded` are its nodes that depend on frozen weights alone."""

    def __init__(
        self, region: Region, weights: Collection[Node], folded: Collection[Node], options: BackendOptions
    ) -> None:
        self._region, self._options = region, options
        self._translation = translate(region)
        self._orders = [_permutation(order_of(node.meta["val"])) for node in region.inputs]
        self._restorers = [_permutation(inverse(order_of(node.meta["val"]))) for node in region.results]
        positions = {node: position for position, node in enumerate(region.inputs)}
        tensors = {tensor.name: positions[node] for tensor, node in self._translation.tensors.items()}
        self._positions = {t.name: tensors[t.name] for t in self._translation.graph.inputs if t.name in tensors}
        self._weights = {name: n for name, n in self._positions.items() if region.inputs[n] in weights}
        self._operators: dict[frozenset[str], GraphOperator] = {}
        self.source = self._operator(self._weights if options.freeze else {}).source
        self._calls: WeightCache[Call] = WeightCache()
        self._failed: set[Hashable] = set()  # the values of the symbols for which PyTorch runs it
        computing = [node for node in region.nodes if computes(node)]
        self.folded = sum(node in folded for node in computing)  # these two are its part of the Report
        self.ours = len(computing) - self.folded

    def run(self, tensors: Sequence[torch.Tensor], sizes: tuple[int, ...]) -> Any:
        if sizes not in self._failed:
            try:
                return self._run_natively(tensors, sizes)
            except (BoundsError, NonFiniteError, MemoryError):
                raise
            except Exception as error:
                if self._options.strict:
                    raise
                self._give_up(sizes, error)
        return self._in_pytorch(tensors, sizes)

    def _run_natively(self, tensors: Sequence[torch.Tensor], sizes: Sequence[int]) -> Any:
        weights = [tensors[position] for position in self._weights.values()]
        call = self._calls.get(weights, lambda: self._bind(tensors)) if weights else self._call_without_weights
        with _threads:
            return call(tensors, sizes)

    @cached_property
    def _call_without_weights(self) -> Call:
        return self._bind(())

    def _bind(self, tensors: Sequence[torch.Tensor]) -> Call:
        """For the weights of one module. Dynamo gives the same graph to all the modules that look alike."""
        stored = {name: _permuted(tensors[n], self._orders[n]) for name, n in self._weights.items()}
        weights = {name: weight for name in stored if self._options.freeze and (weight := weight_of(stored[name]))}
        function = self._operator(weights).with_weights(weights)
        # A view of a weight that is not frozen shows every change too, and is much quicker to pass than a tensor.
        views = {name: borrowed_view(tensor) for name, tensor in stored.items() if name not in weights}
        varying = [(views.get(name), n, self._orders[n]) for name, n in self._positions.items() if name not in weights]
        carried = [list(self._region.symbols).index(symbol) for symbol in self._translation.sizes.values()]

        positions = [n if view is None else None for view, n, _ in varying] + [None] * len(carried)
        direct: dict[Sequence[int], DirectCall | None] = {}  # by the values of the symbols
        met: set[Sequence[int]] = set()

        def call(tensors: Sequence[torch.Tensor], sizes: Sequence[int]) -> Any:
            if (quick := direct.get(sizes)) and (results := quick(tensors)) is not None:
                return results
            arguments = [_permuted(tensors[n], order) if view is None else view for view, n, order in varying]
            arguments += [np.empty(sizes[n], bool) for n in carried]
            found = function(*arguments)
            found = found if isinstance(found, tuple) else () if found is None else (found,)
            results = [_as_promised(*each, self._region.device) for each in zip(found, self._restorers, strict=True)]
            if len(met) >= _MOST_DIRECT_CALLS:
                met.clear()
                direct.clear()
            if sizes not in met:  # many sizes, such as the length of a growing cache, never come again
                met.add(sizes)
            elif sizes not in direct:
                direct[sizes] = direct_call(function.plan_for(*arguments), arguments, positions, tensors, results)
            return results

        return call

    def _operator(self, weights: Mapping[str, Any]) -> GraphOperator:
        """With these inputs last."""
        if (key := frozenset(weights)) not in self._operators:
            graph = self._translation.graph
            inputs = tuple(sorted(graph.inputs, key=lambda tensor: tensor.name in weights))
            self._operators[key] = GraphOperator(replace(graph, inputs=inputs), self._options.settings)
        return self._operators[key]

    @cached_property
    def _in_pytorch(self) -> Call:
        return run_in_pytorch(self._region)

    def _give_up(self, sizes: Hashable, error: Exception) -> None:
        report, is_first = self._options.report, not self._failed
        self._failed.add(sizes)
        if is_first:
            report.ours -= self.ours
            report.folded -= self.folded
        report.add_failure(self._region.nodes if is_first else [], error)


def _permutation(order: Sequence[int]) -> tuple[int, ...] | None:
    """None for one that moves nothing."""
    return None if list(order) == sorted(order) else tuple(order)


def _permuted(tensor: torch.Tensor, order: Sequence[int] | None) -> torch.Tensor:
    return tensor if order is None else tensor.permute(order)


def _as_promised(result: Any, order: Sequence[int] | None, device: torch.device) -> torch.Tensor:
    """An ordinary tensor with PyTorch's strides. Autograd would forbid writing to one that it knows to be a view."""
    if isinstance(result, np.ndarray):  # the operator took no tensor
        result = _to_tensor(result).clone()
    if result.is_cpu and device.type != "cpu":  # nor any that was on the device
        result = result.to(device)
    return result if order is None else result.permute(order).detach()
