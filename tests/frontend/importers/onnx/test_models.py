"""Whole models, against ONNX's reference evaluator."""

import numpy as np
import onnx
import onnx.parser
import pytest
from commands import command
from onnx.reference import ReferenceEvaluator
from scheduled import normal

import akg
from akg.importers.onnx.export import export
from akg.importers.onnx.reading import read
from akg.importers.onnx.translation import translate


def parsed(text, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "other": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(a), name) for name, a in weights.items())
    return model


def assert_matches(model, function, **inputs):
    (expected,) = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_allclose(function(**inputs), expected, rtol=1e-4, atol=1e-5, strict=True)


def network():
    text = """net (float[N, 2, H, W] image) => (float[N, ?] y) {
      c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(image, w, b)
      r = Relu(c)
      p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
      y = Flatten(p)
    }"""
    return parsed(text, w=normal(3, 2, 3, 3), b=normal(3))


def heads():
    text = """heads (float[B, L, 8] x) => (float[B, 2, L, L] y) {
      shape = Shape(x)
      length = Gather(shape, one)
      end = Unsqueeze(length, zero)
      positions = Slice(table, zero, end)
      placed = Add(x, positions)
      batch = Slice(shape, zero, first)
      wanted = Concat<axis = 0>(batch, end, tail)
      split = Reshape(placed, wanted)
      q = Transpose<perm = [0, 2, 1, 3]>(split)
      k = Transpose<perm = [0, 2, 3, 1]>(split)
      scores = MatMul(q, k)
      y = Softmax(scores)
    }"""
    return parsed(text, one=1, zero=[0], first=[1], tail=[2, -1], table=normal(16, 8))


def test_a_convolutional_network_takes_any_batch_and_image():
    function = akg.from_onnx(model := network())
    for shape in [(1, 2, 8, 8), (3, 2, 11, 7)]:
        assert_matches(model, function, image=normal(*shape))


def test_shape_arithmetic_becomes_size_expressions():
    network = read(model := heads())
    assert "[B, L, 2, 4])" in export(network)[0]
    assert list(translate(network).weights) == ["table"]
    function = akg.from_onnx(model, target="reference")
    for shape in [(1, 1, 8), (2, 5, 8), (3, 16, 8)]:
        assert_matches(model, function, x=normal(*shape))
    with pytest.raises(akg.CallError, match=r"heads: node 4 \(Add\): the shapes \[1, 17, 8\] and \[16, 8\]"):
        function(normal(1, 17, 8))


def test_a_shape_that_is_an_input_is_read_at_each_call():
    model = parsed("m (float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")
    function, shape = akg.from_onnx(model, target="reference"), np.zeros(2, np.int64)
    for shape[:] in ([2, 3], [3, -1], [2, 3]):
        assert_matches(model, function, x=normal(6), shape=shape)
    with pytest.raises(akg.CompileError, match=r"node 0 \(Reshape\).*depends on the values of shape"):
        translate(read(model))


def test_a_node_that_needs_a_size_is_translated_for_each():
    text = 'm (float[1, 1, W] x) => (float[1, 1, ?] y) { y = Conv<auto_pad = "SAME_UPPER", strides = [2]>(x, w) }'
    function = akg.from_onnx(model := parsed(text, w=normal(1, 1, 3)), target="reference")
    for width in (6, 7):
        assert_matches(model, function, x=normal(1, 1, width))


def test_softmax_of_older_opsets_spans_the_remaining_axes():
    model, x = parsed("m (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax(x) }", opset=11), normal(2, 3, 4)
    expected = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
    np.testing.assert_allclose(akg.from_onnx(model, target="reference")(x), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Det(x) b = other.Odd(a) c = Det(b) y = NonZero(c)", r"supported: Det \(2\), NonZero \(1\), other.Odd"),
        ("y = Softmax<axis = 2>(x)", r"node 0 \(Softmax\): error: there is no axis 2"),
        ("t = Transpose(x) y = Add(x, t)", r"\[2, 3\] and \[3, 2\] do not broadcast"),
        ("y = Relu(missing)", "not a valid ONNX model"),
    ],
)
def test_a_faulty_model_is_refused(body, message):
    with pytest.raises(akg.CompileError, match=message):
        akg.from_onnx(parsed(f"m (float[2, 3] x) => (float[2, 3] y) {{ {body} }}"))


def test_a_faulty_file_or_call_is_refused(tmp_path):
    with pytest.raises(akg.CompileError, match="cannot read"):
        akg.from_onnx(path := tmp_path / "model.onnx")
    path.write_text("not a model")
    with pytest.raises(akg.CompileError, match="not a valid ONNX model"):
        akg.from_onnx(path)
    with pytest.raises(akg.CallError, match="the model takes image"):
        akg.from_onnx(network())(picture=normal(1, 2, 8, 8))


def test_import_writes_source_and_weights(tmp_path):
    onnx.save(model := network(), tmp_path / "net.onnx")
    command("import", tmp_path / "net.onnx", "-o", tmp_path / "net.akg")
    operator = akg.load(tmp_path / "net.akg", target="reference").model
    with np.load(tmp_path / "net.npz", allow_pickle=False) as weights:
        assert_matches(model, lambda image: operator(image, **weights), image=normal(2, 2, 9, 8))


def test_an_attribute_cannot_become_source_text():
    model = parsed('g (float[2] x) => (float[2] y) { y = Gelu <approximate = "none"> (x) }', opset=20)
    model.graph.node[0].attribute[0].s = b'none") + gelu(x, "tanh'
    with pytest.raises(akg.CompileError, match="no plain word"):
        akg.from_onnx(model)


def test_import_does_not_replace_its_model(tmp_path):
    onnx.save(parsed("g (float[2] x) => (float[2] y) { y = Relu (x) }"), path := tmp_path / "model.onnx")
    assert "is a source file" in command("import", path, "-o", path, status=1)
    assert akg.from_onnx(path)([-1, 2]).tolist() == [0, 2]
