"""A row of the table: a call of a library operator, and a function that gives its true results."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

# Odd sizes leave a tail after every vector and tile.
SHAPE = (3, 5, 7)
SPECIAL = [0.0, -0.0, 1e-30, -1e-30, 0.5, -0.5, 1, -1, 3, -3, 6, 25, -25, 100, -100, 1e4, -1e4, np.inf, -np.inf, np.nan]


@dataclass(frozen=True)
class Random:
    """An array that is drawn when its row runs, so that no row's data depend on the others."""

    draw: Callable


@dataclass(frozen=True)
class Row:
    """`truth` takes the same arguments, as f64 tensors, with PyTorch's `dim` and `keepdim` for `axis` and `keepdims`.

    It gives the `inout` tensors, then the outputs.
    """

    name: str
    truth: Callable
    arguments: tuple
    named: dict


def row(name, truth, /, *arguments, **named):
    return Row(name, truth, arguments, named)


def same(module, name, /, *arguments, **named):
    """A row for an operator that PyTorch has under the same name."""
    return Row(name, getattr(module, name), arguments, named)


def normal(*shape, scale=1, centre=0, type=np.float32):
    return Random(lambda rng: np.asarray(rng.standard_normal(shape) * scale + centre).astype(type))


def uniform(*shape, low=0.1, high=0.9):
    return Random(lambda rng: np.asarray(rng.uniform(low, high, shape), np.float32))


def integers(limit, *shape, low=0, type=np.int64):
    return Random(lambda rng: np.asarray(rng.integers(low, limit, shape), type))


def choice(values, *shape, type=np.float32):
    return Random(lambda rng: rng.choice(np.array(values, type), shape))


def mask(*shape):
    return choice([False, True], *shape, type=bool)


def floats(values):
    return np.array(values, np.float32)


def gradients(forward, count=1):
    """The truth of a backward operator: autograd's gradients for the first `count` arguments of `forward`."""

    def backward(grad, *arguments, **named):
        leaves = [tensor.clone().requires_grad_() for tensor in arguments[:count]]
        return torch.autograd.grad(forward(*leaves, *arguments[count:], **named), leaves, grad)

    return backward


X = normal(*SHAPE)
WIDE = Random(lambda rng: floats([*SPECIAL, *rng.standard_normal(57) * 4]))
TIES = choice([-1, 0, 1, 2, 2, 3, 4, np.inf, -np.inf, np.nan], *SHAPE)
