"""Generated ONNX graphs give the results of ONNX's reference.

AKG_TEST_ONNX_GRAPHS runs that many, from the seed AKG_TEST_FIRST_SEED on.
"""

import numpy as np
import onnx.parser
import pytest
from generated.onnx_graphs.generator import Graph, generate
from generated.onnx_graphs.trials import check, faults
from generated.seeds import chosen_seeds

import akg

USUAL_SEEDS = range(28)


@pytest.mark.parametrize("seed", chosen_seeds("AKG_TEST_ONNX_GRAPHS", USUAL_SEEDS))
def test_an_imported_graph_agrees_with_the_reference(seed):
    check(generate(seed))


def graph_of(node, type_name, x):
    text = f'<ir_version: 10, opset_import: ["": 21]> g ({type_name}[n] x) => ({type_name}[m] y) {{ y = {node} }}'
    return Graph(onnx.parser.parse_model(text), [{"x": x}])


@pytest.mark.parametrize(
    ("node", "type_name", "x", "right", "wrong"),
    [
        ("Add(x, x)", "float16", np.float16([1, 2]), lambda x: x * 2, lambda x: x * 2.002),
        ("Add(x, x)", "float16", np.float16([1, 2]), lambda x: x * 2, lambda x: np.float32(x) * 2),
        ("Tanh(x)", "float16", np.float16([1, 2]), np.tanh, lambda x: np.tanh(x) * 1.01),
        ("Tanh(x)", "float", np.float32([1, 2]), np.tanh, lambda x: np.tanh(x) * 1.0001),
        ("ReduceSum(x)", "int64", np.int64([2**53, 1]), lambda x: x.sum()[None], lambda x: x[:1]),
    ],
)
def test_a_planted_wrong_result_is_noticed(node, type_name, x, right, wrong):
    graph = graph_of(node, type_name, x)
    check(graph, lambda model: lambda x: right(x))
    with pytest.raises(AssertionError, match="call 0, y"):
        check(graph, lambda model: lambda x: wrong(x))


def test_a_refusal_is_a_fault():
    def refuse(x):
        raise akg.CallError("the sizes differ")

    assert faults(graph_of("Add(x, x)", "float", np.float32([1])), lambda model: refuse)
