"""An output of type `int` is a number, which a caller can use as a size, an attribute or in a guard."""

import numpy as np
import pytest
from elaborated import findings, run

import akg

HALF = "op half(n: int) -> (h: int) { h = (n + 1) // 2 }\n"


@pytest.mark.parametrize("dynamic", [False, True])
def test_it_can_be_a_size(dynamic):
    source = HALF + "op f(x: f32[N]) -> (y: f32[half(N)]) { y[i] = x[2 * i] }"
    assert run(source, np.arange(5, dtype="f4"), dynamic=dynamic).tolist() == [0, 2, 4]


def test_it_takes_the_type_of_the_tensor_beside_it():
    source = HALF + "op f(x: i32[N]) -> (y) { y = x + half(7) }"
    result = run(source, np.array([1], "i4"))
    assert (result.dtype, result.tolist()) == (np.int32, [5])


def test_it_can_stand_beside_a_tensor_and_be_chosen_in_branches():
    source = """op g(x: f32[N]) -> (y, n: int) { y = x * 2; if N > 2 { n = 2 } else { n = N } }
    op f(x: f32[N]) -> (z) { y, n = g(x); z = y[:n] }"""
    assert run(source, np.arange(1, 4, dtype="f4")).tolist() == [2, 4]


def test_a_guard_can_ask_it():
    source = HALF + "rewrite swap(a: f32[N], b: f32[N]) when half(N) > 2 { a - b => -(b - a) }\n"
    source += "op f(a: f32[N], b: f32[N]) -> (y) { y = a - b }"
    fired = []
    for length in (4, 5):
        run(source, *np.ones((2, length), "f4"), on_rewrite=lambda name, _, n=length: fired.append((name, n)))
    assert fired == [("swap", 5)]


def test_python_gets_a_scalar():
    result = akg.loads(HALF).half(9)
    assert (result.dtype, result.shape, result) == (np.int64, (), 5)


@pytest.mark.parametrize(("value", "fix"), [("x[0]", "`n: i64`"), ("x", "`n: i64`"), ("3 / 2", "write `//`")])
def test_data_and_fractions_are_refused(value, fix):
    found = findings(f"op f(x: i64[3]) -> (n: int) {{ n = {value} }}")
    assert "sizes and attributes alone" in found and fix in found


def test_a_size_is_constant_unless_it_is_dynamic():
    source = "op f(x: f32[N]) -> (y) { y = x * (2 if is_constant(N) else 3) }"
    assert [run(source, np.ones(2, "f4"), dynamic=dynamic)[0] for dynamic in (False, True)] == [2, 3]
