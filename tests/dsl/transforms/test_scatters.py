"""Scatters run in parallel, and give the same bits with any number of threads."""

import numpy as np
import pytest

import akg
from akg.dsl.ir.kernel import Kernel, steps_in

SOURCE = """
op rows(x: f32[N, D], at: i32[N], inout y: f32[S, D]) { y[at[n], d] += x[n, d] }
op columns(x: f32[N, D], at: i32[N], inout y: f32[D, S]) { y[d, at[n]] += x[n, d] }
op last(x: f32[N, D], at: i32[N], inout y: f32[S, D]) { y[at[n], d] = x[n, d] }
"""


@pytest.mark.parametrize(
    ("name", "count", "width"),
    [
        ("rows", 999, 128),
        ("rows", 999, 77),
        ("rows", 70_001, 1),
        ("rows", 9001, 5),
        ("columns", 999, 40),
        ("last", 2999, 99),
    ],
)
def test_a_scatter_has_several_tasks_and_one_result(name, count, width):
    rng = np.random.default_rng(0)
    x, at = rng.standard_normal((count, width), np.float32), rng.integers(0, 13, count, np.int32)
    want = np.ones((13, width))
    if name == "last":
        want[at] = x
    else:
        np.add.at(want, at, x)
    results = []
    for threads in (1, 3):
        operator, y = (
            akg.loads(SOURCE, threads=threads)[name],
            np.ones(want.T.shape if name == "columns" else want.shape, "f"),
        )
        operator(x, at, y)
        results.append(y.T if name == "columns" else y)
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], want, atol=1e-3)
    module, _ = operator.compilation(x, at, y).scheduled()
    [scatter] = [step for step in steps_in(module.steps) if isinstance(step, Kernel) and "checked" in str(step.body)]
    assert scatter.grid


def test_private_copies_leave_an_element_that_nothing_updates_as_it_was():
    add = akg.loads("op f(inout y: f32[6], x: f32[N], at: i64[N]) { y[at[i]] += x[i] }").f
    add(y := np.full(6, -0.0, np.float32), np.ones(1 << 20, np.float32), np.arange(1 << 20) % 2)
    assert y[:2].tolist() == [1 << 19] * 2 and np.signbit(y[2:]).all()
