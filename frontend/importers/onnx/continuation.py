"""Runs what follows the first part of a split network."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from akg.compiler.shapes import Pattern
from akg.importers.onnx.host_control import Arrays, HostNode
from akg.importers.onnx.reading import Input, Network, own_name
from akg.importers.onnx.splitting import Split
from akg.runtime.arrays import element_type

Compiled = Callable[[Sequence[Any]], Any]  # takes a network's inputs, and gives its output or a tuple of several


def as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple) else [result]


class OpenNetwork:
    """A network with further inputs, whose types and shapes the calls show. A size is dynamic once it has changed."""

    def __init__(self, network: Network, undeclared: Sequence[str], compile: Callable[[Network], Compiled]) -> None:
        self._network, self._undeclared, self._compile = network, undeclared, compile
        self._names = [*(each.name for each in network.inputs), *undeclared]
        self._by_kinds: dict[Hashable, tuple[list[Input], Compiled]] = {}
        self._lock = threading.Lock()

    def __call__(self, arrays: Arrays) -> list[Any]:
        seen = [Input(name, element_type(name, arrays[name]), np.shape(arrays[name])) for name in self._undeclared]
        kinds = tuple((each.type, len(each.shape)) for each in seen)
        with self._lock:
            before, compiled = self._by_kinds.get(kinds, (seen, None))
            inputs = [replace(new, shape=_common(old, new)) for old, new in zip(before, seen, strict=True)]
            if compiled is None or inputs != before:
                compiled = self._compile(replace(self._network, inputs=[*self._network.inputs, *inputs]))
                self._by_kinds[kinds] = inputs, compiled
        return as_list(compiled([arrays[name] for name in self._names]))


def _common(old: Input, new: Input) -> Pattern:
    sizes = enumerate(zip(old.shape, new.shape, strict=True))
    return tuple(first if first == second else own_name(old.name, axis) for axis, (first, second) in sizes)


class Continuation:
    def __init__(self, split: Split, compile: Callable[[Network], Compiled]) -> None:
        def opened(network: Network, undeclared: Sequence[str]) -> OpenNetwork:
            return OpenNetwork(network, undeclared, compile)

        self._host_nodes = [HostNode(split.host, *each, opened) for each in split.host.numbered_nodes()]
        self._outputs, self._remainder = split.remainder.outputs, opened(split.remainder, split.from_host)

    def __call__(self, arrays: dict[str, Any]) -> None:
        """Adds the rest of the network's outputs to the first part's inputs and results."""
        for node in self._host_nodes:
            arrays.update(node(arrays))
        if self._outputs:
            arrays.update(zip(self._outputs, self._remainder(arrays), strict=True))
