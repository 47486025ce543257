"""ONNX's own node tests: each passes, or is refused with a message that says what is not supported."""

import re
from pathlib import Path

import onnx_cases

import akg
from akg.onnx_import.reading import OPERATORS

MANUAL = (Path(__file__).parents[3] / "docs" / "onnx.md").read_text()


def passing(cases, target):
    passed = []
    for case in cases:
        try:
            onnx_cases.check(case, target)
            passed.append(case)
        except akg.CompileError as error:
            assert re.match(rf"error: {re.escape(case.name)}: .*(supported|needs opset|must be)", str(error)), error
            assert "invalid" not in str(error), error
    return passed


def test_as_many_pass_as_the_manual_says():
    cases = onnx_cases.cases()
    passed = passing(cases, "reference")
    assert len(passed) >= 500
    assert f"{len(passed)} of the {len(cases):,}" in MANUAL


def test_a_sample_passes_on_the_cpu():
    assert len(passing(onnx_cases.cases()[::6], "cpu")) > 500 // 6


def test_the_manual_lists_the_operators():
    assert MANUAL.split("## Operators")[1].split("```")[1].split()[1:] == OPERATORS
