"""For inference: finds what depends on weights alone, and moves batch norms there."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import torch
from torch.fx import Graph, Node

from akg.pytorch.nodes import arguments_of, aten, derive, tensors_of
from akg.pytorch.sizes import shape_of


def find_constants(graph: Graph, weights: Iterable[Node], foldable: Collection[Node]) -> set[Node]:
    """The weights, and the foldable nodes that need nothing else."""
    constants = {node for node in weights if tensors_of(node) and _is_static(node)}
    for node in graph.nodes:
        if node in foldable and constants.issuperset(node.all_input_nodes) and _is_static(node):
            constants.add(node)
    return constants


def _is_static(node: Node) -> bool:
    return all(isinstance(size, int) for tensor in tensors_of(node) for size in shape_of(tensor))


def fold_into_convolutions(graph: Graph, constants: set[Node]) -> None:
    """Moves a constant factor or term for each channel, such as a batch norm's, into the convolution before it."""
    for convolution in graph.find_nodes(op="call_function", target=aten.convolution.default):
        while step := _affine_step(convolution, constants):
            x, weight, bias, *options = arguments_of(convolution)
            with graph.inserting_before(step):
                channels = derive(aten.view.default, step.args[1], [-1])
                bias = derive(step.target, bias, channels) if bias else None
                if step.target is aten.mul.Tensor:
                    shape = [-1] + [1] * (weight.meta["val"].dim() - 1)
                    weight = derive(aten.mul.Tensor, weight, derive(aten.view.default, channels, shape))
                else:
                    bias = bias or channels
            constants.update(each for each in (weight, bias) if each)
            step.prepend(convolution)
            convolution.args = (x, weight, bias, *options)
            step.replace_all_uses_with(convolution)
            graph.erase_node(step)


def _affine_step(convolution: Node, constants: set[Node]) -> Node | None:
    _, weight, bias, _, _, _, transposed, *_ = arguments_of(convolution)
    if len(convolution.users) != 1 or transposed or weight not in constants or (bias and bias not in constants):
        return None
    [step] = convolution.users
    if step.target not in (aten.mul.Tensor, aten.add.Tensor) or step.kwargs or step.args[1] not in constants:
        return None
    result, factor = convolution.meta["val"], step.args[1].meta["val"]
    is_wide = factor.dtype == result.dtype and result.dtype in (torch.float32, torch.float64)
    is_per_channel = shape_of(factor) == (shape_of(result)[1], *[1] * (result.dim() - 2))
    return step if is_wide and is_per_channel else None
