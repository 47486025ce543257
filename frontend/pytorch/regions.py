"""One stage of a graph as one operator, and the call of it on PyTorch's tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from akg.backends.cpu.openmp import OpenMPTeam
from akg.backends.dlpack import host_array
from akg.foreign import converter_to_kind_of
from akg.loading import loads
from akg.pytorch.aten import lower
from akg.pytorch.partition import Partition
from akg.pytorch.sizes import inverse
from akg.pytorch.weights import Folded
from akg.pytorch.writer import Text, Writer

_to_tensor: Any = converter_to_kind_of(torch.empty(0))
_threads = OpenMPTeam(torch._C.__file__)


def write_region(partition: Partition, nodes: Sequence[Node], columns: int) -> Text:
    writer = Writer(columns)
    values: dict[Node, Any] = {}

    def value_of(node: Node) -> Any:
        if node not in values:
            if node in partition.constants or partition.base(node) is node:
                values[node] = writer.input(node, is_weight=node in partition.constants)
            else:
                values[node] = lower(writer, node, value_of)
        return values[node]

    for node in nodes:
        values[node] = lower(writer, node, value_of)
    stage = partition.stages[nodes[0]]
    later = (node for node, other in partition.stages.items() if other > stage)
    needed = {partition.base(each) for node in later for each in node.all_input_nodes}
    return writer.finish({node: values[node] for node in nodes if node in needed}, partition.symbols)


class Region:
    """Takes the values of the nodes `arguments`, and gives those of `results`."""

    def __init__(self, partition: Partition, text: Text, options: dict[str, Any]) -> None:
        self._operator = loads(text.source, **options).graph
        self._folded = Folded(text.constants)
        self._orders = [parameter.order for parameter in text.inputs]
        self._restorers = [inverse(parameter.order) for parameter in text.outputs]  # give the promised strides
        self.arguments = (
            [parameter.node for parameter in text.inputs],
            [partition.symbols[symbol] for symbol in text.carried],
            self._folded.weights,
        )
        self.results = [parameter.node for parameter in text.outputs]

    def run(self, tensors: Sequence[Any], sizes: Sequence[int], weights: Sequence[Any]) -> list[torch.Tensor]:
        arrays = [host_array(tensor).transpose(order) for tensor, order in zip(tensors, self._orders, strict=True)]
        with _threads:
            results = self._operator(*arrays, *(np.empty(size, bool) for size in sizes), *self._folded(weights))
        results = results if isinstance(results, tuple) else (results,)
        return [_to_tensor(array.transpose(back)) for array, back in zip(results, self._restorers, strict=True)]
