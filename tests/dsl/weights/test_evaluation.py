"""A folded sum of products has the same value whether NumPy or the reference computes it."""

import numpy as np
import pytest
from scheduled import assert_close, normal

import akg


@pytest.mark.parametrize(
    ("term", "twin", "by_einsum"),
    [
        ("a[i, k] * b[k, j]", lambda a, b: a @ b, True),
        ("a[3 - i, k] * b[3 - k, j]", lambda a, b: a[::-1] @ b[::-1], True),
        ("a[k, k] * b[i, j]", lambda a, b: np.trace(a) * b, True),
        (
            "a[i, (k + j) % 4] * b[k, j]",
            lambda a, b: np.stack([np.roll(a, -j, 1) @ b[:, j] for j in range(4)], 1),
            False,
        ),
        ("a[i, k] + b[k, j]", lambda a, b: a.sum(1)[:, None] + b.sum(0), False),
    ],
)
def test_a_folded_sum(term, twin, by_einsum, monkeypatch):
    source = f"""op f(x: f32[4, 4], a: f32[4, 4], b: f32[4, 4]) -> (y) {{
      w: f32[4, 4]
      w[i, j] = sum({term} for k in range(4))
      y = x + w
    }}"""
    used, einsum = [], np.einsum
    monkeypatch.setattr(np, "einsum", lambda *given, **named: used.append(1) or einsum(*given, **named))
    x, a, b = (normal(4, 4, seed=n) for n in range(3))
    assert_close(akg.loads(source).f.bind(a=a, b=b)(x), x + twin(a.astype(float), b))
    assert bool(used) == by_einsum
