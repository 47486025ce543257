import numpy as np
import pytest
from scheduled import assert_close, compiled, normal

import akg
from akg.dsl.ir.kernel import Contract, For, Map
from akg.dsl.schedule import sequential

HEAT = """
op f(inout a: f32[N, N], inout b: f32[N, N]) {
  for t in range(23) {
    b[1:-1, 1:-1] = 0.25 * (a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
    a[1:-1, 1:-1] = 0.25 * (b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])
  }
}"""


def test_a_stencil_is_tiled_in_time_and_runs_in_wavefronts():
    a, b = normal(601, 601), normal(601, 601, seed=1)
    want = [a.astype(float), b.astype(float)]
    for step in range(46):
        old, new = want[step % 2], want[1 - step % 2]
        new[1:-1, 1:-1] = 0.25 * (old[1:-1, :-2] + old[1:-1, 2:] + old[2:, 1:-1] + old[:-2, 1:-1])
    found = compiled(HEAT, a, b)
    assert isinstance(found.module.steps[0], For)
    assert any(kernel.grid and isinstance(kernel.body[0], For) for kernel in found.kernels)
    assert_close([a, b], want)


def test_a_loop_that_carries_a_dependence_is_no_box():
    found = compiled("op f(inout x: i32[N]) { for i in range(1, N) { x[i] += x[i - 1] } }", x := np.ones(99, np.int32))
    assert [step.axes for step in found.steps(Map)] == [()]
    assert x.tolist() == list(range(1, 100))


def test_a_schedule_that_breaks_a_dependence_is_caught(monkeypatch):
    monkeypatch.setattr(sequential, "tile_loops", lambda nest: {s: [-axes[0].index] for s, axes in nest.axes.items()})
    with pytest.raises(akg.InternalError, match="breaks a dependence"):
        compiled(HEAT, normal(601, 601), normal(601, 601))


def test_three_plain_loops_are_a_contraction():
    source = """op f(a: f32[M, K], b: f32[K, N]) -> (c: f32[M, N]) {
      c = 0
      for i in range(M), k in range(K), j in range(N) { c[i, j] += a[i, k] * b[k, j] }
    }"""
    found = compiled(source, a := normal(19, 33), b := normal(33, 47))
    assert found.steps(Contract)
    assert_close(found.result, a.astype(float) @ b)


def test_a_contraction_in_a_time_loop_is_still_tiled():
    source = "op f(inout h: f32[B, D], w: f32[D, D]) { for t in range(3) { h = tanh(h @ w) } }"
    h, w = normal(13, 40), normal(40, 40) / 8
    want = np.tanh(np.tanh(np.tanh(h.astype(float) @ w) @ w) @ w)
    assert compiled(source, h, w).steps(Contract)
    assert_close(h, want)


def test_a_value_that_the_next_iteration_reads_stays_in_memory():
    source = """op f(x: f32[S, B, D], w: f32[D, D]) -> (y: f32[S, B, D]) {
      before: f32[B, D]
      for t in range(S) {
        y[t, b, d] = x[t, b, d] + (before[b, d] if t > 0 else 0)
        before[b, d] = sum(x[t, b, k] * w[k, d] for k)
      }
    }
    fuse everything: any -> any"""
    x, w = normal(3, 200, 64), normal(64, 64)
    assert_close(compiled(source, x, w).result, x + np.concatenate([x[:1] * 0, x[:-1].astype(float) @ w]))


def test_a_stencil_in_three_dimensions_is_tiled_in_time_with_whole_rows():
    moves = [
        tuple({-1: ":-2", 0: "1:-1", 1: "2:"}[step * (axis == moved)] for axis in range(3))
        for moved in range(3)
        for step in (-1, 1)
    ]
    line = f"B[1:-1, 1:-1, 1:-1] = ({' + '.join('A[' + ', '.join(move) + ']' for move in moves)}) / 6"
    body = "\n".join(line.replace("A", old).replace("B", new) for old, new in ("ab", "ba"))
    a, b = normal(45, 45, 45), normal(45, 45, 45, seed=1)
    want = [a.astype(float), b.astype(float)]
    for step in range(46):
        around = sum(np.roll(want[step % 2], shift, axis) for axis in range(3) for shift in (-1, 1))
        want[1 - step % 2][1:-1, 1:-1, 1:-1] = around[1:-1, 1:-1, 1:-1] / 6
    found = compiled(f"op f(inout a: f32[N, N, N], inout b: f32[N, N, N]) {{ for t in range(23) {{ {body} }} }}", a, b)
    assert found.module.steps[0].axis.extent.known == 2  # tiles of time
    assert {step.axes[-1].extent.known for step in found.steps(Map)} == {43}
    assert_close([a, b], want)
