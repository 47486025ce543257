import numpy as np
import pytest
from scheduled import assert_close, compiled, normal

import akg
from akg.dsl.ir.kernel import For, Map

TRIDIAGONAL = """op f(low: f32[I, J, K], middle: f32[I, J, K], high: f32[I, J, K], right: f32[I, J, K])
    -> (x: f32[I, J, K]) {
  ratio: f32[I, J, K]
  ratio[:, :, 0] = high[:, :, 0] / middle[:, :, 0]
  x[:, :, 0] = right[:, :, 0] / middle[:, :, 0]
  for k in range(1, K) {
    pivot = middle[:, :, k] - low[:, :, k] * ratio[:, :, k - 1]
    ratio[:, :, k] = high[:, :, k] / pivot
    x[:, :, k] = (right[:, :, k] - low[:, :, k] * x[:, :, k - 1]) / pivot
  }
  for k in range(K - 2, -1, -1) { x[:, :, k] -= ratio[:, :, k] * x[:, :, k + 1] }
}"""
SCANS = {
    "cumsum": lambda x, axis: np.cumsum(x, axis),
    "cumprod": lambda x, axis: np.cumprod(x, axis),
    "logcumsumexp": lambda x, axis: np.logaddexp.accumulate(x, axis),
}


@pytest.mark.parametrize("dynamic", [False, True])
def test_both_sweeps_of_a_solver_share_a_kernel_and_keep_their_state_in_it(dynamic):
    low, middle, high, right = (normal(7, 19, 23, seed=n) for n in range(4))
    low, middle, high = low / 8, abs(middle) + 2, high / 8
    found = compiled(TRIDIAGONAL, low, middle, high, right, dynamic=dynamic)
    assert len(found.kernels) == 1 and not found.module.buffers
    matrix = middle[..., None] * np.eye(23) + low[..., None] * np.eye(23, k=-1) + high[..., None] * np.eye(23, k=1)
    assert_close(found.result, np.linalg.solve(matrix, right[..., None])[..., 0])


@pytest.mark.parametrize("name", SCANS)
@pytest.mark.parametrize(("shape", "axis"), [((50, 37, 21), 0), ((50, 37, 21), 1), ((50, 37, 5), 1), ((50, 37, 21), 2)])
def test_a_scan_along_any_axis_is_one_kernel_with_vectors_across_the_batch(name, shape, axis):
    x = normal(*shape)
    found = compiled(f"op f(x: f32[A, B, C]) -> (y) {{ y = {name}(x / 16 + 1, {axis}) }}", x)
    assert len(found.kernels) == 1 and not found.module.buffers
    assert all(step.axes for loop in found.steps(For) for step in loop.body if isinstance(step, Map))
    assert_close(found.result, SCANS[name](x.astype(float) / 16 + 1, axis))


@pytest.mark.parametrize("rows", [2, 40])
def test_a_long_running_sum_stays_accurate(rows):
    x = np.full((rows, 100_003), 0.1, np.float32)
    np.testing.assert_allclose(akg.ops.cumsum(x), np.cumsum(x, 1, dtype=float), rtol=2e-5)


def test_a_transposed_inout_keeps_what_the_loop_does_not_write():
    x = normal(45, 40)
    want = x.astype(float)
    for j in range(3, 30):
        want[:, j] += want[:, j - 1] / 2
    compiled("op f(inout x: f32[B, 40]) { for j in range(3, 30) { x[b, j] += x[b, j - 1] / 2 } }", x)
    assert_close(x, want)


@pytest.mark.parametrize("first", ["w[b, j]", "w[b, j] + x[b, j - 1]"])
def test_two_statements_may_write_one_element(first):
    source = f"""op f(inout x: f32[B, N], w: f32[B, N]) {{
      for j in range(1, N) {{ x[b, j] = {first}; x[b, j] = x[b, j] / 2 + x[b, j - 1] / 4 }}
    }}"""
    x, w = normal(45, 20), normal(45, 20, seed=1)
    want = x.astype(float)
    for j in range(1, 20):
        want[:, j] = (w[:, j] + ("x" in first) * want[:, j - 1]) / 2 + want[:, j - 1] / 4
    compiled(source, x, w)
    assert_close(x, want)
    np.testing.assert_array_equal(w, normal(45, 20, seed=1))


def test_a_dimension_whose_slices_meet_is_no_batch():
    x = normal(40, 40)
    want = x.astype(float)
    for j in range(1, 40):
        want[:, j] += want[::-1, j - 1] / 2
    compiled("op f(inout x: f32[B, N]) { for j in range(1, N) { x[b, j] += x[B - 1 - b, j - 1] / 2 } }", x)
    assert_close(x, want)


def test_with_fusion_off_a_loop_takes_no_neighbours():
    source = "op f(x: f32[B, N]) -> (y) { y = tanh(cumprod(x / 16 + 1)) }"
    assert (
        len(compiled(source, normal(64, 20), fuse=False).kernels) > len(compiled(source, normal(64, 20)).kernels) == 1
    )


def test_an_update_in_place_saves_only_the_slices_that_it_reads():
    d = abs(normal(60, 60))
    want = d.copy()
    for k in range(60):
        want = np.minimum(want, want[:, k, None] + want[k])
    found = compiled("op f(inout d: f32[N, N]) { for k in range(N) { d[i, j] = min(d[i, j], d[i, k] + d[k, j]) } }", d)
    assert {len(buffer.tensor.shape) for buffer in found.module.buffers} == {1}
    np.testing.assert_array_equal(d, want)


def test_an_outer_product_of_shrinking_slices_is_never_stored():
    source = """op f(inout a: f32[N, N]) {
      for k in range(N - 1) {
        a[k + 1:, k] /= a[k, k]
        a[k + 1:, k + 1:] -= a[k + 1:, k, None] * a[k, None, k + 1:]
      }
    }"""
    before = normal(67, 67) + np.eye(67, dtype=np.float32) * 67
    a = before.copy()
    assert not compiled(source, a).module.buffers
    assert_close((np.tril(a, -1) + np.eye(67)) @ np.triu(a), before)
