"""Whole models, against ONNX's reference evaluator."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from commands import command
from onnx.reference import ReferenceEvaluator
from onnx_cases import parsed
from scheduled import normal

import akg
from akg.importers.onnx.export import export
from akg.importers.onnx.reading import read
from akg.importers.onnx.translation import translate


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
        (
            "a = Det(x) b = other.Odd(a) c = Det(b) y = Optional(c)",
            r"supported: Det \(2\), Optional \(1\), other.Odd",
        ),
        ("y = Softmax<axis = 2>(x)", r"node 0 \(Softmax\): error: there is no axis 2"),
        ("t = Transpose(x) y = Add(x, t)", r"\[2, 3\] and \[3, 2\] do not broadcast"),
        ("i = Cast<to = 6>(x) y = Add(x, i)", r"node 1 \(Add\): error: its inputs must have one type, not f32 and i32"),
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


def test_import_writes_bf16_weights_and_weights_of_any_name(tmp_path):
    weight, x = (np.array(values, ml_dtypes.bfloat16) for values in ([1.5, -3], [2, 5]))
    onnx.save(parsed("g (bfloat16[2] x) => (bfloat16[2] y) { y = Mul(x, file) }", file=weight), tmp_path / "net.onnx")
    command("import", tmp_path / "net.onnx", "-o", tmp_path / "net.akg")
    with np.load(tmp_path / "net.npz", allow_pickle=False) as weights:
        y = akg.load(tmp_path / "net.akg", target="reference").model(x, **weights)
    np.testing.assert_array_equal(y, x * weight, strict=True)


def test_every_translation_has_the_same_weights_in_their_own_type():
    text = "g (bfloat16[n, 80] x) => (bfloat16[n, 80] y) { t = Transpose(w) y = Gemm<transB = 1>(x, t) }"
    network = read(parsed(text, w=normal(80, 80).astype(ml_dtypes.bfloat16)))
    for shapes in (None, [(1, 80)]):
        assert translate(network, shapes).weights == {"w": network.weights["w"]}
    assert network.weights["w"].array.dtype == ml_dtypes.bfloat16


def test_an_index_out_of_range_names_its_node():
    model = parsed("g (float[8] x, int64[1] i) => (float[1] y) { t = Slice(x, a, b) y = Gather(t, i) }", a=[2], b=[5])
    function = akg.from_onnx(model)
    assert function(np.arange(8, dtype=np.float32), [-3]).tolist() == [2]
    for index in (3, -4):
        with pytest.raises(akg.BoundsError, match=rf"^g: node 1 \(Gather\): error: index {index} is out of range"):
            function(normal(8), [index])


def test_a_rule_names_the_calls_of_a_model(tmp_path):
    # The sides agree on the small numbers that a rule is tried on, so only a large one shows that it fired.
    (tmp_path / "rules.akg").write_text("rewrite capped(x: f32[N]) { relu(x * 0.5) => min(max(x * 0.5, 0), 100) }")
    model = parsed("g (float[2] x) => (float[2] y) { h = Mul(x, half) y = Relu(h) }", half=np.float32(0.5))
    assert akg.from_onnx(model, rules=[tmp_path / "rules.akg"])([1, 1000]).tolist() == [0.5, 100]


def save_with_external_data(folder):
    folder.mkdir(parents=True)
    model = parsed(
        "g (float[2] x) => (float[2] y) { s = Mul(x, w) y = Add(s, b) }", w=np.float32([3, 4]), b=np.float32([1, 2])
    )
    onnx.save(model, folder / "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)
    return folder / "net.onnx", folder / "net.data"


def test_external_data_may_be_linked_as_in_a_download_cache(tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for file, blob in zip(save_with_external_data(tmp_path / "blobs"), ("aaa", "bbb"), strict=True):
        (snapshot / file.name).symlink_to(file.rename(file.with_name(blob)))
    assert akg.from_onnx(snapshot / "net.onnx", target="reference")([1, 2]).tolist() == [4, 10]


def test_external_data_that_is_short_missing_or_elsewhere_is_refused(tmp_path):
    path, data = save_with_external_data(tmp_path / "model")
    with pytest.raises(akg.CompileError, match="weight w: error: its data is in another file"):
        akg.from_onnx(onnx.load(path, load_external_data=False))
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(akg.CompileError, match=r"weight b: error: net\.data does not hold its 8 bytes"):
        akg.from_onnx(path)
    elsewhere = data.rename(tmp_path / "net.data")
    with pytest.raises(akg.CompileError, match="weight w: error: cannot read"):
        akg.from_onnx(path)
    data.symlink_to(elsewhere)
    with pytest.raises(akg.CompileError, match="outside the model's folder"):
        akg.from_onnx(path)


def test_an_input_that_is_missing_or_of_another_type_is_named_as_in_the_file():
    function = akg.from_onnx(parsed("g (float[2] i0, float[2] b) => (float[2] y) { y = Add(i0, b) }"))
    with pytest.raises(akg.CallError, match=r"^g: i0 must be f32, not f64"):
        function(np.ones(2), normal(2))
    with pytest.raises(akg.CallError, match="b is missing"):
        function(i0=normal(2))
