import numpy as np
import pytest
from scheduled import assert_close, compiled, normal

import akg
from akg.dsl.ir.kernel import Contract

EXPERTS = """op f(x: f32[B, D], w: f32[E, D, F], start: i64[E + 1]) -> (y: f32[B, F]) {
  y = 0
  for e in range(E), t in range(start[e], start[e + 1]) { y[t, f] = RESULT }
}"""
PRODUCT = "sum(x[t, d] * w[e, d, f] for d)"


@pytest.mark.parametrize(("limits", "triangle"), [("i + 1", np.tril), ("i, N", np.triu)])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_triangular_product_is_a_contraction_that_ignores_the_other_half(limits, triangle, dynamic):
    source = f"""op f(a: f32[N, N], b: f32[N, M]) -> (c: f32[N, M]) {{
      c[i, j] = sum(a[i, k] * b[k, j] for k in range({limits}))
    }}"""
    a, b, inside = normal(67, 67), normal(67, 37), triangle(np.ones((67, 67), bool))
    b[30, 0] = np.inf
    found = compiled(source, np.where(inside, a, np.nan), b, dynamic=dynamic)
    assert found.steps(Contract)
    assert_close(found.result, (a.astype(float)[:, :, None] * b).sum(1, where=inside[:, :, None]))


@pytest.mark.parametrize(("result", "finish"), [(PRODUCT, lambda y: y), (f"max({PRODUCT}, 0)", lambda y: y.clip(0))])
@pytest.mark.parametrize("start", [[0, 13, 13, 70, 99], [5, 80, 20, 21, 99], [99, 99, -4, -9, -9]])
def test_rows_that_data_groups_are_a_contraction(result, finish, start):
    x, w, want = normal(99, 19), normal(4, 19, 37), np.zeros((99, 37))
    for e in range(4):
        rows = list(range(start[e], start[e + 1]))
        want[rows] = finish(x[rows].astype(float) @ w[e])
    found = compiled(EXPERTS.replace("RESULT", result), x, w, np.array(start))
    assert found.steps(Contract)
    np.testing.assert_allclose(found.result, want, atol=1e-5)


@pytest.mark.parametrize(("start", "index"), [([0, 100], 99), ([-2, 5], -2), ([99, 1 << 62], 99), ([7, 1 << 62], 99)])
def test_the_first_row_out_of_range_is_reported(start, index):
    operator = akg.loads(EXPERTS.replace("RESULT", PRODUCT)).f
    with pytest.raises(akg.BoundsError, match=f"index {index} is out of range"):
        operator(normal(99, 19), normal(1, 19, 37), np.array(start))
