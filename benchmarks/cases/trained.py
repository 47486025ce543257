"""Twins of trained.akg, for gradients.py and for race.py (--cases)."""

from pathlib import Path

import cases as c
import numpy as np
from cases import Case, d

OPS = Path(__file__).parent / "trained.akg"


def state_space(u, step, a, into, outof):
    h, rows = u.new_zeros(u.shape[0], *a.shape), []
    for x, dt, b, out in zip(*(t.unbind(1) for t in (u, step, into, outof)), strict=True):
        h = (dt[..., None] * a).exp() * h + (dt * x)[..., None] * b[:, None]
        rows.append((h * out[:, None]).sum(-1))
    return c.torch.stack(rows, 1)


def window_attention(q, k, v, slope):
    gap = c.torch.arange(q.shape[2])[:, None] - c.torch.arange(q.shape[2])
    s = 30 * (q @ k.mT / q.shape[-1] ** 0.5 / 30).tanh() - slope[:, None, None] * gap
    return s.masked_fill((gap < 0) | (gap >= 128), -np.inf).softmax(-1) @ v


def gated_block(x, gain, gate, up, down):
    n = c.F.rms_norm(x, gain.shape, gain, 1e-6)
    return x + (c.F.silu(n @ gate.T) * (n @ up.T)) @ down.T


def sample_rows(table, at):
    low, part = at.floor().long(), (at - at.floor())[:, None]
    return table[low] * (1 - part) + table[low + 1] * part


def scaled(w):
    return w / np.float32(np.sqrt(w[0].size))


CASES = [
    Case(
        "trained",
        OPS,
        "head_loss",
        "B,D V,D B",
        d("B=2 D=3 V=4"),
        d("B=37 D=19 V=1031"),
        d("B=512 D=256 V=32000"),
        lambda x, w, t: c.F.cross_entropy(x @ w.T, t),
        adjust=lambda a, s, rng: [a[0], scaled(a[1]), rng.integers(0, s["V"], s["B"])],
    ),
    Case(
        "recurrent",
        OPS,
        "state_space",
        "B,L,D B,L,D D,N B,L,N B,L,N",
        d("B=2 L=3 D=2 N=2"),
        d("B=3 L=37 D=19 N=5"),
        d("B=4 L=512 D=256 N=16"),
        state_space,
        adjust=lambda a, s, rng: [a[0], abs(a[1]) / 4, -abs(a[2]), a[3], a[4]],
    ),
    Case(
        "trained",
        OPS,
        "window_attention",
        "B,H,S,D B,H,S,D B,H,S,D H",
        d("B=1 H=2 S=3 D=2"),
        d("B=2 H=3 S=157 D=19"),
        d("B=1 H=8 S=1024 D=64"),
        window_attention,
        adjust=lambda a, s, rng: [*a[:3], abs(a[3]) / 16],
    ),
    Case(
        "trained",
        OPS,
        "gated_block",
        "B,D D F,D F,D D,F",
        d("B=2 D=3 F=4"),
        d("B=37 D=67 F=131"),
        d("B=512 D=512 F=1408"),
        gated_block,
        adjust=lambda a, s, rng: [*a[:2], *map(scaled, a[2:])],
    ),
    Case(
        "trained",
        OPS,
        "downsample",
        "N,C,2*H,2*H F,C,3,3",
        d("N=1 C=2 H=2 F=2"),
        d("N=2 C=7 H=9 F=19"),
        d("N=8 C=64 H=28 F=128"),
        lambda x, w: c.F.silu(c.F.conv2d(x, w, stride=2, padding=1)),
        adjust=lambda a, s, rng: [a[0], scaled(a[1])],
    ),
    Case(
        "trained",
        OPS,
        "sample_rows",
        "R,C P",
        d("R=3 C=2 P=4"),
        d("R=37 C=19 P=1031"),
        d("R=4096 C=64 P=100000"),
        sample_rows,
        adjust=lambda a, s, rng: [a[0], rng.uniform(0, s["R"] - 1.01, s["P"]).astype(np.float32)],
    ),
]
