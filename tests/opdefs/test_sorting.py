"""Every type and length takes the same order as NumPy's stable sort."""

import numpy as np
import pytest

import akg


def awkward(type, *shape):
    random = np.random.default_rng(0)
    if np.issubdtype(type, np.integer):
        limits = np.iinfo(type)
        return random.choice(np.array([limits.min, limits.max, *random.integers(0, limits.max, 30, type)], type), shape)
    return random.choice(np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, *random.normal(size=30)], type), shape)


@pytest.mark.parametrize("type", [np.float64, np.float16, np.uint64, np.int8])
def test_every_type_is_sorted(type):
    x = awkward(type, 2, 300)
    np.testing.assert_array_equal(akg.ops.argsort(x), np.argsort(x, stable=True))


def test_one_instance_selects_from_rows_of_any_length():
    topk = akg.ops(dynamic=True).topk
    for length in (20, 90, 301, 3001):
        for x in (awkward(np.float32, 3, length), np.tile(np.arange(length, 0, -1, np.float32) // 7, (3, 1))):
            np.testing.assert_array_equal(topk(x, 20, -1, False)[1], np.argsort(x, stable=True)[:, :20])


def test_short_rows_are_sorted_with_and_without_ties():
    x = np.stack([awkward(np.float32, 100), np.cos(np.arange(100, dtype=np.float32))])
    np.testing.assert_array_equal(akg.ops.argsort(x), np.argsort(x, stable=True))


def test_a_scan_takes_the_callers_own_operator():
    source = """
    op then(f: f64[..., 2], g: f64[..., 2]) -> (h: f64[..., 2]) {
      h[..., c] = g[..., 0] * f[..., c] + (g[..., 1] if c == 1 else 0)
    }
    op f(steps: f64[N, 2]) -> (y) { y = associative_scan(steps, "then", 0)[:, 1] }"""
    steps, state, states = np.random.default_rng(0).uniform(-1, 1, (5000, 2)), 0, []
    for scale, shift in steps:
        states.append(state := scale * state + shift)
    np.testing.assert_allclose(akg.loads(source).f(steps), states, atol=1e-12)
