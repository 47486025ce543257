"""Rules and options steer fusion, and never change the result."""

from pathlib import Path

import numpy as np
import pytest
from scheduled import assert_close, compiled, normal, softmax

from akg.dsl.check import TensorSpec, fusion_rules_of, load_text, specialise
from akg.dsl.ir.types import Type
from akg.dsl.options import Options
from akg.dsl.pipeline import compile_program
from akg.dsl.target import Target

CHAIN = "op f(x: f32[M, N]) -> (y: f32[M, N]) { y = tanh(exp(x) + 1) }\n"
ROWS = "op f(x: f32[M, N]) -> (y: f32[M, N]) { y = softmax(x * 2) }\n"
# A tile of the result needs distant parts of `e`, so the cost model keeps the two apart.
GLOBAL = "op f(x: f32[M, N]) -> (y: f32[M, N]) { e = exp(x); y[i, j] = e[i, j] + e[M - 1 - i, N - 1 - j] + e[0, j] }\n"
x = normal(200, 300)


def kernels_of_chain(rules="", **options):
    found = compiled(CHAIN + rules, x, **options)
    assert_close(found.result, np.tanh(np.exp(x.astype(float)) + 1))
    return len(found.kernels)


def test_the_default_policy_fuses_a_chain():
    assert kernels_of_chain() == 1


def test_without_fusion_every_operator_is_a_kernel():
    assert kernels_of_chain(fuse=False) == 3


def test_a_split_prevents_a_fusion():
    assert kernels_of_chain("split apart: exp -> add") == 2


def test_a_chain_applies_only_where_all_of_it_occurs():
    assert kernels_of_chain("split apart: exp -> add -> log") == 1
    assert kernels_of_chain("split apart: exp -> add -> tanh") == 3


def test_a_fuse_forces_what_the_cost_model_refuses():
    e = np.exp(x.astype(float))
    default, forced = compiled(GLOBAL, x), compiled(GLOBAL + "fuse anyway: exp -> any", x)
    assert (len(default.kernels), len(forced.kernels)) == (2, 1)
    assert "`fuse anyway`" in forced.reasons
    assert_close(forced.result, e + e[::-1, ::-1] + e[0])


@pytest.mark.parametrize(("fuse", "split", "kernels"), [(2, 1, 1), (1, 2, 2), (1, 1, 2)])
def test_priority_decides_and_a_tie_goes_to_split(fuse, split, kernels):
    assert kernels_of_chain(f"fuse a: exp -> add priority {fuse}\nsplit b: exp -> add priority {split}") == kernels


@pytest.mark.parametrize(
    ("guard", "kernels"),
    [("bytes == 240000", 2), ("bytes > 240000", 1), ('target == "cpu"', 2), ('target == "npu"', 1), ("uses > 1", 1)],
)
def test_a_rule_applies_only_if_its_guard_holds(guard, kernels):
    assert kernels_of_chain(f"split apart: exp -> add when {guard}") == kernels


def test_a_rule_file_steers_a_source_that_does_not_import_it(tmp_path):
    (tmp_path / "rules.akg").write_text("split apart: add -> tanh\n")
    assert len(compiled(CHAIN, x, rules=[tmp_path / "rules.akg"]).kernels) == 2


def test_a_split_at_a_call_leaves_the_inside_of_the_call_fused():
    found = compiled(ROWS + "split apart: any -> softmax", x)
    assert len(found.kernels) == 2
    assert_close(found.result, softmax(x * 2))


def test_options_name_the_operators_that_take_part():
    assert kernels_of_chain(fuse_except=["tanh"]) == 2
    assert kernels_of_chain(fuse_only=["add", "tanh"]) == 2
    assert kernels_of_chain(fuse_only=["exp", "tanh"]) == 3


@pytest.mark.parametrize("limit", [1, 1000, 3000, 20000])
def test_the_memory_limit_is_kept_even_against_a_fuse(limit):
    found = compiled(ROWS + "fuse everything: any -> any priority 9", x, memory_limit=limit)
    assert max(kernel.scratch.known for kernel in found.kernels) <= limit
    assert (len(found.kernels) == 1) == (limit >= 3000)
    assert ("memory limit" in found.reasons) == (limit < 3000)
    assert_close(found.result, softmax(x * 2))


def test_an_illegal_fuse_is_skipped_with_its_reason():
    source = """
    op f(x: f32[N]) -> (y: f32[N]) {
      e = exp(x)
      s: f32[N]
      for i in range(N) { s[i] = e[i] + (s[i - 1] if i > 0 else 0) }
      y = e * s
    }
    fuse across: exp -> mul"""
    found = compiled(source, x[0])
    assert "another kernel must run between them; `fuse across`" in found.reasons
    assert_close(found.result, np.exp(x[0]) * np.cumsum(np.exp(x[0].astype(float))))


def test_the_default_rule_file_is_the_policy():
    unit = load_text(ROWS)
    program = specialise(unit.operators["f"], {"x": TensorSpec(Type.F32, (200, 300))})

    def kernels(rules):
        return len(compile_program(program, Target(name="any"), Options(rules=tuple(rules))).steps)

    assert {Path(rule.span.file).name for rule in fusion_rules_of(unit)} == {"fusion.akg"}
    assert kernels(fusion_rules_of(unit)) == 1
    assert kernels([]) == len(compiled(ROWS, x, fuse=False).kernels) > kernels(fusion_rules_of(unit)[:1]) > 1
