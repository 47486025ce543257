"""The quantised operators of the domain `com.microsoft`, against their formulas in NumPy."""

import numpy as np
import onnx
import pytest
from onnx_cases import parsed
from scheduled import assert_close, normal, softmax

import akg


def model(text, target="reference", **weights):
    made = parsed(text, 21, **weights)
    made.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return akg.from_onnx(made, target=target)


def codes(*shape, high=256, type=np.uint8):
    return np.random.default_rng(shape).integers(0, high, shape).astype(type)


def quantised(x, scale, zero_point):
    return np.clip(np.round(x / scale) + zero_point, 0, 255)


def packed(fields, bits):
    """Lowest bits first, with the last byte of a row filled up."""
    each = 8 // bits
    fields = np.pad(fields, [(0, 0), (0, -fields.shape[1] % each)]).reshape(len(fields), -1, each)
    return (fields << bits * np.arange(each)).sum(-1).astype(np.uint8)


@pytest.mark.parametrize(
    ("bits", "level", "has_zero_points"), [(4, 4, True), (4, 0, False), (8, 4, False), (2, 0, True)]
)
def test_matmul_n_bits_with_a_partial_last_block(bits, level, has_zero_points):
    x, q, scales, zeros = normal(3, 40), codes(9, 48, high=1 << bits), normal(9, 3), codes(9, 3, high=1 << bits)
    node = (
        f"MatMulNBits<K=40, N=9, bits={bits}, block_size=16, accuracy_level={level}>(x, q, s{', z' * has_zero_points})"
    )
    weights = {"q": packed(q, bits).reshape(9, 3, -1), "s": scales.ravel(), "z": packed(zeros, bits).ravel()}
    got = model(f"g (float[3, 40] x) => (float[3, 9] y) {{ y = com.microsoft.{node} }}", "cpu", **weights)(x)
    blocks = np.pad(x, [(0, 0), (0, 8)]).reshape(3, 3, 16)
    if level == 4:
        steps = np.abs(blocks).max(-1, keepdims=True) * np.float32(1 / 127)
        blocks = np.round(blocks / steps) * steps
    values = (q.reshape(9, 3, 16) - (np.float64(zeros[..., None]) if has_zero_points else 2.0 ** (bits - 1))) * scales[
        ..., None
    ]
    assert_close(got, np.einsum("mbk,nbk->mn", blocks, values))


def test_gemm_with_a_bias_and_a_transposed_weight():
    a, b, bias, scales = (
        codes(5, 12),
        codes(7, 12, type=np.int8),
        codes(7, type=np.int32),
        2.0 ** -codes(7, high=3, type=int),
    )
    text = (
        "g (uint8[5, 12] a) => (uint8[5, 7] y) { y = com.microsoft.QGemm<transB=1>(a, sa, za, b, sb, zb, c, sy, zy) }"
    )
    numbers = {"sa": np.float32(0.5), "za": np.uint8(120), "zb": np.zeros(7, np.int8), "sy": np.float32(128)}
    got = model(text, "cpu", b=b, sb=np.float32(scales), c=bias, zy=np.uint8(99), **numbers)(a)
    np.testing.assert_array_equal(got, quantised(((a - 120.0) @ b.T + bias) * 0.5 * scales, 128, 99))


def test_a_product_that_quantises_its_input():
    x, b, scales = normal(4, 10), codes(10, 6), normal(6)
    text = "g (float[4, 10] x) => (float[4, 6] y) { y = com.microsoft.DynamicQuantizeMatMul(x, b, s, z, c) }"
    step = (x.max() - x.min()) / 255
    zero_point = np.round(-x.min() / step)
    want = (quantised(x, step, zero_point) - zero_point) * step @ ((b - 7.0) * scales) + scales
    assert_close(model(text, b=b, s=scales, z=np.uint8(7), c=scales)(x), want)


