"""`akg grad`, backward kernels, and `akg test` on a `backward` block."""

from pathlib import Path

import numpy as np
import pytest
from commands import akg as run

import akg

SOURCE = """op layer[T: float](x: T[M, K], w: T[K, N]) -> (y: T[M, N]) { y = tanh(x @ w) }
kernel layer_backward = layer(x: f32[M, 16], w: f32[16, 16]) backward w
"""
X, W, SEED = np.random.default_rng(0).standard_normal((3, 16, 16), np.float32) / 4
ARRIVED = SEED * (1 - np.tanh(X @ W) ** 2)


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.akg").write_text(SOURCE)


def test_grad_prints_an_operator_for_all_sizes():
    text = run("grad a.akg layer")
    assert "op layer_backward(x: f32[M, K], w: f32[K, N], grad_y: f32[M, N]) -> (grad_x: f32[M, K], grad_w: " in text
    grad_x, grad_w = akg.loads(text).layer_backward(X, W, SEED)
    np.testing.assert_allclose(grad_x, ARRIVED @ W.T, atol=1e-5)
    np.testing.assert_allclose(grad_w, X.T @ ARRIVED, atol=1e-5)


def test_grad_writes_a_file_that_is_clean_and_never_replaces_a_source():
    run("grad a.akg layer x -o b.akg")
    assert "-> (grad_x: f32[M, K])" in Path("b.akg").read_text()
    run("fmt --check b.akg")
    assert "0 warnings" in run("check b.akg")
    assert "a.akg is a source file" in run("grad a.akg layer -o a.akg", 1)
    assert "has no tensor parameter v" in run("grad a.akg layer v", 1)


def test_a_backward_kernel_builds_for_every_target():
    run("build a.akg -t cpu -t gpu -t npu -o out")
    np.testing.assert_allclose(akg.load_built("out").layer_backward(X, W, SEED), X.T @ ARRIVED, atol=1e-5)


def test_a_backward_kernel_names_only_float_tensors():
    Path("a.akg").write_text(SOURCE.replace("backward w", "backward W"))
    assert "a.akg:2:71: error: `W` is no float tensor" in run("check a.akg", 1)


@pytest.mark.parametrize(
    ("result", "gradient", "status"), [("x * x", "2 * x", 0), ("x * x", "x", 1), ("stop_gradient(x * x)", "x", 0)]
)
def test_a_backward_block_is_compared_with_the_derived_gradient(result, gradient, status):
    body = f"y = {result}\nbackward {{ grad_x = grad_y * {gradient} }}"
    Path("a.akg").write_text(f"op square[T: float](x: T[N]) -> (y: T[N]) {{\n{body}\n}}\nexample square([3]) == [9]")
    assert ("backward of square" in (printed := run("test a.akg", status)) and "grad_x[0] is" in printed) == bool(
        status
    )


def test_grad_invents_no_attribute_and_follows_a_backward_kernel():
    assert "-> (grad_w: f32[16, 16])" in run("grad a.akg layer_backward")
    Path("a.akg").write_text(source := "op scale(x: f32[N], k: float) -> (y) { y = k * x }\n")
    assert "add a line such as `kernel" in run("grad a.akg scale", 1)
    Path("a.akg").write_text(source + "kernel triple = scale(x: f32[N], k = 3)")
    assert akg.loads(text := run("grad a.akg scale")).scale_backward([0], [2]).tolist() == [6]
    assert "k = 3" in text.splitlines()[0]


def test_a_block_that_loses_repeated_rows_is_caught():
    body = "y[n] = w[at[n]]\nbackward {\ngrad_w = 0\ngrad_w[at[n]] = grad_y[n]\n}"
    Path("a.akg").write_text(f"op rows(w: f32[999], at: i64[2]) -> (y: f32[2]) {{\n{body}\n}}")
    assert "failed: backward of rows" in run("test a.akg", 1)
