"""Counts how many of ONNX's node tests on dense numeric tensors akg passes, whatever their operators.

    python benchmarks/onnx_nodes.py [PATTERN] [--target cpu] [--verbose]

The tolerances are those of ONNX's own runner. A result outside them is wrong, unless the test expects the draws of
NumPy's generator, or a second opinion is further from the test's numbers than its tolerance too: ONNX's reference, or
else ONNX Runtime. The exit status is 1 if a result is wrong.
"""

import argparse
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

import akg
from akg.importers.onnx.subgraphs import RANDOM_OPERATORS


def array(value: Any) -> Any:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def compare(case: Any, model: Callable[..., Any]) -> None:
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


def all_cases() -> list[Any]:
    with warnings.catch_warnings(action="ignore"):
        return list(load_model_tests(kind="node"))


def is_dense_and_numeric(case: Any) -> bool:
    types = [each.type for each in (*case.model.graph.input, *case.model.graph.output)]
    return all(each.HasField("tensor_type") and each.tensor_type.elem_type != onnx.TensorProto.STRING for each in types)


def misses(case: Any, session: Any) -> bool:
    def run(*inputs: Any) -> Any:
        results = session.run(None, {each.name: x for each, x in zip(case.model.graph.input, inputs, strict=True)})
        return results if len(results) > 1 else results[0]

    try:
        compare(case, run)
    except AssertionError:
        return True
    return False


def second_opinion(case: Any) -> str:
    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph

    if any(node.op_type in RANDOM_OPERATORS for node in case.model.graph.node):
        return "drew other random numbers than NumPy"
    if misses(case, ReferenceEvaluator(case.model)):
        return "missed, as ONNX's reference does"
    try:
        session = onnxruntime.InferenceSession(case.model.SerializeToString())
    except (Fail, InvalidArgument, InvalidGraph):  # it lacks the opset
        return "wrong"
    return "missed, as ONNX Runtime does" if misses(case, session) else "wrong"


def verdict(case: Any, target: str) -> tuple[str, str]:
    try:
        compare(case, akg.from_onnx(case.model, target=target))
    except (akg.CompileError, akg.CallError) as error:
        return "refused", str(error)
    except AssertionError as error:
        return second_opinion(case), str(error)
    return "passed", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--verbose", action="store_true", help="also list the refusals")
    options, counts = parser.parse_args(), Counter[str]()
    for case in filter(is_dense_and_numeric, all_cases()):
        if re.search(options.pattern, case.name):
            outcome, details = verdict(case, options.target)
            counts[outcome] += 1
            if outcome != "passed" and (outcome != "refused" or options.verbose):
                print(f"{case.name}: {outcome}: {' '.join(details.split())[:200]}", flush=True)
    for outcome, count in counts.most_common():
        print(f"{count:5} of {counts.total()} ({count / counts.total():.1%}) {outcome}")
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