@pytest.mark.parametrize(
    ("node", "formula"),
    [
        ("QLinearAdd(x, s, z, x, t, w, t, w)", lambda x, other: x + other),
        ("QLinearMul(x, s, z, x, t, w, t, w)", lambda x, other: x * other),
        ("QLinearSigmoid(x, s, z, t, w)", lambda x, _: 1 / (1 + np.exp(-x))),
        ("QLinearLeakyRelu<alpha=0.25>(x, s, z, t, w)", lambda x, _: np.maximum(x, x / 4)),
        ("QLinearSoftmax<opset=13>(x, s, z, t, w)", lambda x, _: softmax(x)),
        ("QLinearGlobalAveragePool(x, s, z, t, w)", lambda x, _: x.mean((2, 3), keepdims=True)),
        ("QLinearAveragePool<kernel_shape=[1, 4]>(x, s, z, t, w)", lambda x, _: x.mean(3, keepdims=True)),
        ("QLinearConcat<axis=1>(t, w, x, s, z, x, t, w)", lambda x, other: np.concatenate([x, other], 1)),
    ],
)
def test_a_float_operator_between_scales(node, formula):
    x, numbers = (
        codes(1, 3, 2, 4),
        {"s": np.float32(1 / 32), "z": np.uint8(120), "t": np.float32(1 / 64), "w": np.uint8(90)},
    )
    got = model(f"g (uint8[1, 3, 2, 4] x) => (uint8[a, b, c, d] y) {{ y = com.microsoft.{node} }}", **numbers)(x)
    np.testing.assert_array_equal(got, quantised(formula((x - 120.0) / 32, (x - 90.0) / 64), 1 / 64, 90))


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("QLinearConv<pads=[1, 0, 0, 1]>(x, s, z, k, s, z, t, z)", None),
        ("QLinearAveragePool<kernel_shape=[2, 3]>(x, s, z, s, z)", None),
        ("QLinearGlobalAveragePool<channels_last=0>(x, s, z, s, z)", "QLinearGlobalAveragePool<channels_last=1>"),
        ("MaxPool<kernel_shape=[2, 3]>(x)", "NhwcMaxPool<kernel_shape=[2, 3]>"),
    ],
)
def test_channels_last_gives_the_transposed_result(first, last):
    def run(node, x):
        text = f"g (uint8{list(x.shape)} x) => (uint8[a, b, c, d] y) {{ y = {node} }}"
        return model(text, s=np.float32(0.1), t=np.float32(4), z=np.uint8(128), k=codes(2, 3, 2, 2))(x)

    x, (head, _, operands) = codes(2, 3, 4, 5), first.partition("(")
    want = run("com.microsoft." * ("Average" in first) + first, x).transpose(0, 2, 3, 1)
    got = run(f"com.microsoft.{last or head.replace('<', '<channels_last=1, ')}({operands}", x.transpose(0, 2, 3, 1))
    assert np.array_equal(got, want) and np.ptp(want)


def test_a_quantised_lstm_is_that_of_the_dequantised_weights():
    def run(node, **weights):
        text = f"g (float[4, 2, 5] x) => (float[4, 2, 2, 3] y) {{ y = {node.replace('(', attributes + '(')} }}"
        return model(text, b=normal(2, 24), **weights)(normal(4, 2, 5))

    attributes, w, r = '<direction="bidirectional", hidden_size=3>', codes(2, 5, 12), codes(2, 3, 12)
    s, z, t, u = normal(2) / 200, codes(2), normal(2, 12) / 200, codes(2, 12)
    got = run('com.microsoft.DynamicQuantizeLSTM(x, w, r, b, "", "", "", "", s, z, t, u)', w=w, r=r, s=s, z=z, t=t, u=u)
    w, r = (np.float32(w) - z[:, None, None]) * s[:, None, None], (np.float32(r) - u[:, None]) * t[:, None]
    assert_close(got, run("LSTM(x, w, r, b)", w=w.swapaxes(1, 2), r=r.swapaxes(1, 2)))


@pytest.mark.parametrize(("has_nibbles", "has_zero_points"), [(False, False), (False, True), (True, False)])
def test_gathering_from_blocks(has_nibbles, has_zero_points):
    q, scales, zeros, at = codes(5, 40, high=16), normal(5, 3), codes(5, 3, high=16), np.array([[4, -2, 0]])
    node = f"com.microsoft.GatherBlockQuantized<block_size=16>(q, at, s{', z' * has_zero_points})"
    made = parsed(f"g (int64[1, 3] at) => (float[1, 3, 40] y) {{ y = {node} }}", 21, s=scales, z=packed(zeros, 4))
    made.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    made.graph.initializer.append(onnx.numpy_helper.from_array(packed(q, 4), "q"))
    if has_nibbles:
        made.ir_version = 9  # as ONNX Runtime's quantiser leaves it
        made.graph.initializer[-1].data_type, made.graph.initializer[-1].dims[:] = onnx.TensorProto.UINT4, q.shape
    zero = np.repeat(zeros, 16, 1)[:, :40] if has_zero_points else 0 if has_nibbles else 8
    assert_close(akg.from_onnx(made)(at), ((np.float32(q) - zero) * np.repeat(scales, 16, 1)[:, :40])[at])
