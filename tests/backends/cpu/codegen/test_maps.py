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
