"""Backward operators, against autograd."""

import numpy as np
import torch
import torch.nn.functional as F

from .rows import SHAPE, X, choice, floats, gradients, integers, normal, row, uniform

# Every corner of the piecewise activations is among these.
POINTS = floats(np.arange(-60, 61) / 4)
GRAD = normal(len(POINTS))


def from_result(forward, inverse):
    """For an operator that takes the forward result: autograd at the input that gives it."""
    return lambda grad, y, **named: gradients(forward)(grad, inverse(y), **named)


def with_bias(forward, size):
    """The gradients for x, the weight, and a bias that the backward operator does not take."""

    def backward(grad, x, weight, *rest):
        return gradients(forward, 3)(grad, x, weight, x.new_zeros(size), *rest)

    return backward


def group_norm_backward(grad, x, groups, weight):
    return with_bias(lambda x, *affine: F.group_norm(x, groups, *affine), len(weight))(grad, x, weight)


def embedding_backward(grad, index, count, padding):
    return gradients(lambda table: F.embedding(index, table, padding))(grad, grad.new_zeros(count, grad.shape[-1]))


def standardized(x):
    scale = 1 / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    return floats((x - x.mean(1, keepdims=True)) * scale), floats(scale)


SAMPLE = np.random.default_rng(1).standard_normal(SHAPE)
CHANCES = floats(np.exp(SAMPLE) / np.exp(SAMPLE).sum(1, keepdims=True))
IMAGES = normal(3, 9, 11, 13)

ACTIVATIONS = [
    *(
        row(f"{name}_backward", gradients(getattr(F, name)), GRAD, POINTS, *attributes)
        for name, *attributes in [
            ("relu",),
            ("leaky_relu", 0.2),
            ("elu", 0.7),
            ("silu",),
            ("gelu",),
            ("softplus", 2, 5),
            ("hardtanh", -0.5, 2),
            ("hardswish",),
        ]
    ),
    row("gelu_backward", gradients(F.gelu), GRAD, POINTS, approximate="tanh"),
    row("sigmoid_backward", from_result(torch.sigmoid, torch.logit), X, uniform(*SHAPE)),
    row("tanh_backward", from_result(torch.tanh, torch.atanh), X, uniform(*SHAPE, low=-0.9)),
    row("swiglu_backward", gradients(lambda x: F.silu(x[..., :7]) * x[..., 7:]), X, normal(3, 5, 14)),
    row("softmax_backward", from_result(F.softmax, torch.log), X, CHANCES, axis=1),
    row("log_softmax_backward", from_result(F.log_softmax, torch.clone), X, np.log(CHANCES), axis=1),
]

LAYERS = [
    row("linear_backward", with_bias(F.linear, 9), normal(3, 5, 9), X, normal(9, 7)),
    row("matmul_backward", gradients(torch.matmul, 2), normal(3, 5, 9), X, normal(3, 7, 9)),
    row(
        "standardize_backward",
        lambda grad, y, scale, _: gradients(lambda x: F.layer_norm(x.mT, [5]).mT)(grad, y / scale),
        *(X, *standardized(SAMPLE), 1),
    ),
    row("layer_norm_backward", with_bias(lambda x, *affine: F.layer_norm(x, [7], *affine), 7), X, X, normal(7)),
    row("rms_norm_backward", gradients(lambda x, weight: F.rms_norm(x, [7], weight, 1e-6), 2), X, X, normal(7)),
    row(
        "batch_norm_backward",
        with_bias(lambda x, *affine: F.batch_norm(x, None, None, *affine, training=True), 9),
        *(IMAGES, IMAGES, normal(9)),
    ),
    row("group_norm_backward", group_norm_backward, IMAGES, IMAGES, 3, normal(9)),
    row(
        "conv2d_backward",
        with_bias(F.conv2d, 15),
        *(normal(3, 15, 4, 7), IMAGES, normal(15, 3, 3, 2), (3, 2), (1, 2), (1, 3), 3),
    ),
    row("max_pool2d_backward", gradients(F.max_pool2d), normal(3, 9, 6, 7), IMAGES, 3, 2, 1),
    row("avg_pool2d_backward", gradients(F.avg_pool2d), normal(3, 9, 6, 4), IMAGES, (3, 2), (2, 3), (1, 0)),
    row("embedding_backward", embedding_backward, X, integers(5, 3, 5), 7, 2),
    row(
        "attention_backward",
        gradients(F.scaled_dot_product_attention, 3),
        *(normal(3, 9, 5), normal(3, 9, 7), normal(3, 11, 7), normal(3, 11, 5)),
        is_causal=True,
    ),
    row(
        "cross_entropy_backward",
        gradients(F.cross_entropy),
        *(normal(), normal(19, 5), choice([0, 1, 4, -100], 19, type=np.int64)),
    ),
    row("mse_loss_backward", gradients(F.mse_loss), normal(), X, X),
]

ROWS = ACTIVATIONS + LAYERS
