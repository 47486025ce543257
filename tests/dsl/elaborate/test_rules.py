"""Which rewrites fire, and what the guards of `fuse` and `split` decide."""

import math

import numpy as np
import pytest
from elaborated import run

from akg.dsl.check import fusion_rules_of, load_text
from akg.dsl.rules import Estimate

X = np.arange(12, dtype=np.float32).reshape(3, 4) - 3
DOUBLE = "rewrite double[T: float](a: T[M, N]) %s { -a * 2 => a * -2 }\n"
FUSED = "op g[T: float](x: T[...]) -> (y) { y = relu(-x) }\nrewrite r(a: f32[...]) { relu(-a) => g(a) }"
SWAP = "rewrite swap(a: f32[...], b: f32[...]) { a + b => b + a }"
DEFAULT = "rewrite r(a: f32[...]) { softmax(a + 1, axis = -1) => softmax(a) }"


@pytest.mark.parametrize(
    ("body", "rules", "fired"),
    [
        ("t = -x; u = x; u += 1; y = 2 * t + u", DOUBLE % "", ["double"]),
        ("y = -x * 3", DOUBLE % "", []),
        ("u = x; t = -u; u += 1; y = t * 2", DOUBLE % "", []),
        ("t = -x; t[0, 0] = 9; y = t * 2", DOUBLE % "", []),
        ("t = -x; y = x; for i in range(2) { y = t * 2; t += 1 }", DOUBLE % "", []),
        ("t = x; if M > 5 { t = -x }; y = t * 2", DOUBLE % "", []),
        ("y = -x * 2", DOUBLE % "when M > N", []),
        ("y = -x * 2", DOUBLE % "" + (DOUBLE % "priority 1").replace("double", "first"), ["first"]),
        ("y = x + x + x", SWAP, ["swap", "swap"]),
        ("y = relu(-x) + g(x)", FUSED, ["r"]),
        ("y = softmax(x + 1) + softmax(x + 1, 0)", DEFAULT, ["r"]),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_rewrite_fires_only_where_it_keeps_the_value(body, rules, fired, dynamic):
    text, heard = f"op f(x: f32[M, N]) -> (y) {{ {body} }}\n", []
    plain = "\n".join(line for line in rules.splitlines() if not line.startswith("rewrite"))
    got = run(text + rules, X, dynamic=dynamic, on_rewrite=lambda name, _: heard.append(name))
    np.testing.assert_allclose(got, run(text + plain, X), rtol=1e-6)
    assert heard == fired


@pytest.mark.parametrize(("dynamic", "fired"), [(False, ["double"]), (True, [])])
def test_a_guard_must_hold_for_all_dynamic_sizes(dynamic, fired):
    text, heard = "op f(x: f32[M, N]) -> (y) { y = -x * 2 }\n" + DOUBLE % "when M < N", []
    run(text, X, dynamic=dynamic, on_rewrite=lambda name, _: heard.append(name))
    assert heard == fired


@pytest.mark.parametrize(
    ("guard", "holds"),
    [
        ("footprint <= 2 * 1024", True),
        ("1000 < footprint < 2000", False),
        ("bytes < 1e9", False),
        ("not bytes < 1e9", False),
        ("uses == 1 or bytes < 5", True),
        ("target == 'gpu' and gain > 1", True),
        ("target != 'gpu:sim'", False),
    ],
)
def test_a_fusion_guard_holds_only_over_the_whole_range(guard, holds):
    rule = fusion_rules_of(load_text(f"split s: exp | tanh -> contraction when {guard} priority -2"))[0]
    measures = {"footprint": (1024, 2048), "bytes": (0, math.inf), "uses": (1, 1), "gain": (2, 3)}
    assert rule.guard("gpu:sim", {name: Estimate(*bounds) for name, bounds in measures.items()}) is holds
    assert (rule.verdict, rule.chain, rule.priority) == ("split", (("exp", "tanh"), ("contraction",)), -2)
