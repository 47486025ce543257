"""Keeps what was computed from weights for as long as they stay the same.

A tensor's version misses writes through `.data`. So its storage is also marked copy-on-write, with no second owner:
PyTorch then clears the mark, at no cost, before anything in it writes there. Memory that PyTorch does not own, such as
a mapped file, cannot be marked, and is sampled instead.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.fx.node import map_arg

from akg.backends.dlpack import host_array
from akg.pytorch.writer import Parameter

_SAMPLES = 16

_serials = itertools.count()
# For each storage, a number that changes whenever its mark is found cleared. Graphs that share a weight share this.
_marks: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def _watch(weight: torch.Tensor) -> Callable[[torch.Tensor], bool]:
    """A test of whether a tensor is this one, with the contents that it has now."""
    storage = weight.untyped_storage()
    is_owned = storage.resizable() and not storage.is_shared()
    sample = np.empty(0) if is_owned else _sample(weight)
    if storage not in _marks or (is_owned and not torch._C._is_cow_tensor(weight)):
        _marks[storage] = next(_serials)
    if is_owned:
        torch._lazy_clone(weight)
    stamp, contents = _stamp(weight), sample.tobytes()
    return lambda tensor: _stamp(tensor) == stamp and sample.tobytes() == contents


def _stamp(weight: torch.Tensor) -> Hashable:
    version = 0 if weight.is_inference() else weight._version
    mark = _marks.get(weight.untyped_storage())
    return mark, torch._C._is_cow_tensor(weight), weight.storage_offset(), version


def _sample(weight: torch.Tensor) -> Any:
    """A view of a few elements, spread over the tensor."""
    array = host_array(weight)
    flat = array.transpose(np.argsort(array.strides)[::-1]).reshape(-1)
    return flat[:: max(1, flat.size // _SAMPLES) | 1] if np.shares_memory(flat, array) else array


class Folded:
    """The arrays for an operator's constant parameters."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self._parameters = parameters
        known: dict[Node, dict[Node, None]] = {}
        self._sources = [_sources(parameter.node, known) for parameter in parameters]
        self.weights = list({weight: None for sources in self._sources for weight in sources})
        self._kept: dict[int, tuple[list[Any], list[Any]]] = {}  # by module, since identical ones share a graph

    def __call__(self, weights: Sequence[torch.Tensor]) -> list[Any]:
        with _lock:
            if (key := id(weights[0]) if weights else 0) not in self._kept:
                self._kept[key] = [None] * len(weights), [None] * len(self._parameters)
                if weights:
                    weakref.finalize(weights[0], self._kept.pop, key)
            tests, arrays = self._kept[key]
            changed = [n for n, test in enumerate(tests) if not (test and test(weights[n]))]
            if changed or (arrays and arrays[0] is None):
                self._refresh(arrays, weights, {self.weights[n] for n in changed})
                # Last, since reading a weight may clear its mark. That includes weights that had not changed.
                tests[:] = map(_watch, weights)
            return list(arrays)

    def _refresh(self, arrays: list[Any], weights: Sequence[torch.Tensor], changed: set[Node]) -> None:
        given = dict(zip(self.weights, weights, strict=True))
        with torch.no_grad():
            for position, (parameter, sources) in enumerate(zip(self._parameters, self._sources, strict=True)):
                if arrays[position] is None or not changed.isdisjoint(sources):
                    tensor = _evaluate(parameter.node, dict(given))
                    arrays[position] = host_array(tensor.permute(parameter.order).contiguous())


def _sources(node: Node, known: dict[Node, dict[Node, None]]) -> dict[Node, None]:
    if node not in known:
        found = {source: None for each in node.all_input_nodes for source in _sources(each, known)}
        known[node] = {node: None} if node.op == "placeholder" else found
    return known[node]


def _evaluate(node: Node, values: dict[Node, Any]) -> Any:
    if node not in values:
        arguments, named = map_arg((node.args, node.kwargs), lambda each: _evaluate(each, values))
        values[node] = node.target(*arguments, **named)
    return values[node]
