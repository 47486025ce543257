"""ONNX's own node tests: each passes, except those in refused_cases.txt, which are refused as not supported."""

import io
from pathlib import Path

import numpy as np
import onnx
import onnx_cases
import pytest

import akg
from akg.importers.onnx.export import export
from akg.importers.onnx.reading import read
from akg.importers.onnx.table import OPERATORS
from akg.importers.onnx.translation import NeedsArguments

MANUAL = (Path(__file__).parents[4] / "docs" / "onnx.md").read_text()
REFUSED = set(Path(__file__).with_name("refused_cases.txt").read_text().split())


def supported_cases():
    return [case for case in onnx_cases.cases() if case.name not in REFUSED]


def test_the_supported_cases_pass():
    for case in supported_cases():
        onnx_cases.check(case, "reference")


def test_a_sample_passes_on_the_cpu():
    for case in supported_cases()[::8]:
        onnx_cases.check(case, "cpu")


def test_the_other_cases_are_refused():
    by_name = {case.name: case for case in onnx_cases.cases()}
    for name in sorted(REFUSED):
        with pytest.raises(
            akg.CompileError, match=rf"{name}: (node|input|weight|opset) .*(supported|needs opset|must be)"
        ):
            onnx_cases.check(by_name[name], "reference")


def run_as_source(model, *inputs):
    """The inputs whose values the translation needs become weights, since `akg import` refuses them."""
    given = dict(zip((each.name for each in model.graph.input), inputs, strict=True))
    model = onnx.ModelProto.FromString(model.SerializeToString())
    while True:
        network = read(model)
        try:
            text, archive = export(network)
            break
        except NeedsArguments as need:
            names = [network.inputs[number].name for number in need.inputs]
            assert names, need
            model.graph.initializer.extend(onnx.numpy_helper.from_array(given.pop(name), name) for name in names)
    weights = np.load(io.BytesIO(archive), allow_pickle=False) if archive else {}
    return akg.loads(text, target="reference").model(*given.values(), **weights)


def test_the_printed_source_computes_the_same():
    for case in supported_cases():
        onnx_cases.compare(case, lambda *inputs, model=case.model: run_as_source(model, *inputs))


def test_the_manual_counts_the_cases_and_lists_the_operators():
    assert f"{len(supported_cases())} of the {len(onnx_cases.cases()):,}" in MANUAL
    assert MANUAL.split("## Operators")[1].split("```")[1].split()[1:] == OPERATORS
