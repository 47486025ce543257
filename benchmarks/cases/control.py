"""Twins of control.akg, for race.py (--cases)."""

import runpy
from pathlib import Path

import numpy as np
from cases import Case, d

OPS = Path(__file__).parent / "control.akg"
NATURAL = runpy.run_path(str(OPS.with_name("natural.py")))
prange = range


def hailstones(start):
    steps = np.zeros_like(start)
    for i in prange(len(start)):
        n, count = start[i], 0
        while n > 1:
            n, count = 3 * n + 1 if n & 1 else n >> 1, count + 1
        steps[i] = count
    return steps


def first_above(x, limit):
    at = np.full(len(x), -1)
    for b in prange(len(x)):
        for j in range(x.shape[1]):
            if x[b, j] > limit[b]:
                at[b] = j
                break
    return at


def add_known(x, row):
    y = np.zeros((16, x.shape[1]), x.dtype)
    for n in range(len(x)):
        if 0 <= row[n] < 16:
            for c in range(x.shape[1]):
                y[row[n], c] += x[n, c]
    return y


CASES = [
    Case(
        "control",
        OPS,
        "hailstones",
        "N",
        d("N=5"),
        d("N=1031"),
        d("N=100000"),
        loops=hailstones,
        generic=False,
        adjust=lambda a, s, rng: [rng.integers(0, 10**6, s["N"])],
    ),
    Case(
        "control",
        OPS,
        "first_above",
        "B,N B",
        d("B=3 N=4"),
        d("B=37 N=131"),
        d("B=4000 N=4000"),
        loops=first_above,
        adjust=lambda a, s, rng: [a[0], abs(a[1]) + 2],
    ),
    Case(
        "control",
        OPS,
        "relax",
        "N,N N",
        d("N=3"),
        d("N=131"),
        None,
        loops=np.linalg.solve,
        adjust=lambda a, s, rng: [(np.eye(s["N"]) + a[0] / 8 / s["N"] ** 0.5).astype(np.float32), a[1]],
        generic=False,
    ),
    Case(
        "control",
        OPS,
        "add_known",
        "N,C N",
        d("N=9 C=2"),
        d("N=1031 C=19"),
        d("N=100000 C=64"),
        loops=add_known,
        adjust=lambda a, s, rng: [a[0], rng.integers(-4, 20, s["N"])],
    ),
    Case(
        "control",
        OPS,
        "ragged_product",
        "B,D E,D,F E+1",
        d("B=5 D=2 F=3 E=2"),
        d("B=67 D=19 F=37 E=5"),
        d("B=2048 D=512 F=1024 E=8"),
        loops=NATURAL["by_expert"],
        adjust=NATURAL["starts"],
    ),
    Case(
        "control", OPS, "exponents", "N", d("N=3"), d("N=1031"), None, loops=lambda x: np.frexp(x)[1] - 1, generic=False
    ),
    Case(
        "sorting",
        OPS,
        "nucleus",
        "B,V",
        d("B=2 V=41"),
        d("B=3 V=1031"),
        d("B=8 V=50257"),
        lambda x: x.topk(40)[0].softmax(-1).cumsum(-1),
    ),
    Case(
        "sorting",
        OPS,
        "ranked",
        "B,N",
        d("B=2 N=5"),
        d("B=3 N=1031"),
        d("B=8 N=50257"),
        lambda x: x.argsort(stable=True),
        generic=False,
    ),
]
