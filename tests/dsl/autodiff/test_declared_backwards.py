"""An operator's own `backward` block."""

import numpy as np
import pytest
from differences import check_gradients

import akg
from akg.dsl.syntax.formatter import format_text

SOURCE = """\
op rounded[T: float](x: T[...], limit: float = 1) -> (y: T[...]) {
  y = stop_gradient(round(x))
  backward { grad_x = clamp(grad_y, -limit, limit) }
}

op scaled(x: f64[...], gain: f64[...]) -> (y: f64[...], z: f64[...]) {
  e = exp(x)
  y = e * gain
  z = e
  backward {
    grad_x = grad_y * y + grad_z * e
    grad_gain = grad_y * e
  }
}
"""
X = np.array([0.2, 1.7, -2.6])


def caller(body):
    return akg.loads(f"{SOURCE}op f(x: f64[N]) -> (y: f64[N]) {{\n{body}\n}}", target="reference").f


@pytest.mark.parametrize(
    "body",
    [
        "y = 3 * rounded(2 * x)",
        "y[i] = 3 * rounded(2 * x[i])",
        "for i in range(N) {\nt = 2 * x[i]\ny[i] = 3 * rounded(t)\nt = 0\n}",
        "y = 2 * x\ny = rounded(y)\ny *= 3",
    ],
)
def test_the_block_replaces_the_derived_gradient_wherever_the_operator_is_called(body):
    np.testing.assert_array_equal(caller(body)(X), [0, 9, -15])
    np.testing.assert_allclose(caller(body).vjp()(X, np.array([0.1, 5, -5])), [0.6, 2, -2])


@pytest.mark.parametrize("body", ["a, b = scaled(x, x[0])\ny = a * b", "a[i], b[i] = scaled(x[i], x[0])\ny = a * b"])
def test_the_block_sees_locals_and_results_and_broadcast_inputs_are_summed(body):
    check_gradients(caller(body), {"x": X})
    check_gradients(caller(body).vjp(), {"x": X, "grad_y": X / 2})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = x\nbackward { _t = grad_y }", r":3:1: .*gives `x` no gradient"),
        ("y = x\nbackward { grad_x[0] = grad_y[0] }", r"grad_x\[1\] is never written"),
        ("backward { grad_x = grad_y }\ny = x", r":2:1: .*must be the last statement"),
        ("y = x\nbackward {\ny = 0\ngrad_x = grad_y\n}", r":4:1: .*`y`.*read-only"),
        ("grad_x = x\ny = grad_x\nbackward { grad_x = grad_y }", r"`grad_x` is the gradient of `x` here"),
    ],
)
def test_a_faulty_block_is_an_error_when_the_file_is_loaded(body, message):
    with pytest.raises(akg.CompileError, match=message):
        akg.loads(f"op f(x: f64[N]) -> (y: f64[N]) {{\n{body}\n}}")


def test_backward_and_stop_gradient_are_still_names():
    text = "op stop_gradient(backward: f32[N]) -> (y) { if N > 0 { y = backward + 1 } else { y = backward } }\n"
    text += "op backward(x: f32[N]) -> (y) { backward = stop_gradient(x); y = backward }"
    assert akg.loads(text, target="reference").backward([1]).tolist() == [2]


def test_the_block_and_the_kernel_clause_are_formatted():
    text = SOURCE + "kernel k = scaled(x: f64[N], gain: f64[N]) backward x, gain\n"
    assert format_text(text.replace("backward {", "backward{").replace("x, gain", "x ,gain")) == text
