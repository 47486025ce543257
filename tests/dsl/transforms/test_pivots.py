"""Loops that update a matrix from a pivot row and column give the same results in blocks."""

import numpy as np
import pytest

import akg

SOURCE = """
op eliminate(inout a: f64[N, N]) {
  for k in range(N - 1) {
    a[k + 1:, k] /= a[k, k]
    a[k + 1:, k + 1:] -= a[k + 1:, k, None] * a[k, None, k + 1:]
  }
}

op paths(inout a: f64[N, N]) {
  for k in range(N) { a[i, j] = min(a[i, j], a[i, k] + a[k, j]) }
}

op both_bands(inout a: f64[N, N]) {
  for k in range(N) {
    a[k, j] = a[k, j] / (1 + abs(a[k, k]))
    a[i, j] += a[i, k] * a[k, j] / 64
  }
}

op other_row(inout a: f64[N, N]) {
  for k in range(N) { a[i, j] = min(a[i, j], a[i, k] + a[N - 1 - k, j]) }
}

op triangle(inout a: f64[N, N]) {
  for k in range(N // 2) { a[:2 * k, :] += a[:2 * k, k, None] * a[k, None, :] / 1e4 }
}
"""


@pytest.mark.parametrize(
    ("name", "size", "dynamic", "is_blocked"),
    [
        ("eliminate", 139, False, True),
        ("paths", 131, True, True),
        ("both_bands", 128, False, True),
        ("other_row", 130, False, False),
        ("triangle", 260, False, False),
    ],
)
def test_blocking_changes_only_the_rounding(name, size, dynamic, is_blocked):
    operator, oracle = akg.loads(SOURCE, dynamic=dynamic)[name], akg.loads(SOURCE, target="reference")[name]
    for side in (size, 5) if dynamic else (size,):
        got = np.random.default_rng(0).uniform(size=(side, side)) + 40 * np.eye(side)
        operator(got), oracle(want := np.random.default_rng(0).uniform(size=(side, side)) + 40 * np.eye(side))
        np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-12)
    assert ("contract(" in operator.explain(np.empty((size, size))).stage("kernels")) == is_blocked
