"""Every operator of the library agrees with PyTorch or NumPy, which compute in f64."""

import numpy as np
import pytest
import torch

import akg
from akg.dsl.check import load_library

from .table import backward, layers, moving, ordering, pointwise, quantised, recurrent, reducing, signals, spatial
from .table.rows import Random

ROWS = [
    row
    for family in (ordering, signals, pointwise, quantised, reducing, moving, spatial, layers, backward, recurrent)
    for row in family.ROWS
]
TORCH_NAMES = {"axis": "dim", "keepdims": "keepdim"}
# Relative to an element's size plus the median size, since the terms of a sum may cancel.
TOLERANCES = {"float16": 2e-3, "float32": 2e-5}


def widened(value):
    if not isinstance(value, np.ndarray):
        return value
    return torch.from_numpy(value.astype(np.float64 if value.dtype.kind == "f" else value.dtype))


def as_tuple(results):
    return () if results is None else tuple(results) if isinstance(results, tuple) else (results,)


def assert_agrees(got, want, float_type):
    assert got.shape == want.shape
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, strict=True)
        return
    assert got.dtype == float_type
    sizes, tolerance = np.abs(want[np.isfinite(want) & (want != 0)]), TOLERANCES[got.dtype.name]
    typical = np.median(sizes) if sizes.size else 0
    underflow = float(np.finfo(float_type).smallest_subnormal)
    np.testing.assert_allclose(got.astype(np.float64), want, rtol=tolerance, atol=tolerance * typical + underflow)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_operator_agrees_with_its_truth(row):
    rng = np.random.default_rng(0)

    def drawn(value):
        return value.draw(rng) if isinstance(value, Random) else value.copy() if hasattr(value, "dtype") else value

    arguments, named = [drawn(value) for value in row.arguments], {key: drawn(v) for key, v in row.named.items()}
    truth_named = {TORCH_NAMES.get(key, key): widened(value) for key, value in named.items()}
    wanted = as_tuple(row.truth(*map(widened, arguments), **truth_named))

    operator = akg.ops[row.name]
    outputs = as_tuple(operator(*arguments, **named))
    updated = [value for value, slot in zip(arguments, operator.parameters.values(), strict=False) if slot.inout]
    float_type = np.float16 if any(getattr(value, "dtype", None) == np.float16 for value in arguments) else np.float32
    for got, want in zip([*updated, *outputs], wanted, strict=True):
        assert_agrees(got, np.asarray(want), float_type)


def test_every_operator_has_a_row():
    assert {row.name for row in ROWS} == set(load_library().operators)


@pytest.mark.parametrize("type", [np.float32, np.float64])
def test_log10_is_whole_at_the_powers_of_ten(type):
    exponents = np.arange(-37, 39)
    np.testing.assert_array_equal(akg.ops.log10(np.array([f"1e{n}" for n in exponents], type)), exponents)
    assert akg.ops.log10(type(999_999)) < 6


def test_a_window_of_padding_has_no_index():
    _, indices = akg.ops.max_pool2d_with_indices(np.ones((1, 1, 1, 2), np.float32), 1, 1, (0, 1))
    assert indices.ravel().tolist() == [-1, 0, 1, -1]


def test_a_gradient_refuses_the_class_that_its_loss_refuses():
    with pytest.raises(akg.BoundsError, match="index 5"):
        akg.ops.cross_entropy_backward(1, [[0, 0]], [5])


def test_running_statistics_never_become_nan():
    with pytest.raises(akg.CallError, match="more than one value"):
        akg.ops.batch_norm_training([[1, 2]], np.zeros(2, np.float32), np.ones(2, np.float32))


def test_an_empty_batch_has_gradients_of_zero():
    empty = np.zeros((0, 4, 3), np.float32)
    dx, dweight, dbias = akg.ops.group_norm_backward(empty, empty, 2)
    assert (dx.shape, dweight.tolist(), dbias.tolist()) == (empty.shape, [0] * 4, [0] * 4)


@pytest.mark.parametrize("type", [np.uint8, np.int32, np.uint32, np.int64, np.uint64])
def test_dequantizing_does_not_wrap_around(type):
    q = np.array([np.iinfo(type).min, 3, np.iinfo(type).max], type)
    wanted = (q.astype(object)[:, None] - q.astype(object)).astype(np.float64) / 2
    np.testing.assert_array_equal(akg.ops.dequantize(q[:, None], np.float64(0.5), q), wanted)


def test_linear_resizing_makes_no_nan_of_an_infinity():
    x = np.float32([0, -np.inf, 2, 3])
    np.testing.assert_array_equal(akg.ops.interpolate(x, [4], "linear"), x)
    np.testing.assert_array_equal(akg.ops.interpolate(x, [7], "linear", True), [0, *[-np.inf] * 3, 2, 2.5, 3])


@pytest.mark.parametrize("type", [torch.float16, torch.bfloat16])
def test_a_half_is_compared_with_a_threshold_as_pytorch_does(type):
    x = torch.tensor([0.3, -0.3, 0.31], dtype=type)
    assert torch.equal(akg.ops.hardshrink(x, 0.3), torch.nn.functional.hardshrink(x, 0.3))
    assert torch.equal(akg.ops.threshold(x, 0.3, 5), torch.nn.functional.threshold(x, 0.3, 5))
