import math

import numpy as np
import pytest

import akg
from akg.compiler.workload import bytes_moved, count_operations

SOURCE = """
op product(a: f32[M, K], b: f32[K, N]) -> (c: f32[M, N]) { c[i, j] = sum(a[i, k] * b[k, j] for k) }
op lower(a: f32[N, N]) -> (y: f32[N]) { y[i] = sum(a[i, j] for j in range(i)) }
op look(table: f32[V, D], at: i64[N]) -> (y: f32[N, D]) { y[n, d] = table[at[n], d] }
op ragged(x: f32[Z], ends: i64[N]) -> (y: f32[N]) { y[i] = sum(x[p] for p in range(ends[i])) }
op causal(q: f32[S, D], k: f32[S, D], v: f32[S, D]) -> (o: f32[S, D]) {
  s[i, j] = sum(q[i, d] * k[j, d] for d) if j <= i else -inf
  o = softmax(s) @ v
}
"""


def compilation(name, *shapes):
    arrays = [np.zeros(shape, np.int64 if isinstance(shape, int) else np.float32) for shape in shapes]
    return akg.loads(SOURCE, target="cpu:x86-64-v3")[name].compilation(*arrays)


@pytest.mark.parametrize(
    ("name", "shapes", "operations"),
    [
        ("product", [(3, 5), (5, 7)], 2 * 3 * 5 * 7),
        ("lower", [(9, 9)], 9 * 8 // 2),
        ("look", [(9, 4), 3], 0),
        ("ragged", [(9,), 3], math.inf),
    ],
)
def test_operations_are_counted_as_written(name, shapes, operations):
    assert count_operations(compilation(name, *shapes).program.body, {}) == operations


@pytest.mark.parametrize(
    ("name", "shapes", "moved"),
    [
        ("product", [(100, 200), (200, 300)], 4 * (100 * 200 + 200 * 300 + 100 * 300)),
        ("look", [(1000, 16), 10], 2 * 4 * 10 * 16 + 8 * 10),
        ("ragged", [(90,), 3], 4 * 90 + 8 * 3 + 4 * 3),
        ("causal", [(512, 32)] * 3, 4 * 4 * 512 * 32),
    ],
)
def test_a_kernel_moves_each_element_that_it_touches_once(name, shapes, moved):
    assert bytes_moved(compilation(name, *shapes).scheduled()[0], {}) == moved
