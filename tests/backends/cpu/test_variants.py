"""Whole kernels are right on processors other than this one: emulated, or with their vectors split by LLVM."""

import runpy
from pathlib import Path

import pytest
from machines import run_module

import akg
from akg.backends.cpu.targets import find_target
from akg.dsl.pipeline import compile_program

cases = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/cases/cases.py"))
CHOSEN = ["masked_softmax", "best", "symmetrize", "linear_gelu", "causal_attention", "conv_relu_pool", "linear_scan"]
MACHINES = {
    "aarch64": find_target("cpu:aarch64"),
    "baseline": find_target("cpu:x86-64-v2"),
    "avx512": find_target("cpu:x86-64-v4").model_copy(update={"features": find_target("cpu").features}),
}


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("name", CHOSEN)
def test_a_case_agrees_with_its_twin(name, machine, tmp_path):
    [case], target = [case for case in cases["CASES"] if case.name == name], MACHINES[machine]
    arguments = case.arguments("odd")
    compilation = akg.load(case.file)[case.op].compilation(*arguments)
    results = run_module(compile_program(compilation.program, target, compilation.options), target, arguments, tmp_path)
    assert cases["error"](results, case.expected(arguments)) <= cases["TOLERANCE"]
