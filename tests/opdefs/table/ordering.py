"""Sorting, selecting and searching."""

import numpy as np
import torch

from .rows import SPECIAL, TIES, Random, X, choice, floats, integers, normal, row, same

LONG_TIES = choice([*SPECIAL, -np.nan], 2, 701)
BOXES = Random(lambda rng: floats(rng.integers(0, 12, (2, 1, 41, 4))))


def sorts_before(a, b):
    return torch.stack(torch.broadcast_tensors(b, a)).argsort(dim=0, stable=True)[0] == 1


def order(x, dim=-1, descending=False):
    return x.argsort(dim=dim, descending=descending, stable=True)


def top(x, k, largest=True):
    return tuple(part[..., :k] for part in x.sort(descending=largest, stable=True))


def overlap(a, b):
    (a_low, a_high), (b_low, b_high) = (box.reshape(2, 2).sort(0)[0] for box in (a, b))
    shared = (a_high.minimum(b_high) - a_low.maximum(b_low)).clamp(0).prod()
    return shared / ((a_high - a_low).prod() + (b_high - b_low).prod() - shared)


def nms(boxes, scores, threshold, lowest, limit):
    kept = torch.full((*scores.shape[:-1], limit), -1)
    for b, c in np.ndindex(*scores.shape[:-1]):
        found = []
        for n in order(scores[b, c], -1, True):
            if scores[b, c, n] > lowest and not any(overlap(*boxes[b, 0, [n, m]]) > threshold for m in found):
                found.append(n)
        kept[b, c, : len(found)] = torch.tensor(found[:limit])
    return kept, (kept >= 0).sum(-1)


ROWS = [
    row("sort_key", lambda x: x.sign().int() * x.abs().float().view(torch.int32), X),
    row("sorts_before", sorts_before, floats(SPECIAL)[:, None], floats(SPECIAL)),
    row("rank_order", order, integers(4, 3, 37)),
    row("radix_order", order, integers(1 << 62, 2, 301, low=-1 << 62)),
    row("bitonic_order", order, integers(40, 2, 301)),
    row("argsort", order, TIES, 1),
    same(torch, "sort", X, axis=1),
    row("sort", lambda x, **named: x.sort(stable=True, **named), LONG_TIES, axis=-1, descending=True),
    row("top_order", lambda x, k, _, largest: top(x, k, largest)[1], LONG_TIES, 70, 80, False),
    same(torch, "topk", X, 3, axis=1),
    row("topk", top, normal(3, 1031), 40),
    same(torch, "kthvalue", X, 2, axis=1),
    same(torch, "median", normal(4, 3), axis=0),
    same(torch, "searchsorted", floats(np.arange(200).reshape(2, 100) // 3), choice(range(-1, 70), 2, 53), right=True),
    *(same(torch, "bucketize", TIES, floats([-1, 0.5, 2]), right=right) for right in [False, True]),
    row("nms", nms, BOXES, normal(2, 2, 41), 0.3125, -1, 15),
]
