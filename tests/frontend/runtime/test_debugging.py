"""`check="finite"` and `operator.locals`."""

import numpy as np
import onnx.parser
import pytest
import torch
from commands import command

import akg

SOURCE = """op hidden(x: f32[M, N]) -> (y: f32[M, N]) {
  t = log(x)
  y = max(t, 0)
}
op logistic(x: f32[N]) -> (y: f32[N]) { y = 1 / (1 + exp(-x)) + sigmoid(x) }
op masked(x: f32[M, N], keep: bool[M, N]) -> (y: f32[M, N]) {
  s = x if keep else -inf
  y = softmax(s)
}
op grow(inout h: f32[N], steps: int) {
  for t in range(steps) { h *= 1e20 }
}
op outer(x: f32[M, N]) -> (y: f32[M, N]) { y = hidden(x - 1) }
op narrow(x: f32[N]) -> (y: f16[N]) { y = x * 2 }
op dense(x: f32[M, K], w: f32[K, N]) -> (y: f32[M, N]) {
  product[i, j] = sum(x[i, k] * w[k, j] for k)
  half = N // 2
  for t in range(2) { step = product + t }
  y = softmax(product) + half
}
op pick(x: f32[N], at: i64[K]) -> (y: f32[K]) { y[k] = x[at[k]] }
kernel hidden_2 = hidden(x: f32[B, 2])
"""
plain = akg.loads(SOURCE)
ops = plain(check="finite")


def f32(values):
    return np.array(values, np.float32)


def failure(function, *arguments, **named):
    with pytest.raises(akg.NonFiniteError) as caught:
        function(*arguments, **named)
    return str(caught.value)


@pytest.mark.parametrize("name", ["hidden", "hidden_2"])
def test_the_first_statement_is_named_with_its_index_even_if_the_result_is_finite(name):
    message = failure(ops[name], f32([[1, 2], [0, 3]]))
    assert message.startswith("<text>:2:3: error: t[1, 0] is -inf") and "it comes from `log`" in message
    assert ops[name](x := f32([[1, 2], [4, 3]])).tobytes() == plain[name](x).tobytes()


def test_what_an_argument_brings_is_no_error_but_hides_none():
    np.testing.assert_array_equal(ops.hidden(f32([[np.nan, np.inf], [1, 1]])), [[np.nan, np.inf], [0, 0]])
    assert "t[1, 1] is nan" in failure(ops.hidden, f32([[np.nan, np.inf], [1, -1]]))


def test_a_step_within_a_statement_may_overflow():
    np.testing.assert_allclose(ops.logistic(f32([-200, 200])), [0, 2], atol=1e-30)


def test_a_mask_is_no_error_until_it_hides_a_whole_row():
    x = np.zeros((2, 2), np.float32)
    assert ops.masked(x, np.array([[True, False], [True, True]])).tolist() == [[1, 0], [0.5, 0.5]]
    message = failure(ops.masked, x, np.array([[True, False], [False, False]]))
    assert message.startswith("<text>:8:3: error: y[1, 0] is nan") and "a subtraction at " in message


def test_a_loop_names_its_iteration_and_leaves_the_arguments_alone():
    message = failure(ops.grow, h := f32([0, 1]), 5)
    assert "h[1] is inf" in message and "in iteration 1 of the loop over `t`" in message
    assert h.tolist() == [0, 1]


def test_a_while_loop_names_its_iteration():
    source = "op drain(start: f32) -> (n: f32) { n = start; while n > 1 { n = sqrt(n - 3) ** 2 } }"
    assert "in iteration 1 of the `while` loop" in failure(akg.loads(source, check="finite").drain, 5)


def test_a_callee_is_named_with_its_call():
    message = failure(ops.outer, f32([[2, 1]]))
    assert message.startswith("<text>:2:3:") and "within `hidden`, called at <text>:13" in message


def test_rounding_to_a_half_float_can_be_the_cause():
    assert "y[1] is inf" in (message := failure(ops.narrow, f32([1, 40000]))) and "conversion to f16" in message


def test_a_nan_that_only_the_compiled_code_makes_is_found():
    source = "op leg(h: f32[N], a: f32[N]) -> (y: f32[N]) { y = sqrt(h * h - a * a) }"
    x = f32([1, 0.1, 0.3, 0.7, 1.1])
    first = np.isnan(akg.loads(source).leg(x, x)).argmax()
    message = failure(akg.loads(source, check="finite").leg, x, x)
    assert message.startswith(f"<text>:1:47: error: y[{first}] is nan in the compiled code, but 0 as")


def test_bound_weights_keep_the_indices_of_the_source():
    w = np.ones((3, 40), np.float32)
    w[:, 33] = 3e38
    assert "product[1, 33] is inf" in failure(ops.dense.bind(w=w), f32([[0, 0, 0], [1, 1, 1]]))


def test_a_subscript_out_of_range_is_still_that():
    for function in (ops.pick, plain.pick.locals):
        with pytest.raises(akg.BoundsError, match="index 5"):
            function(f32([1]), np.array([5]))


def test_a_model_names_its_node_also_when_it_was_cached(tmp_path):
    graph = "g (float[2] x) => (float[2] y) { t = Sqrt(x)\n y = Neg(t) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}'), path := tmp_path / "m.onnx")
    akg.from_onnx(path)(f32([1, 4]))
    assert (
        "(Sqrt)" in (message := failure(akg.from_onnx(path, check="finite"), f32([1, -4]))) and "[1] is nan" in message
    )


def test_a_pytorch_function_is_checked_at_every_call():
    compiled = torch.compile(lambda x: torch.log(x) + 1, backend="akg", options={"check": "finite"})
    for _ in range(2):
        assert compiled(torch.ones(2)).tolist() == [1, 1]
    assert "[1] is -inf" in failure(compiled, torch.tensor([1.0, 0.0]))


def test_the_command_line_checks_too(tmp_path):
    (path := tmp_path / "a.akg").write_text(SOURCE)
    assert "a.akg:2:3: error: t[0, 0] is nan" in command(
        "run", path, "hidden", "x=[[-1]]", "--check", "finite", status=1
    )


def test_another_check_is_refused():
    with pytest.raises(akg.CallError, match='must be "finite"'):
        plain(check=True)


def test_the_locals_come_back_by_name():
    x, w = f32([[1, 2]]), f32([[1, 0], [1, 1]])
    for found in (plain.dense.locals(x, w), plain.dense.bind(w=w).locals([[1, 2]])):
        assert list(found) == ["product", "step", "y"]
        assert (found["product"].tolist(), found["step"].tolist()) == ([[3, 2]], [[4, 3]])
        np.testing.assert_allclose(found["y"], plain.dense(x, w), rtol=1e-6)
    assert plain.grow.locals(h := f32([1]), 1)["h"] == f32(1e20) and h == 1
