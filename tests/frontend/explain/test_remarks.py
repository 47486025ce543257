"""What an explanation says beyond the schedule: the source's names, rules that did nothing, and quicker spellings."""

import re

import numpy as np
import pytest

import akg

X, AT = np.ones((32, 32), np.float32), np.zeros(32, np.int64)


def explain(body, rules="", **options):
    text = f"op f(x: f32[N, N], at: i64[N]) -> (y: f32[N, N]) {{\n{body}\n}}\n{rules}"
    return akg.loads(text, target="cpu:x86-64-v3", **options).f.explain(X, AT)


def test_statements_go_by_their_source():
    explanation = explain("h = x * 2 + 1\nh = h * h\nr[i] = 1 + sum(h[i, j] for j)\ny = softmax((h @ x) * r)")
    names = [explanation.facts.names[s.tensor] for kernel in explanation.facts.kernels for s in kernel.statements]
    assert {"x * 2", "h (line 2)", "h (line 3)", "sum in r", "r", "h @ x", "(h @ x) * r", "y"} < set(names)
    assert any(name.startswith("softmax: ") for name in names) and len(set(names)) == len(names)
    assert "h @ x -> (h @ x) * r" in str(explanation)
    assert not re.search(r"\b[a-z]+\.\d", str(explanation))


def test_what_only_a_branch_reads_is_counted():
    facts = explain("y = 0\nfor i in range(N) { if at[i] > 0 { y[i, 0] = 1; break } }").facts
    assert sum(kernel.reads.get("at", 0) for kernel in facts.kernels) == AT.nbytes


UNUSED = {
    "rewrite r(a: f32[M, K]) when M > 100 { a * 2 => a + a }": ":2:1, but its guard `M > 100` is false, with M = 32",
    "rewrite r(a: f64[M, K]) { a * 2 => a + a }": "must be f64, not f32",
    "rewrite r(a: f32[M, K]) { a * 4 => 2 * (a + a) }": "nothing has the form `a * 4`",
    "rewrite r(a: f32[M, K]) { softmax(a) => softmax(a - 1) }": "its pattern has `-1` where the source has `0`",
    "rewrite r(a: f32[M, K]) { a * 2 => 2 * a }\nrewrite q(a: f32[M, K]) priority 1 { a * 2 => a + a }": "goes first",
    "split r: conv2d -> relu": "no statement here is `conv2d`",
    "split r: relu -> matmul": "no value goes from `relu` straight into `matmul`",
    "split r: matmul -> relu when bytes > 5000": "guard does not hold for this target with bytes 4096",
    "fuse r: matmul -> relu priority -1": "`fuse epilogues` goes first",
}
BODY = "y = softmax(relu((x * 2) @ x), axis = 0)"


@pytest.mark.parametrize("rules", UNUSED)
def test_a_rule_that_did_nothing_is_listed_with_the_reason(rules):
    [unused] = (explanation := explain(BODY, rules)).facts.unused_rules
    assert unused.rule.endswith(" r") and unused.place.line == 4 and UNUSED[rules] in unused.reason
    assert unused.reason in str(explanation).partition("rules that did nothing")[2]


def test_an_option_can_be_the_reason():
    [unused] = explain(BODY, "fuse r: matmul -> relu", fuse=False).facts.unused_rules
    assert unused.reason.endswith("fusion is turned off")


def test_rules_that_took_effect_are_not_listed():
    rules = "rewrite q(a: f32[M, K]) { a * 2 => a + a }\nsplit s: relu -> softmax\nfuse t: matmul -> relu"
    assert explain(BODY, rules).facts.unused_rules == []


# Each slow spelling, words of its advice, and the spelling that follows the advice.
SPELLINGS = [
    ("y = 2 ** x", "`exp2(x)`", "y = exp2(x) ** 1.5"),
    ("y[i, j] = sum(x[i, k] for k if k <= j)", "`cumsum`", "y = cumsum(x, 1)"),
    ("y[i, j] = max(x[i, k] for k in range(j + 1))", "`cummax`", "y[i, j] = sum(x[i, k] * x[j, k] for k if k <= j)"),
    ("y[i, j] = sum(x[k, j] * (k == at[i]) for k)", "as a subscript", "y[i, j] = x[at[i], j]"),
    ("y = f32(one_hot(at, N)) @ x", "as a subscript", "y[i, j] = sum(x[k, j] for k if at[k] == at[i])"),
    ("y[i, j] = sum(x[k, j] for k if at[k] == i)", "scatter", "y = 0; y[at[k], j] += x[k, j]"),
    ("y[i, j] = sum(x[i, k] * x[k, l] * x[l, j] for k, l)", "over `k` first", "y = x @ x @ x"),
    (
        "for i in range(N) { y[i, :] = softmax(x[i, :] @ x) }",
        "one matrix product",
        "y = x; for i in range(1, N) { y[i, :] = tanh(y[i - 1, :] @ x) }",
    ),
]


@pytest.mark.parametrize(("slow", "words", "sound"), SPELLINGS)
def test_a_slow_spelling_is_pointed_out_and_a_sound_one_is_not(slow, words, sound):
    [advice] = (explanation := explain(slow)).facts.advice
    assert advice.place.line == 2 and words in advice.text and advice.text in str(explanation)
    assert explain(sound).facts.advice == []
