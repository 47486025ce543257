"""Which arguments of a graph are weights, and one Weight for each frozen tensor across all graphs."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch._functorch._aot_autograd.descriptors import (
    AOTInput,
    BufferAOTInput,
    InputMutationAOTOutput,
    ParamAOTInput,
    PlainAOTInput,
)
from torch.fx import Graph, GraphModule, Node

from akg.backends.dlpack import array_at, host_array
from akg.importers.pytorch.nodes import is_mutation, symbols_of, tensors_of
from akg.runtime.weights import Weight

_Item = TypeVar("_Item")

_BUFFER = re.compile(r"\._buffers\[[^\]]*\]$")  # how Dynamo says that it found a tensor among a module's buffers

_weights: weakref.WeakKeyDictionary[Any, dict[Hashable, Weight]] = weakref.WeakKeyDictionary()  # by storage and view
_written: weakref.WeakSet[Any] = weakref.WeakSet()  # the storages that some graph writes
_caches: weakref.WeakSet[WeightCache[Any]] = weakref.WeakSet()


def find_weights(module: GraphModule) -> set[AOTInput]:
    """The parameters and buffers of one of Dynamo's graphs, as AOTAutograd will describe them.

    PyTorch's own list of static inputs will not do: it also has those that only keep their address, as a KV cache does.
    """
    arguments = [node.meta.get("grapharg") for node in module.graph.find_nodes(op="placeholder")]
    weights: set[AOTInput] = {
        PlainAOTInput(position)
        for position, argument in enumerate(arguments)
        if argument and (isinstance(argument.example, torch.nn.Parameter) or _is_buffer(argument.source))
    }
    # While Inductor's setting `freezing` is on, Dynamo makes all static inputs attributes of the graph instead.
    sources = getattr(module, "_param_name_to_source", {})
    weights.update(ParamAOTInput(name) for name, _ in module.named_parameters(remove_duplicate=False))
    weights.update(BufferAOTInput(name) for name, source in sources.items() if _is_buffer(source))
    return weights


def _is_buffer(source: Any) -> bool:
    return bool(source and _BUFFER.search(source.name))


def weight_inputs(graph: Graph, weights: Collection[AOTInput]) -> set[Node]:
    """In one of AOTAutograd's graphs: its constant tensors, and the inputs with these descriptions."""
    nodes = [node for node in graph.find_nodes(op="placeholder") if node.meta.get("desc") in weights]
    nodes += graph.find_nodes(op="get_attr")
    return {node for node in nodes if tensors_of(node) and not symbols_of(node)} - set(written_inputs(graph))


def written_inputs(graph: Graph) -> list[Node]:
    """Those that the graph overwrites, and those that AOTAutograd overwrites after the call with its results."""
    results = graph.output_node().meta.get("desc") or ()
    written = {result.mutated_input for result in results if isinstance(result, InputMutationAOTOutput)}
    nodes = [node for node in graph.find_nodes(op="placeholder") if node.meta.get("desc") in written]
    return nodes + [node.args[0] for node in graph.nodes if is_mutation(node)]


def note_writes(*tensors: torch.Tensor) -> None:
    """A graph is about to write these, so from now on every graph reads them at each call."""
    for tensor in tensors:
        if (storage := tensor.untyped_storage()) not in _written:
            _written.add(storage)
            if _weights.pop(storage, None):
                for cache in list(_caches):
                    cache.clear()


def weight_of(tensor: torch.Tensor) -> Weight | None:
    """None if some graph writes the tensor. The Weight is for use only while the tensor is at hand."""
    if (storage := tensor.untyped_storage()) in _written:
        return None
    views = _weights.setdefault(storage, {})
    view = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), tensor.is_neg()
    if view not in views:
        array = borrowed_view(tensor)
        views.setdefault(view, Weight(host_array(tensor.detach().cpu()) if array is None else array))
    return views[view]


def borrowed_view(tensor: torch.Tensor) -> Any:
    """An array of the tensor's memory, or None if that is a device's or does not hold its values.

    It does not own the storage, which it would keep alive for ever, so it is for use only while the tensor is at hand.
    """
    if not tensor.is_cpu or (array := host_array(tensor)).ctypes.data != tensor.data_ptr():
        return None
    return array_at(tensor.data_ptr(), None, array.shape, array.dtype, array.strides)


class WeightCache(Generic[_Item]):
    """Keeps what was made for a list of weights, until one of them is freed or written by a graph."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[_Item, list[Any]]] = {}
        _caches.add(self)

    def get(self, weights: Sequence[torch.Tensor], make: Callable[[], _Item]) -> _Item:
        """Dynamo's guards fix the weights' types, shapes and strides, so their places in memory tell them apart."""
        key = *map(torch._C._storage_address, weights), *map(torch.Tensor.data_ptr, weights)
        if (entry := self._entries.get(key)) is None:
            entries = self._entries
            watches = [weakref.ref(each.untyped_storage(), lambda _: entries.pop(key, None)) for each in weights]
            entry = entries[key] = make(), watches
        return entry[0]

    def clear(self) -> None:
        self._entries.clear()
