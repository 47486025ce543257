"""The C interface of `ops.Custom`, called by ctypes."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

import akg
from akg.ms.libraries import custom_library

SOURCE = """
op pick[T: float](x: T[N, D], at: i64[M], gain: float = 1) -> (y: T[M, D], total: T) {
  y[i, j] = x[at[i], j] * gain
  total = reduce_sum(y)
}
op clear(inout x: f32[N]) { x = 0 }
"""
X, AT = np.arange(600_000, dtype="f4").reshape(3, -1) % 5, np.array([2, 0])


def call(library, *arrays):
    def table(kind, items):
        return (kind * len(arrays))(*items)

    shapes = [np.array(array.shape, np.int64) for array in arrays]
    return ctypes.CDLL(str(library.path))[library.function](
        len(arrays),
        table(ctypes.c_void_p, (array.ctypes.data for array in arrays)),
        table(ctypes.c_int, map(len, shapes)),
        table(ctypes.c_void_p, (shape.ctypes.data for shape in shapes)),
        table(ctypes.c_char_p, (array.dtype.name.encode() for array in arrays)),
        None,
        None,
    )


def test_each_instance_has_its_own_function():
    tensor = SimpleNamespace(shape=X.shape, dtype="Float32")
    libraries = {gain: custom_library(akg.loads(SOURCE).pick, tensor, AT, gain=gain) for gain in (2, 3)}
    assert libraries[2].function != libraries[3].function
    for gain, library in libraries.items():
        y, total = (np.empty(shape, type) for type, shape in library.outputs)
        assert call(library, X, AT, y, total) == 0
        np.testing.assert_array_equal(y, X[AT] * gain)
        assert total == 800_000 * gain


def test_other_tensors_and_bad_indices_give_an_error_status():
    library = custom_library(akg.loads(SOURCE).pick, X, AT, gain=2)
    outputs = [np.empty(shape, type) for type, shape in library.outputs]
    for inputs in ([X], [X[:2], AT], [X[0], AT], [X.view("i4"), AT], [X, AT + 1]):
        assert call(library, *inputs, *outputs) != 0


def test_what_mindspore_cannot_call_is_refused():
    ops = akg.loads(SOURCE)
    with pytest.raises(akg.CallError, match="may not change its inputs"):
        custom_library(ops.clear, X[0])
    with pytest.raises(akg.CallError, match="only CPU kernels"):
        custom_library(ops(target="reference").pick, X, AT)
    with pytest.raises(akg.CallError, match="is dynamic"):
        custom_library(ops.pick, SimpleNamespace(shape=(-1, 2), dtype="Float32"), AT)
