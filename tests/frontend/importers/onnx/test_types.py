"""Each node computes in the arithmetic of its own type."""

import numpy as np
import onnx
import pytest
from onnx_cases import parsed

import akg

BIG = 2**53 + 1


def run(body, opset=18, are_weights=False, **arrays):
    declared = [
        f"{onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(a.dtype)).lower()}{list(a.shape)} {name}"
        for name, a in arrays.items()
    ]
    text = f"g ({', '.join(declared)}) => (float[?] y) {{ {body} }}"
    if are_weights:
        return akg.from_onnx(parsed(text, opset, **arrays))()
    return akg.from_onnx(parsed(text, opset))(**arrays)


@pytest.mark.parametrize("are_weights", [False, True])
@pytest.mark.parametrize(
    ("body", "dtype", "inputs", "expected"),
    [
        ("y = ReduceMean(a)", "i4", [[2**24 + 1, 2**24 + 1]], [2**24 + 1]),
        ("y = ReduceMean(a)", "i8", [[-BIG, -BIG - 1]], [-BIG]),
        ("y = ReduceSum(a)", "i4", [[2**31 - 1, 1]], [-(2**31)]),
        ("y = ReduceL2(a)", "i4", [[2**24 + 1, 0]], [2**24 + 1]),
        ("y = Gemm<alpha = 2.0, beta = -1.0>(a, b, c)", "i8", [[[BIG]], [[3]], [1]], [[6 * BIG - 1]]),
        ("y = Gemm<alpha = 0.5>(a, b)", "i4", [[[2**24 + 3]], [[2]]], [[2**24 + 3]]),
        ("y = Mul(a, b)", "i8", [[2**62 + 1], [6]], [-(2**63) + 6]),
        ("s = Add(a, b) y = Div(s, b)", "u1", [[200], [100]], [0]),
        ("y = Div(a, b)", "i1", [[-7, 7], [2, -2]], [-3, -3]),
        ("y = Mod<fmod = 1>(a, b)", "i4", [[-7, 7], [2, -2]], [-1, 1]),
        ("y = Shrink<bias = 1.0>(a)", "i4", [[2**24 + 3]], [2**24 + 2]),
        ("s = Add(a, b) y = Sub(s, a)", "f2", [[2048], [1]], [0]),  # each node rounds
        ("y = Sum(a, b, b)", "f2", [[2048], [1]], [2050]),  # but no step within one does
        ("y = ReduceL2(a)", "f2", [[3000, 4000]], [5000]),
        ("y = Gemm<alpha = 0.25>(a, a)", "f2", [[[400]]], [[40000]]),
    ],
)
def test_a_node_is_exact_in_its_type(body, dtype, inputs, expected, are_weights):
    arrays = {name: np.array(values, dtype) for name, values in zip("abc", inputs, strict=False)}
    np.testing.assert_array_equal(run(body, are_weights=are_weights, **arrays), np.array(expected, dtype), strict=True)


def test_a_half_batch_norm_keeps_its_wide_statistics():
    one, zero, variance = np.float32([[1], [0], [90000]])
    y = run(
        "y = BatchNormalization(x, one, zero, zero, v)", x=np.float16([[300], [-600]]), one=one, zero=zero, v=variance
    )
    np.testing.assert_array_equal(y, np.float16([[1], [-2]]), strict=True)


def test_the_steps_of_a_nodes_definition_do_not_round():
    y = run("y = MeanVarianceNormalization<axes = [0]>(x)", x=np.float16([300, 500]))  # their squares overflow f16
    np.testing.assert_array_equal(y, np.float16([-1, 1]), strict=True)
