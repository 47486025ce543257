"""The checks on generated programs can fail: each of these bugs hides from small whole inputs, and is found."""

import numpy as np
import pytest
from generated import trials
from generated.programs import Generated
from generated.trials import Way, check

from akg.dsl.check import kernels_of, load_text, specialise

# A program, and what a faulty compiler makes of it.
MISTRANSLATIONS = {
    "an unsigned comparison is signed": ("u32", "u32(a[i] < b[i])", "u32(i32(a[i]) < i32(b[i]))"),
    "an integer product goes through floats": ("i32", "a[i] * b[i]", "i32(f32(a[i]) * f32(b[i]))"),
    "an i64 is cut to 32 bits": ("i64", "a[i] + b[i]", "i64(i32(a[i])) + b[i]"),
    "a double is computed as a single": ("f64", "a[i] + b[i]", "f64(f32(a[i])) + b[i]"),
    "a sum's terms are rounded to bf16": ("f32", "sum(a[i] * b[j] for j)", "sum(f32(bf16(a[i])) * b[j] for j)"),
    "a half is rounded twice": ("f16", "a[i] * b[i] + a[i]", "f16(a[i] * b[i]) + a[i]"),
    "floor truncates": ("f32", "floor(a[i])", "trunc(a[i])"),
    "max drops NaN": ("f32", "max(a[i], b[i])", "a[i] if a[i] > b[i] else b[i]"),
    "negation loses the sign of zero": ("f32", "-a[i]", "0 - a[i]"),
    "subnormals are flushed": ("f32", "a[i] * 2", "a[i] * (0 if abs(a[i]) < 1e-38 else 2)"),
    "a value less itself is zero": ("f32", "a[i] - a[i]", "0"),
    "a cast does not saturate": ("f32", "i32(a[i] * 1000)", "i32(i64(a[i] * 1000))"),
    "a check becomes a clamp": ("i64", "a[abs(b[i])]", "a[min(max(abs(b[i]), 0), N - 1)]"),
}


def source(type, value):
    return f"op f(a: {type}[N], b: {type}[N]) -> (y: {type}[N]) {{ y[i] = {value} }}"


def compile_instead(monkeypatch, text):
    [kernel], compiled = kernels_of(load_text(text)), trials.compiled
    wrong = specialise(kernel.operator, kernel.arguments)
    monkeypatch.setattr(trials, "compiled", lambda _, *rest: compiled(wrong, *rest))


@pytest.mark.parametrize("bug", MISTRANSLATIONS)
def test_a_mistranslation_is_found(bug, monkeypatch):
    type, right, wrong = MISTRANSLATIONS[bug]
    way = Way(dynamic=True, target="reference")
    # The inputs follow from the text, so each comment gives others.
    variants = [Generated(f"{source(type, right)} # {n}", {"N": 200}) for n in range(8)]
    check(variants[0], way)
    compile_instead(monkeypatch, source(type, wrong))
    with pytest.raises(AssertionError, match="but should"):
        for generated in variants:
            check(generated, way)


def test_a_fault_that_no_result_depends_on_may_be_left_out(monkeypatch):
    text = "op f(a: i64[N]) -> (y: i64[N]) {{ t[i] = a[a[i] + 99]; y[i] = t[i] if i > N else a[i] + {} }}"
    generated = Generated(text.format(0), {"N": 9})
    check(generated, Way(dynamic=True))
    compile_instead(monkeypatch, "op f(a: i64[N]) -> (y: i64[N]) { y = a + 1 }")
    with pytest.raises(AssertionError, match="but should be"):  # the results are still compared
        check(generated, Way(dynamic=True))


def test_a_sum_is_enclosed_by_its_error_bound():
    [kernel] = kernels_of(load_text("op f(a: f32[3]) -> (y: f32) { y = sum(a[i] for i) }"))
    program = specialise(kernel.operator, kernel.arguments)

    def holds(terms, total):
        return trials.enclose(program, {"a": np.float32(terms)}, {})[0]["y"].interval.holds(np.float32(total))

    assert [holds([2**24, 1, -(2**24)], total) for total in (0, 1, 20)] == [True, True, False]
    assert [holds([3e38, 3e38, -3e38], total) for total in (3e38, np.inf, -np.inf)] == [True, True, False]
    assert [holds([np.inf, 1, 2], total) for total in (np.inf, 3e38, np.nan)] == [True, False, False]
