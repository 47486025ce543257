"""A convolution that is written with a guard in place of padding."""

import numpy as np
import pytest
import torch

import akg

SOURCE = """op f(x: f32[N, C, W], w: f32[F, C, 3]) -> (y: f32[N, F, (W + 1) // 2]) {{
  y[n, f, i] = sum(x[n, c, 2 * i + r - 1] * w[f, c, r] for c, r if {} <= 2 * i + r - 1 < W)
}}"""
X, W = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in [(2, 5, 37), (19, 5, 3)])


@pytest.mark.parametrize("dynamic", [False, True])
def test_it_runs_as_a_product(dynamic):
    f = akg.loads(SOURCE.format(0), dynamic=dynamic).f
    np.testing.assert_allclose(f(X, W), torch.conv1d(torch.tensor(X), torch.tensor(W), None, 2, 1), atol=1e-5)
    assert "contract(" in f.explain(X, W).stage("kernels")


@pytest.mark.parametrize("first", [0, 2])
def test_a_term_that_the_guard_leaves_out_never_counts(first):
    """Not even with an infinite weight, or where the guard hides more than the padding."""
    weight = W.copy()
    weight[3, 1, 0] = np.inf if first == 0 else 1
    got, want = (akg.loads(SOURCE.format(first), target=target).f(X, weight) for target in ("cpu", "reference"))
    assert np.isfinite(got[:, 3, 0]).all()
    np.testing.assert_allclose(got, want, atol=1e-5)


POOLING = """op f[T: number](x: T[C, W]) -> (y: T[C, W + 12]) {{
  y[c, i] = {0}(x[c, {1} * i + r - 11] for r in range(11) if 0 <= {1} * i + r - 11 < W)
}}"""


@pytest.mark.parametrize("kind", ["max", "min", "sum"])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_large_pooling_is_padded_with_what_an_empty_window_gives(kind, dtype):
    x = (X[0] * 9).round().astype(dtype)
    f, reference = (akg.loads(POOLING.format(kind, 1), target=target).f for target in ("cpu", "reference"))
    np.testing.assert_array_equal(f(x), reference(x))
    assert "x.padded" in f.explain(x).stage("padding")


def test_no_copy_is_made_for_windows_that_lie_far_apart():
    assert "padded" not in akg.loads(POOLING.format("max", 10**6)).f.explain(X[0]).stage("padding")
