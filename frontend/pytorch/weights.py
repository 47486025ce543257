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


def _is_owned(storage: Any) -> bool:
    """A storage stops being resizable once NumPy has been given a view of it."""
    return bool(storage.resizable() and not storage.is_shared())


def _notice_writes(weight: torch.Tensor) -> None:
    storage = weight.untyped_storage()
    if storage not in _marks or (_is_owned(storage) and not torch._C._is_cow_tensor(weight)):
        _marks[storage] = next(_serials)


def _watch(weight: torch.Tensor) -> Callable[[torch.Tensor], bool]:
    """A test of whether a tensor is this one, with the contents that it has now."""
    if _is_owned(weight.untyped_storage()):
        torch._lazy_clone(weight)
        sample = np.empty(0)
    else:
        sample = _sample(weight)
    stamp, contents = _stamp(weight), sample.tobytes()
    return lambda tensor: _stamp(tensor) == stamp and sample.tobytes() == contents


def _stamp(weight: torch.Tensor) -> Hashable:
    version = 0 if weight.is_inference() else weight._version
    place = torch._C._data_address(weight), weight.storage_offset()  # `data_ptr` would clear the mark
    return _marks.get(weight.untyped_storage()), torch._C._is_cow_tensor(weight), place, version


def _sample(weight: torch.Tensor) -> Any:
    """A view of a few elements, spread over the tensor."""
    array = host_array(weight)
    flat = array.transpose(np.argsort(array.strides)[::-1]).reshape(-1)
    return flat[:: max(1, flat.size // _SAMPLES) | 1] if np.shares_memory(flat, array) else array


class Folded:
    """The arrays for an operator's constant parameters."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self._recipes = [(parameter, _ancestry(parameter.node)) for parameter in parameters]
        self.weights = sorted({node for _, nodes in self._recipes for node in nodes if node.op == "placeholder"})
        self._kept: dict[int, tuple[list[Any], list[Any]]] = {}  # by module, since identical ones share a graph

    def __call__(self, weights: Sequence[torch.Tensor]) -> list[Any]:
        with _lock:
            if (key := id(weights[0]) if weights else 0) not in self._kept:
                self._kept[key] = [None] * len(weights), [None] * len(self._recipes)
                if weights:
                    weakref.finalize(weights[0], self._kept.pop, key)
            tests, arrays = self._kept[key]
            changed = {self.weights[n] for n, test in enumerate(tests) if not (test and test(weights[n]))}
            if changed or (arrays and arrays[-1] is None):
                # Reading a weight may clear its mark too, which other graphs must not take for a write.
                for weight in weights:
                    _notice_writes(weight)
                self._refresh(arrays, dict(zip(self.weights, weights, strict=True)), changed)
                tests[:] = map(_watch, weights)
            return list(arrays)

    def _refresh(self, arrays: list[Any], weights: dict[Node, torch.Tensor], changed: set[Node]) -> None:
        with torch.no_grad():
            for position, (parameter, nodes) in enumerate(self._recipes):
                if arrays[position] is None or not changed.isdisjoint(nodes):
                    arrays[position] = host_array(_evaluate(nodes, weights).permute(parameter.order).contiguous())


def _ancestry(node: Node) -> list[Node]:
    """All that the node needs, in the graph's order, and then itself."""
    found, waiting = {node}, [node]
    while waiting:
        new = set(waiting.pop().all_input_nodes) - found
        found |= new
        waiting += new
    return sorted(found)


def _evaluate(nodes: Sequence[Node], weights: dict[Node, torch.Tensor]) -> torch.Tensor:
    values: dict[Node, Any] = {}
    for node in nodes:
        arguments, named = map_arg((node.args, node.kwargs), values.__getitem__)
        values[node] = weights[node] if node in weights else node.target(*arguments, **named)
    return values[nodes[-1]]
