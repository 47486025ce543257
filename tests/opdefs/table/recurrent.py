"""Recurrent layers and their gradients."""

import numpy as np
import torch
import torch.nn.functional as F

from .rows import X, normal, row

L, B, D, H = 4, 3, 5, 7
GATES = {"rnn": 1, "gru": 3, "lstm": 4}


def layer(name):
    def run(x, weight_ih, weight_hh, bias_ih, bias_hh, *states, reverse=False):
        first = [state[None] for state in states] if name == "lstm" else states[0][None]
        function, weights = getattr(torch, name.replace("rnn", "rnn_tanh")), [weight_ih, weight_hh, bias_ih, bias_hh]
        y, *last = function(x.flip(0) if reverse else x, first, weights, True, 1, 0.0, False, False, False)
        return y.flip(0) if reverse else y, *(state[0] for state in last)

    return run


def arguments(name):
    rng, width = np.random.default_rng(2), GATES[name] * H
    shapes = [(L, B, D), (width, D), (width, H), (width,), (width,), *[(B, H)] * (1 + (name == "lstm"))]
    return [(rng.standard_normal(shape) / 2).astype(np.float32) for shape in shapes]


def backward_row(name, reverse):
    def truth(*tensors, reverse):
        leaves = [each.requires_grad_() for each in tensors[len(results) + 1 :]]
        return torch.autograd.grad(layer(name)(*leaves, reverse=reverse), leaves, tensors[: len(results)])

    given = arguments(name)
    results = layer(name)(*map(torch.from_numpy, given), reverse=reverse)
    gradients = [normal(*each.shape) for each in results]
    return row(f"{name}_backward", truth, *gradients, results[0].numpy(), *given, reverse=reverse)


ROWS = [
    row("activate", lambda x, _, clip: F.softsign(x.clamp(-clip, clip)), X, "softsign", 1),
    row("previous_states", lambda y, first: torch.cat([first[None], y[:-1]]), X, normal(5, 7)),
    *(row(name, layer(name), *arguments(name), reverse=name == "gru") for name in GATES),
    *(backward_row(name, name == "gru") for name in GATES),
]
