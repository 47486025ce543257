"""Ties, zeros and guards give what PyTorch gives, and what has no gradient is an error at its line."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from differences import as_tuple, check_gradients

import akg
from akg.dsl.autodiff import gradients
from akg.dsl.ir.program import assignments

library = akg.ops(target="reference")


def operator(body, signature="(x: f64[N]) -> (y)", target="reference"):
    return akg.loads(f"op f{signature} {{\n{body}\n}}", target=target).f


def assert_like_pytorch(ours, twin, values):
    x = torch.tensor(values, dtype=torch.float64, requires_grad=True)
    y = twin(x)
    seed = torch.arange(1.0, y.numel() + 1, dtype=torch.float64).reshape(y.shape)
    [got], [want] = (torch.autograd.grad(result, x, seed) for result in (ours(x), y))
    torch.testing.assert_close(got, want)


KINKS = [-3.0, -1, -0.5, 0, 0.5, 1, 3, 6]


@pytest.mark.parametrize(
    "name", ["relu", "relu6", "hardtanh", "hardsigmoid", "hardswish", "softshrink", "leaky_relu", "logsigmoid", "elu"]
)
def test_activations_have_pytorchs_gradients_at_their_kinks(name):
    assert_like_pytorch(library[name], getattr(F, name), KINKS)
    assert_like_pytorch(operator(f"y[i] = {name}(x[i])"), getattr(F, name), KINKS)


@pytest.mark.parametrize(
    ("body", "twin", "values"),
    [
        ("y = clamp(x, -1, 1)", lambda x: x.clamp(-1, 1), KINKS),
        ("require N > 5\ny = clamp(x, x[1], x[5])", lambda x: x.clamp(x[1], x[5]), KINKS),
        ("y = max(x, 0)", lambda x: torch.maximum(x, torch.zeros(())), KINKS),
        ("y = abs(x)", torch.abs, KINKS),
        ("y = reduce_max(x)", torch.amax, [1.0, 2, 2]),
        ("y = reduce_prod(x)", torch.prod, [2.0, 0, 3]),
        ("y = reduce_prod(x)", torch.prod, [2.0, 0, 0]),
        ("y = cumprod(x, 0)", lambda x: x.cumprod(0), [2.0, 0, 3]),
        ("y = x ** 2", lambda x: x**2, [0.0, -1]),
        ("y = x ** 1.5", lambda x: x**1.5, [0.0, 2]),
        ("y = sigmoid(x)", torch.sigmoid, [-1000.0, 1000]),
        ("y = safe_softmax(x)", lambda x: x.softmax(0), [0.0, -np.inf]),
        ("y = max_pool1d(x[None, None, :], 2)", lambda x: F.max_pool1d(x[None, None], 2), [0.0, 0, 1, 1]),
        ("y = x * stop_gradient(x)", lambda x: x * x.detach(), [2.0, 3]),
        ("y = x + floor(x)", lambda x: x + x.floor(), [2.5]),
    ],
)
def test_ties_and_zeros_are_pytorchs(body, twin, values):
    assert_like_pytorch(operator(body), twin, values)


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = sqrt(x[i]) if x[i] > 0 else 0",
        "y = where(x > 0, sqrt(x), 0)",
        "t = sqrt(x)\ny = t if x > 0 else 0",
        "y: f64[N]\ny[i] = sum(sqrt(x[j]) for j if j == i and x[j] > 0)",
    ],
)
def test_a_guard_keeps_nan_out_of_the_arm_that_it_hides(body):
    np.testing.assert_array_equal(operator(body).vjp()(np.array([-1.0, 0, 4]), np.ones(3)), [0, 0, 0.25])


def test_a_floats_bits_have_no_gradient():
    f = operator("half = x / 2\ny = bitcast(bitcast(half, i64) + 1, f64)")
    with pytest.raises(akg.CompileError, match=r":3:.*no gradient through the bits of a float"):
        f.vjp()(np.ones(2), np.ones(2))


def test_the_backward_of_a_strided_convolution_has_no_scatter():
    x, weight, seed = np.zeros((1, 8, 9, 9)), np.zeros((8, 8, 3, 3)), np.zeros((1, 8, 5, 5))
    backward = library.conv2d.vjp("x", "weight").compilation(x, weight, seed, stride=2, padding=1).program
    assert not any(statement.combine for statement in assignments(backward.body))


def test_a_branch_may_read_an_input_before_and_after_it_updates_a_local():
    body = "y = x\nif x[0] > 0 {\nfor i in range(N) { y[i] *= y[0] + x[i] }\ny = sin(x) + y\n}"
    check_gradients(operator(body), {"x": np.array([0.3, 0.7, 1.5])})


def test_an_updated_parameter_has_a_gradient_before_and_after():
    f = operator("y = state * x\nstate = sin(state) + x", "(inout state: f64[N], x: f64[N]) -> (y)")
    check_gradients(f, {"state": np.array([0.3, 0.7]), "x": np.array([1.5, -2])})


SCAN = "h: f64[D] = 0\nfor t in range(T) {\nh = tanh(h * a + x[t, :])\ny[t, :] = h\n}"


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_long_loop_keeps_checkpoints_instead_of_its_history(target, monkeypatch):
    monkeypatch.setattr(gradients, "HISTORY_LIMIT", 64)
    f, rng = operator(SCAN, "(x: f64[T, D], a: f64[D]) -> (y: f64[T, D])", target), np.random.default_rng(0)
    x, a = rng.standard_normal((101, 3)), rng.standard_normal(3)
    check_gradients(f, {"x": x, "a": a})
    locals_ = {each.target.tensor for each in assignments(f.vjp().compilation(x, a, x).program.body)}
    assert sum(tensor.bytes.constant for tensor in locals_ if tensor.name.startswith("h")) < x.nbytes / 2


@pytest.mark.parametrize(
    "body",
    [
        "y = x\nwhile reduce_max(y) < 40 {\ny = y * 1.03 + 0.01 * sin(y)\n}",
        "y = x\nfor i in range(N) {\nwhile y[i] < 9 {\ny[i] = y[i] * 1.05 + 0.1 * sin(x[0])\n}\n}",
        "y: f64 = 1\nfor i in range(N) {\nif y > 1.5 { break }\ny *= 1 + x[i]\n}",
        "require N > 2\ny: f64 = 1\nfor i in range(i64(x[2] * 50)) {\ny = sin(y) * x[1] + x[i % N]\n}",
    ],
    ids=["while", "while for each element", "break", "a range from data"],
)
def test_loops_that_data_ends_are_reversed(body):
    arguments, oracle = {"x": np.array([0.3, 0.7, 1.51])}, operator(body)
    check_gradients(oracle, arguments)
    check_gradients(operator(body, target="cpu"), arguments, oracle=oracle)


def test_a_loop_that_data_ends_has_a_second_derivative():
    f = operator("y = x\nfor _ in range(n) { y = sin(y) * x }", "(x: f64[N], n: i64) -> (y)")
    check_gradients(f.vjp(), {"x": np.array([0.3, 1.2]), "n": np.array(3), "grad_y": np.array([0.5, 2])})


@pytest.mark.parametrize("name", ["softmax", "gelu", "layer_norm", "cumprod"])
def test_gradients_have_gradients(name):
    rng, backward = np.random.default_rng(0), library[name].vjp("x")
    arguments = {"x": rng.standard_normal((2, 4)), "grad_y": rng.standard_normal((2, 4))}
    found = check_gradients(backward, arguments | ({"axis": 1} if name == "cumprod" else {}))
    assert all(each.any() for each in as_tuple(tuple(found.values())))
