"""ONNX's own node tests for the operators that akg claims, and models from ONNX's text format."""

import functools
import warnings

import numpy as np
import onnx
import onnx.parser
from onnx.backend.test.loader import load_model_tests

import akg
from akg.importers.onnx.table import OPERATORS


def parsed(text, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "other": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in weights.items())
    return model


@functools.cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        everything = load_model_tests(kind="node")
    single = [case for case in everything if len(case.model.graph.node) == 1 and "_expanded" not in case.name]
    return [case for case in single if case.model.graph.node[0].op_type in OPERATORS]


def array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def check(case, target):
    compare(case, akg.from_onnx(case.model, target=target))


def compare(case, model):
    """With the tolerances of ONNX's own runner, which allows bfloat16 two units in the last place."""
    for inputs, outputs in case.data_sets:
        results = model(*map(array, inputs))
        for result, expected in zip(results if len(outputs) > 1 else [results], map(array, outputs), strict=True):
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape), case.name
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(result, expected, case.name)
            else:
                rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
                np.testing.assert_allclose(
                    result.astype(float), expected.astype(float), rtol, case.atol, True, case.name
                )
