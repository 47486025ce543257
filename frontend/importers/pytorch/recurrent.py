"""Makes `nn.LSTM`, `nn.GRU` and `nn.RNN` trace as one node for each layer and direction, whatever the length.

PyTorch unrolls these layers while it traces, already in Dynamo. So we replace those decompositions with ones that call
our own operator.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from akg.importers.pytorch.early_decompositions import replace_decomposition

_CELLS = ("lstm", "gru", "rnn_tanh", "rnn_relu")


def _in_pytorch(cell: str, reverse: bool, x: Tensor, weights: list[Tensor], states: list[Tensor]) -> list[Tensor]:
    first = [state[None] for state in states]
    y, *last = getattr(torch, cell)(
        x.flip(0) if reverse else x, first if cell == "lstm" else first[0], weights, True, 1, 0.0, False, False, False
    )
    return [y.flip(0) if reverse else y, *(state[0] for state in last)]


def _dense(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors]


def _layer(cell: str, reverse: bool, x: Tensor, weights: list[Tensor], states: list[Tensor]) -> list[Tensor]:
    """Takes two matrices and two biases, and gives the state at every step, then the last states."""
    return _dense(_in_pytorch(cell, reverse, x, weights, states))


def _layer_backward(
    cell: str, reverse: bool, gradients: list[Tensor], y: Tensor, x: Tensor, weights: list[Tensor], states: list[Tensor]
) -> list[Tensor]:
    """Gives the gradients of x, the weights and the states."""
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):  # `torch.func` cannot differentiate its LSTM
        _, pull_back = torch.func.vjp(functools.partial(_in_pytorch, cell, reverse), x, weights, states)[:2]
        of_x, of_weights, of_states = pull_back(gradients)
    return _dense([of_x, *of_weights, *of_states])


def _results(cell: str, reverse: bool, x: Tensor, weights: list[Tensor], states: list[Tensor]) -> list[Tensor]:
    return [x.new_empty(x.shape[0], *states[0].shape), *_dense(states)]


def _gradients(cell: str, reverse: bool, gradients: Any, y: Tensor, x: Tensor, weights: Any, states: Any) -> Any:
    return _dense([x, *weights, *states])


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.cell, ctx.reverse, x, weights, states = inputs
    ctx.save_for_backward(output[0], x, *weights, *states)


def _backward(ctx: Any, gradients: list[Tensor]) -> tuple[Any, ...]:
    y, x, *rest = ctx.saved_tensors
    of_x, *of_rest = recurrent_layer_backward(ctx.cell, ctx.reverse, gradients, y, x, rest[:4], rest[4:])
    return None, None, of_x, of_rest[:4], of_rest[4:]


recurrent_layer = torch.library.custom_op("akg::recurrent_layer", _layer, mutates_args=())
recurrent_layer_backward = torch.library.custom_op("akg::recurrent_layer_backward", _layer_backward, mutates_args=())
recurrent_layer.register_fake(_results)
recurrent_layer_backward.register_fake(_gradients)
recurrent_layer.register_autograd(_backward, setup_context=_save)


def _stack_of_layers(cell: str, x: Tensor, initial: list[Tensor], parameters: list[Tensor], *options: Any) -> Any:
    has_biases, layers, dropout, is_training, is_bidirectional, batch_first = options
    count, directions = 4 if has_biases else 2, 2 if is_bidirectional else 1
    x, finals = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        x = torch.dropout(x, dropout, is_training) if layer and dropout else x
        sequences = []
        for direction in range(directions):
            number = layer * directions + direction
            weights = list(parameters[number * count : (number + 1) * count])
            weights += [x.new_zeros(len(weights[0]))] * (4 - count)
            y, *last = recurrent_layer(cell, direction == 1, x, weights, [state[number] for state in initial])
            sequences.append(y)
            finals.append(last)
        x = torch.cat(sequences, 2) if is_bidirectional else sequences[0]
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*finals, strict=True))


def _decompose(cell: str, x: Tensor, hidden: Any, *rest: Any) -> Any:
    initial = list(hidden) if cell == "lstm" else [hidden]
    is_uniform = all(each.dtype == x.dtype for each in (*initial, *rest[0])) and not torch.is_autocast_enabled("cpu")
    is_projected = initial[0].shape[2] != initial[-1].shape[2]
    if x.is_cpu and x.is_floating_point() and is_uniform and not is_projected:
        return _stack_of_layers(cell, x, initial, *rest)
    return NotImplemented


for _cell in _CELLS:
    replace_decomposition(getattr(torch.ops.aten, _cell).input, functools.partial(_decompose, _cell))
