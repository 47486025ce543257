"""The optimiser takes no liberty with floats beyond those that the language grants."""

import numpy as np
import pytest
from scheduled import compiled, normal


def test_a_product_that_is_also_used_rounded_is_not_fused_into_an_addition():
    source = "op f(x: f32[N]) -> (y: f32[N]) { top = max(x[j] * 1e10 for j); y[j] = x[j] * 1e10 - top }"
    x = normal(100)
    assert compiled(source, x).result[x.argmax()] == 0


def test_equal_products_cancel():
    source = "op f(x: f32[N], w: f32[N]) -> (y: f32[N]) { y[i] = x[i] * w[i] - x[N - 1 - i] * w[N - 1 - i] }"
    assert compiled(source, normal(101), normal(101, seed=1)).result[50] == 0


@pytest.mark.parametrize("use", ["floor(q)", "f32(i32(q))", "f32(q >= 1)"])
def test_a_quotient_that_feeds_a_decision_is_divided(use):
    source = f"op f(x: f32[N], d: f32) -> (a, b) {{ q = x / 41; a = {use}; q = x / d; b = {use} }}"
    assert np.all(np.array(compiled(source, np.full(99, 41, np.float32), np.float32(41)).result) == 1)


@pytest.mark.parametrize("divisor", [0, 1e-45, 1e-39, 3, 3e38, np.inf, np.nan])
def test_a_row_is_divided_rightly_where_the_reciprocal_is_not_normal(divisor):
    x = np.tile(np.float32([0, 1e-44, 1e-38, 1, -7, 3e38, np.inf, np.nan]), 8)
    result = compiled("op f(x: f32[N], d: f32) -> (y) { y = x / d }", x, np.float32(divisor)).result
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(result, x / np.float32(divisor), rtol=3e-7, atol=2e-45)
