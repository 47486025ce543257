"""Every block takes part in a scatter, and each element still gets its updates in order."""

import numpy as np
import pytest
from scheduled import normal

import akg
from akg.backends.gpu.sim import counting

SOURCE = """
op add_rows(inout y: f32[R, C], x: f32[B, S, C], at: i64[B, S]) { y[at[b, s], c] += x[b, s, c] }
op add_known(inout y: f32[R], x: f32[N], at: i64[N]) { y[at[n]] += x[n] if 0 <= at[n] < R }
op put(inout y: f32[B, R], x: f32[B, N], at: i64[B, N]) { y[b, at[b, n]] = x[b, n] }
"""


def positions(limit, *shape):
    return np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape) % limit


@pytest.mark.parametrize(
    ("rows", "columns", "updates", "dynamic"), [(216, 3, 90, False), (5, 70, 7, False), (9, 5, 7, True)]
)
def test_sums_have_the_bits_of_a_serial_loop(rows, columns, updates, dynamic):
    y, x, at = normal(rows, columns), normal(3, updates, columns), positions(rows, 3, updates)
    np.add.at(want := y.copy(), at, x)
    operator = akg.loads(SOURCE, target="gpu:sim", dynamic=dynamic).add_rows
    with counting() as counters:
        operator(y, x, at)
    np.testing.assert_array_equal(y, want)
    if not dynamic:
        [launch] = operator.instance_for(y, x, at).artifact.metadata["host"]["steps"]
        assert counters.blocks == [launch["blocks"]] and launch["blocks"] >= min(216, rows * 3)


def test_the_last_store_wins_and_a_stray_index_is_reported():
    y, x, at = np.zeros((2, 7), np.float32), normal(2, 20), positions(7, 2, 20)
    np.put_along_axis(want := y.copy(), at, x, 1)
    (put := akg.loads(SOURCE, target="gpu:sim").put)(y, x, at)
    np.testing.assert_array_equal(y, want)
    for stray in (7, -9):
        at[1, 11] = stray
        with pytest.raises(akg.BoundsError, match=f"index {stray} is out of range"):
            put(y, x, at)


def test_a_guarded_update_is_nobodys_where_its_guard_fails():
    y, x, at = normal(6), normal(20), positions(20, 20) - 7
    known = (at >= 1) & (at < 6)
    at[at == 0] = -1
    np.add.at(want := y.copy(), at[known], x[known])
    with counting() as counters:
        akg.loads(SOURCE, target="gpu:sim").add_known(y, x, at)
    np.testing.assert_array_equal(y, want)
    assert counters.blocks == [5]
