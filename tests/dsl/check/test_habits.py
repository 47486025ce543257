"""What people bring from other languages gets the spelling that they meant, and a near miss alone gets a suggestion."""

import numpy as np
import pytest
from elaborated import findings

import akg

BODIES = {
    "y = reduce_sum(x, dim = 0)": "did you mean `axis`?",
    "y = softmax(x, along = 0)": "the parameters are (x, axis)",
    "y = zeros(N)": "`t: f32[N] = 0`",
    'y = einsum("ij->ij", x)': "write the formula with its indices",
    "y = ln(x)": "did you mean `log`?",
    "y = LayerNorm(x)": "did you mean `layer_norm`?",
    "t: float = 0; y = x + t": "did you mean `f32`?",
    "y = -Inf": "did you mean `inf`?",
    "for i in range(M):\n y[i, :] = 1": "between `{` and `}`, with no colon",
    "if N > 2:  # wide\n y = 1": "between `{` and `}`, with no colon",
    "for (i = 0; i < N; i++) { y = 1 }": "write `for i in range(N) { ... }`",
    "for i in 0..N { y = 1 }": "write `for i in range(N) { ... }`",
    "y[i, j] = 1 if i > 0 && j > 0 else 0": "write `and`",
    "y[i, j] = 1 if i > 0 || j > 0 else 0": "write `or`",
    "y[i, j] = 1 if x[i, j] > 0 & x[i, j] < 1 else 0": "to join comparisons, write `and`",
    "y[i, j] = 1 if i = 0 else 0": "compare with `==`",
    "y[i, j] = i > 0 ? 1 : 0": "`a if condition else b`",
    "y = x ^ 2": "for a power, write `**`",
    "y = x / (N ^ 2)": "for a power, write `N ** 2`",
    "y = x  // the same again": "a comment starts with `#`",
    "y = x; for i in range(M) { break if x[i, 0] < 0 }": "`if condition { break }`",
    "y = 0; if x[i, j] > 0 { y[i, j] = 1 }": "guard the statement",
    "y = sort(x)": "indices = sort(...)`",
    "t: f32[i64(x[0, 0])] = 1; y = reduce_sum(t)": "`size(x[a:b])`",
    "y = x.T": "write `transpose(x)`",
    "y[i][j] = 1": "one pair of brackets",
    "y[i, j] = x(i, j)": "square brackets: `x[i]`",
    "y = [v for v in x]": "no list comprehensions",
    "assert N > 0; y = x": "write `require",
    "let t = x; y = t": "assign a local as `t = 0`",
    "y = x * 1.0f": "drop the suffix",
    "y = x; k = 0; while k < N { y[0, k] = 0; k += 1 }": "`k: i64 = 0`",
    "y = x; s = 0.5; for j in range(N) { s += x[0, j] }": "type: `s: f32 = 0.5`",
    "y = x; for i in range(M) { if i == 1 { continue }; y[i, 0] = 1 }": "under an `if` with the opposite condition",
    "y = x; y[x < 0] = 0": "`y = where(x < 0, value, y)`",
    "keep = x > 0; y = x[~keep]": "`where(~keep, x, 0)`",
    "y = x - mean(x, axis=1, keepdims=True)": "`reduce_mean(x, axis=1, keepdims=True)`",
    "y = x * arange(N)": "`arange(start: int, end: int",
    "y[i, j] = sum([x[i, k] for k in range(N)])": "drop the square brackets",
    "y = [x[i, 0] for i in range(M)]": "no list comprehensions",
    "y = (float)x": "`f32(x)`",
    "y = fabsf(x)": "did you mean `abs`?",
    "y = x * M_PI": "did you mean `pi`?",
    "y = x[0, :, newaxis]": "did you mean `None`?",
    '"""Copies."""\ny = x': "`#` comments",
    '"""\nCopies.\n"""\ny = x': "`#` comments",
    '"Copies."\ny = x': "`#` comments",
    "y = x\n}\nEPS = 1e-6\nop g() {": "a file has no constants",
}


def findings_in(body):
    return findings(f"op f(x: f32[M, N]) -> (y: f32[M, N]) {{\n{body}\n}}")


@pytest.mark.parametrize("body", BODIES)
def test_a_habit_gets_the_spelling_that_was_meant(body):
    assert BODIES[body] in findings_in(body).partition("fix: ")[2]


@pytest.mark.parametrize("body", ["y = foo(x)", "y = norm(x)", "y = x + q", "y = x + + * x", "y = rand(x, 1) 2"])
def test_nothing_far_fetched_is_offered(body):
    assert "error" in (found := findings_in(body)) and "fix:" not in found


@pytest.mark.parametrize("body", ["y = x; y[i, j] *= exp(x[i, 0])", "y[i, j] = x[i, j] + (j ^ 2)"])
def test_sound_code_gets_no_warning(body):
    assert findings_in(body) == ""


@pytest.mark.parametrize("callee", ["softmax", "outer"])
def test_an_unwritten_argument_is_reported_at_the_call(callee):
    found = findings(f"""op outer(a: f32[N]) -> (b: f32[N]) {{ b = relu(a) * 2 }}
op f(x: f32[N]) -> (y: f32[N]) {{
  t: f32[N]
  y = {callee}(t) + x
}}""")
    assert f":4:3: error: t[0] is read by `{callee}` before it is written, when N = 1\n" in found


def test_a_call_from_python_is_told_the_same():
    with pytest.raises(akg.CallError, match="no parameter dim; did you mean axis"):
        akg.ops.softmax([1.0], dim=0)


def test_a_bool_output_is_told_its_brackets():
    assert "`y: bool[]`" in findings("op f(x: f32[N]) -> (y: bool) { y = reduce_any(x < 0) }")


def test_complex_numbers_are_told_their_last_axis():
    with pytest.raises(akg.CallError, match="last axis of 2"):
        akg.ops.fft(np.ones(4, np.complex64))
