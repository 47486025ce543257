"""Data movement, indexing and sparse operators."""

import numpy as np
import torch
import torch.nn.functional as F

from .rows import X, floats, integers, mask, normal, row, same

MOVEMENT = [
    same(torch, "narrow", X, 1, -4, 3),
    row("narrow", lambda x, *_: x[:, :, 1::2], X, -1, 1, 3, 2),
    same(torch, "select", X, 1, -2),
    same(torch, "unsqueeze", X, -2),
    same(torch, "squeeze", normal(3, 1, 7), 1),
    same(torch, "flatten", normal(3, 5, 7, 3), 1, -2),
    same(torch, "flatten", normal(0, 5, 7), 1),
    row("flip", lambda x, dim: x.flip(dim), X, 1),
    same(torch, "roll", X, -7, 1),
    same(torch, "repeat_interleave", X, 3, 1),
    row("tile", lambda x, *_: x.tile(3, 1), X, 3, 1),
    same(torch, "tril", X, -1),
    same(torch, "triu", mask(3, 5, 7), 2),
    *(row("diagonal", lambda x, offset: x.diagonal(offset, -2, -1), X, offset) for offset in [-1, 3]),
    same(torch, "diag_embed", X),
    row("pad_axis", lambda x, *_: F.pad(x, (0, 0, 2, -1)), X, 1, 2, -1),
    same(F, "pad", normal(3, 3, 3, 3, 5), (1, 2, -1, 3, 0, 1, 2, 0, 1, 1), value=1.5),
    same(F, "pad", X, (-1, 2, 2, -2), "circular"),
    *(same(F, "pad", X, (3, 2, 1, 4), mode) for mode in ["reflect", "replicate", "circular"]),
    same(F, "pixel_shuffle", normal(3, 27, 5, 7), 3),
    same(F, "pixel_unshuffle", normal(3, 5, 9, 15), 3),
    same(F, "channel_shuffle", normal(3, 15, 7), 3),
    same(torch, "arange", 11, -8, -3),
    row("eye", lambda n, m: np.eye(n, m), 5, 7),
]

INDEX = integers(5, 3, 9, 7)
SOURCE = normal(3, 9, 7)
DISTINCT = np.array([4, 0, 3])
REDUCTIONS = ["sum", "prod", "amax", "amin"]

INDEXING = [
    same(torch, "gather", X, 1, INDEX),
    same(torch, "index_select", X, 1, integers(5, 9, type=np.int32)),
    row("take", lambda x, index, dim: np.take(x.numpy(), index.numpy(), dim), X, integers(5, 3, 9), 1),
    same(F, "embedding", integers(11, 3, 5), normal(11, 7)),
    *(
        same(F, "embedding_bag", integers(11, 9), normal(11, 7), np.array([0, 3, 3, 4, 7]), mode=mode)
        for mode in ["sum", "mean", "max"]
    ),
    same(F, "one_hot", integers(7, 3, 5), 7),
    same(torch, "scatter", X, 1, INDEX, SOURCE),
    same(torch, "scatter_add", X, 1, INDEX, SOURCE),
    *(same(torch, "scatter_reduce", X, 1, INDEX, SOURCE, reduce) for reduce in REDUCTIONS),
    same(torch, "index_add", X, 1, integers(5, 9), SOURCE, alpha=0.5),
    same(torch, "index_copy", X, 1, DISTINCT, normal(3, 3, 7)),
    same(torch, "index_fill", X, -1, DISTINCT, 1.5),
    row("bincount", lambda x, length: x.bincount(minlength=length), integers(7, 37), 9),
]


def by_segment(reduce, empty):
    def truth(x, ids, count):
        return torch.stack([reduce(x[ids == s], 0) if (ids == s).any() else x[0] * 0 + empty for s in range(count)])

    return truth


def segment_softmax(x, ids, count):
    for s in range(count):
        x[ids == s] = x[ids == s].softmax(0)
    return x


def rows_of(offsets):
    return torch.arange(len(offsets) - 1).repeat_interleave(offsets.diff())


def dense(rows, columns, values):
    return torch.zeros(5, 7, dtype=values.dtype).index_put((rows, columns), values, accumulate=True)


def csr_product(offsets, columns, values, x):
    return dense(rows_of(offsets), columns, values) @ x


SEGMENTS = normal(19, 3), integers(5, 19), 7
OFFSETS = np.array([0, 0, 4, 4, 9, 11])
COLUMNS = integers(7, 11)
CSR = OFFSETS, COLUMNS, normal(11)

SPARSE = [
    row("segment_sum", by_segment(torch.sum, 0), *SEGMENTS),
    row("segment_mean", by_segment(torch.mean, 0), *SEGMENTS),
    row("segment_max", by_segment(torch.amax, -np.inf), *SEGMENTS),
    row("segment_softmax", segment_softmax, floats(np.arange(19) * 60), *SEGMENTS[1:]),
    row("segment_softmax", segment_softmax, *SEGMENTS),
    *(
        row("segment_reduce", lambda x, at, how: torch.segment_reduce(x, how, offsets=at), normal(11, 3), OFFSETS, how)
        for how in ["sum", "mean", "prod", "max", "min"]
    ),
    row("csr_mv", csr_product, *CSR, normal(7)),
    row("csr_mm", csr_product, *CSR, normal(7, 9)),
    row("csr_rows", lambda offsets, _: rows_of(offsets), OFFSETS, 11),
    row("csr_sampled_mm", lambda at, j, a, b: (a @ b)[rows_of(at), j], OFFSETS, COLUMNS, normal(5, 9), normal(9, 7)),
    row("csr_to_dense", lambda offsets, columns, values, _: dense(rows_of(offsets), columns, values), *CSR, 7),
    row("coo_mm", lambda i, j, values, x, _: dense(i, j, values) @ x, integers(5, 11), *CSR[1:], normal(7, 9), 5),
]

ROWS = MOVEMENT + INDEXING + SPARSE
