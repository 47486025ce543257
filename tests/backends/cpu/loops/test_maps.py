"""Maps whose rows are short, or come from several places, still move whole vectors."""

import numpy as np
import pytest
from scheduled import compiled, normal

import akg
from akg.backends.cpu.codegen import emit_module
from akg.backends.cpu.targets import find_target

CHANNELS_LAST = "op f[T: any](x: T[B, C, N]) -> (y) { y[b, n, c] = x[b, c, n] }"


@pytest.mark.parametrize(("channels", "dtype"), [(2, "f8"), (3, "u1"), (4, "f2"), (5, "f4"), (8, "i4"), (3, "?")])
@pytest.mark.parametrize("dynamic", [False, ["N"]])
def test_channels_move_to_the_end(channels, dtype, dynamic):
    x = np.random.default_rng(0).integers(0, 200, (2, channels, 101)).astype(dtype)
    np.testing.assert_array_equal(akg.loads(CHANNELS_LAST, dynamic=dynamic).f(x), x.swapaxes(1, 2))


def test_a_row_of_pixels_is_stored_whole():
    module = compiled(CHANNELS_LAST, normal(2, 3, 64), run=False, target="cpu:x86-64-v3").module
    assert "store <24 x float>" in str(emit_module(module, find_target("cpu:x86-64-v3"), "f"))


def test_pairs_are_rotated_in_place():
    source = "op f(inout x: f32[N, 2]) { x[n, k] = -x[n, 1] if k == 0 else x[n, 0] }"
    rotated = (x := normal(70, 2)).copy()
    akg.loads(source).f(rotated)
    np.testing.assert_array_equal(rotated, np.stack([-x[:, 1], x[:, 0]], 1))


@pytest.mark.parametrize(("mode", "numpy_mode"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")])
def test_a_padded_row_is_split_where_its_source_changes(mode, numpy_mode):
    source, x = f'op f(x: f32[M, N]) -> (y) {{ y = pad(x, [3, 5], "{mode}") }}', normal(4, 100)
    found = compiled(source, x)
    assert "gather" not in str(emit_module(found.module, find_target("cpu:x86-64-v3"), "f"))
    np.testing.assert_array_equal(found.result, np.pad(x, [(0, 0), (3, 5)], numpy_mode))


@pytest.mark.parametrize("shape", [(4, 37), (7, 19), (8, 8), (37, 5), (21, 9), (33, 35)])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_a_plane_with_a_short_side_is_transposed_in_registers(shape, dtype):
    source = "op f[T: number](x: T[B, M, N]) -> (y: T[N, B, M]) { y[j, b, i] = x[b, i, j] }"
    x = np.arange(3 * shape[0] * shape[1]).reshape(3, *shape).astype(dtype)
    np.testing.assert_array_equal(akg.loads(source).f(x), x.transpose(2, 0, 1))


def test_the_rows_of_a_transposed_block_share_one_copy_of_a_long_body():
    source, x = "op f(x: f32[M, N]) -> (y) { y[j, i] = tanh(x[i, j]) }", normal(40, 24)
    operator = akg.loads(source).f
    assert "transposing x[" in operator.explain(x).stage("loops")
    np.testing.assert_allclose(operator(x), np.tanh(x.T), atol=1e-6)


@pytest.mark.parametrize("pair", [2, 3, 4])
def test_short_rows_are_reversed_by_shuffles(pair):
    source, x = "op f(x: f32[M, N]) -> (y) { y = x[::-1, :] }", normal(101, pair)
    np.testing.assert_array_equal(akg.loads(source).f(x), x[::-1])
    listing = akg.loads(source, target="cpu:x86-64-v3").f.explain(x).stage("llvm")
    assert f"load <{8 if pair == 2 else 7 * pair + 1} x float>" in listing


def test_a_reversed_axis_is_transposed_in_registers_too():
    source, x = "op f(x: f32[M, N]) -> (y) { y = transpose(x)[::-1, :] }", normal(37, 50)
    operator = akg.loads(source).f
    assert "transposing x[" in operator.explain(x).stage("loops")
    np.testing.assert_array_equal(operator(x), x.T[::-1])


def test_every_second_element_of_a_padded_image_is_transposed_in_registers():
    source = """op f(x: f32[C, W]) -> (y: f32[W // 2 + 3, C]) {
      y[j, c] = (x[c, 2 * j - 1] if 0 <= 2 * j - 1 < W else 0) if j <= W // 2 + 1 else 7
    }"""
    f, x = akg.loads(source).f, normal(37, 90)
    np.testing.assert_array_equal(f(x), np.vstack([np.zeros(37), x[:, 1::2].T, np.zeros(37), np.full(37, 7)]))
    assert "block of " in f.explain(x).stage("loops")


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("period", [2, 3])
def test_a_row_that_repeats_elements_is_stored_phase_by_phase(period, dynamic):
    source = f"op f(x: f32[M, N]) -> (y: f32[M, {period} * N - 1]) {{ y[i, j] = x[i, (j + 1) // {period}] * 2 }}"
    f = akg.loads(source, dynamic=dynamic).f
    for x in (normal(3, 1), normal(3, 5), normal(3, 75)):
        np.testing.assert_array_equal(f(x), x.repeat(period, 1)[:, 1:] * 2)
    assert "interleave" in f.explain(x).stage("loops")
