"""Reductions, scans, softmax, normalizations and losses."""

import itertools

import numpy as np
import torch
import torch.nn.functional as F

from .rows import SHAPE, TIES, X, choice, floats, integers, mask, normal, row, same, uniform

LARGE = normal(*SHAPE, scale=100)
OFFSET = normal(3, 301, centre=30)  # E[x²] - E[x]² would lose three digits
EXTREME = floats([[-np.inf, -np.inf, -np.inf], [0, -np.inf, 1], [np.inf, 0, 1], [np.nan, 0, 1], [1e4, -1e4, 1e4]])
ORDERS = np.random.default_rng(0).random((4200, 3)).argsort()  # permutations, which do not commute
HOLES = choice([np.nan, 1, -2, 3.5], *SHAPE)

REDUCTIONS = [
    same(torch, "sum", X, axis=(0, 2), keepdims=True),
    same(torch, "sum", uniform(100_003)),
    same(torch, "prod", X, axis=1),
    same(torch, "mean", normal(3, 4099, centre=20, type=np.float16), axis=-1),
    *(same(torch, name, TIES, axis=0) for name in ["amax", "amin", "aminmax", "count_nonzero"]),
    *(same(torch, name, mask(*SHAPE), axis=0) for name in ["any", "all"]),
    *(same(torch, name, HOLES, axis=0) for name in ["nansum", "nanmean"]),
    same(torch, "var", OFFSET, axis=1),
    same(torch, "std", X, axis=(0, 1), correction=0, keepdims=True),
    same(torch, "var_mean", X),
    *(same(torch.linalg, "vector_norm", X, order, axis=1) for order in [0, 1, 2, 3.5, np.inf, -np.inf]),
    same(torch, "argmax", TIES, axis=1, keepdims=True),
    same(torch, "argmin", TIES, axis=-1),
    same(torch, "trace", normal(5, 7)),
]


def linear_recurrence(decay, x):
    states = [x[:, 0]]
    for t in range(1, x.shape[1]):
        states.append(decay[:, t] * states[-1] + x[:, t])
    return torch.stack(states, 1)


def running_products(x, *_):
    return torch.stack(list(itertools.accumulate(x, torch.matmul)))


SCANS = [
    same(torch, "cumsum", X, axis=1),
    same(torch, "cumsum", floats([0.1] * 300_001), axis=0),
    same(torch, "cumsum", integers(9, 5000, 3), axis=0),
    same(torch, "cumsum", integers(9, 3, 37), axis=-1),
    row("cumsum", lambda x, *_: x.flip(0).cumsum(0).flip(0) - x, X, 0, True, True),
    same(torch, "cumprod", X, axis=-1),
    same(torch, "logcumsumexp", LARGE, axis=1),
    same(torch, "cummax", TIES, axis=1),
    same(torch, "cummin", TIES, axis=-1),
    same(torch, "diff", X, axis=1),
    row("linear_recurrence", linear_recurrence, X, X),
    row("associative_scan", running_products, np.eye(3, dtype=np.int32)[ORDERS], "@", 0),
    same(torch, "logcumsumexp", normal(4500), axis=0),
]

SOFTMAX = [
    *(same(F, name, LARGE, axis=1) for name in ["softmax", "softmin", "log_softmax"]),
    *(same(F, name, EXTREME, axis=-1) for name in ["softmax", "log_softmax"]),
    row("safe_softmax", torch.ops.aten._safe_softmax, EXTREME, -1),
    same(torch, "logsumexp", EXTREME, axis=1),
    same(torch, "logsumexp", LARGE, axis=(0, 2), keepdims=True),
]


def batch_norm_training(x, mean, variance, weight, bias):
    return mean, variance, F.batch_norm(x, mean, variance, weight, bias, training=True)


IMAGES = normal(3, 9, 5, 7, centre=2)
AFFINE = normal(9), normal(9)

NORMALIZATIONS = [
    row("layer_norm", lambda x, *affine: F.layer_norm(x, [7], *affine), X, normal(7), normal(7)),
    row("layer_norm", lambda x: F.layer_norm(x, [301]), OFFSET),
    row("standardize", lambda x, _: torch.native_layer_norm(x, [5, 7], None, None, 1e-5), X, (1, 2)),
    row("rms_norm", lambda x, weight: F.rms_norm(x, [7], weight, 1e-6), X, normal(7)),
    row("rms_norm", lambda x: F.rms_norm(x, [301], eps=1e-6), normal(3, 301, scale=500, type=np.float16)),
    same(F, "batch_norm", IMAGES, normal(9), uniform(9), *AFFINE),
    row("batch_norm_training", batch_norm_training, IMAGES, normal(9), uniform(9), *AFFINE),
    same(F, "group_norm", IMAGES, 3, *AFFINE),
    same(F, "instance_norm", IMAGES, weight=normal(9), bias=normal(9)),
    same(F, "local_response_norm", IMAGES, 4, 0.5),
    same(F, "normalize", X, 3, axis=-1),
]

SIGNS = choice([-1, 1], *SHAPE)
CHANCES = uniform(*SHAPE)
CLASSES = choice([0, 1, 2, 3, 4, -100], 3, 7, type=np.int64)

LOSSES = [
    row("reduce_loss", lambda x, _: x.sum(), X, "sum"),
    same(F, "mse_loss", X, X),
    same(F, "l1_loss", X, X, reduction="sum"),
    same(F, "smooth_l1_loss", X, X, reduction="none", beta=0.7),
    same(F, "huber_loss", X, X, delta=0.7),
    same(F, "nll_loss", X, CLASSES, uniform(5)),
    same(F, "cross_entropy", normal(9, 37, scale=100), integers(37, 9), reduction="none"),
    same(F, "cross_entropy", X, CLASSES, uniform(5), label_smoothing=0.2),
    row("soft_cross_entropy", F.cross_entropy, X, CHANCES),
    same(F, "binary_cross_entropy", choice([0, 1, 0.3, 1e-9], *SHAPE), CHANCES, uniform(7), reduction="none"),
    same(F, "binary_cross_entropy_with_logits", LARGE, CHANCES, uniform(7), pos_weight=uniform(7), reduction="none"),
    same(F, "kl_div", X, choice([0, 0.2, 0.7], *SHAPE), reduction="batchmean"),
    same(F, "kl_div", X, X, reduction="none", log_target=True),
    same(F, "poisson_nll_loss", X, CHANCES),
    same(F, "poisson_nll_loss", CHANCES, CHANCES, log_input=False),
    same(F, "gaussian_nll_loss", X, X, CHANCES, eps=0.3),
    same(F, "soft_margin_loss", LARGE, SIGNS),
    same(F, "hinge_embedding_loss", X, SIGNS, 0.7),
    same(F, "margin_ranking_loss", X, X, SIGNS, 0.7),
    same(F, "triplet_margin_loss", X, X, X, 0.7),
]

ROWS = REDUCTIONS + SCANS + SOFTMAX + NORMALIZATIONS + LOSSES
