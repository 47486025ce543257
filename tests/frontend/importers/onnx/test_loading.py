"""A model's start from the cache."""

import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest

import akg
from akg.backends.background import await_background
from akg.compiler import cache
from akg.importers.onnx.loading import STORING

X = np.arange(24, dtype=np.float32).reshape(3, 8)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AKG_CACHE_DIR", str(tmp_path / "cache"))


def save(path, scale=1, **options):
    """A layer, and the weight that it has."""
    text = "(float[n, 8] x, float[m, 40] b) => (float[n, 40] y) { p = MatMul(x, w) y = Add(p, b) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> layer {text}')
    weight = (np.arange(320, dtype=np.float32).reshape(8, 40) % 7) * scale
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, path, **options)
    return weight


def run(model, rows=3, bias_rows=3):
    return model(X[:rows], b=np.ones((bias_rows, 40), np.float32))


def test_a_warm_start_needs_neither_onnx_nor_the_compiler(tmp_path):
    weight = save(path := tmp_path / "layer.onnx")
    code = f"""
import sys, akg, numpy as np
model = akg.from_onnx({str(path)!r})
print(model.inputs, model(np.ones((5, 8), "f4"), np.zeros((5, 40), "f4")).sum())
print(sorted({{"onnx", "islpy", "lark"}} & set(sys.modules)))
"""
    cold, warm = (subprocess.check_output([sys.executable, "-c", code], text=True) for _ in range(2))
    assert cold == f"['x', 'b'] {5 * weight.sum()}\n['islpy', 'lark', 'onnx']\n"
    assert warm == f"['x', 'b'] {5 * weight.sum()}\n[]\n"


def test_a_call_that_the_stored_instance_cannot_take_uses_the_file_as_it_was_loaded(tmp_path):
    weight = save(path := tmp_path / "layer.onnx")
    run(akg.from_onnx(path))
    model = akg.from_onnx(path)
    path.unlink()
    np.testing.assert_array_equal(run(model, bias_rows=1), X @ weight + 1)
    with pytest.raises(akg.CallError, match="do not broadcast"):
        run(model, bias_rows=2)


@pytest.mark.parametrize("external", [False, True])
def test_new_weights_are_seen(tmp_path, external):
    for scale in (1, 2):
        (tmp_path / "data").unlink(missing_ok=True)
        weight = save(tmp_path / "layer.onnx", scale, save_as_external_data=external, location="data")
        np.testing.assert_array_equal(run(akg.from_onnx(tmp_path / "layer.onnx")), X @ weight + 1)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-64], lambda data: b"\x7f" * 8 + data[8:]])
def test_damaged_weights_only_cost_a_translation(tmp_path, damage):
    weight = save(path := tmp_path / "layer.onnx")
    run(akg.from_onnx(path))
    await_background(STORING)
    [stored] = (cache.directory() / "arrays").iterdir()
    stored.write_bytes(damage(sound := stored.read_bytes()))
    np.testing.assert_array_equal(run(akg.from_onnx(path)), X @ weight + 1)
    await_background(STORING)
    assert stored.read_bytes() == sound
