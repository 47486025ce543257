"""ONNX's own node tests for the operators that akg claims, and models from ONNX's text format."""

import functools
import runpy
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import akg
from akg.importers.onnx.subgraphs import RANDOM_OPERATORS, all_nodes
from akg.importers.onnx.table import OPERATORS

_counter = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/onnx_nodes.py"))
all_cases, compare = _counter["all_cases"], _counter["compare"]


def parsed(text, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "other": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in weights.items())
    return model


@functools.cache
def cases():
    """Without those that expect NumPy's random numbers, or its rounding noise where an inverse DFT is exactly 0."""
    single = [case for case in all_cases() if len(case.model.graph.node) == 1 and "_expanded" not in case.name]
    claimed = set(OPERATORS) - set(RANDOM_OPERATORS)
    ours = [case for case in single if {node.op_type for node in all_nodes(case.model.graph.node)} <= claimed]
    return [case for case in ours if "test_dft_inverse" not in case.name]


def check(case, target):
    compare(case, akg.from_onnx(case.model, target=target))
