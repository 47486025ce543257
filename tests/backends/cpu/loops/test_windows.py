"""Sliding windows in register tiles."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scheduled import assert_close, normal

import akg

PLANES = "op f(x: f32[C, H, W], w: f32[C, R, S], stride: int) -> (y) {{ y = {} }}".format(
    "depthwise_conv2d(x[None, ...], w[:, None, :, :], stride = stride)[0, ...]"
)
PIXELS = """op f(x: f32[H, W, C], w: f32[5, 5, C]) -> (y: f32[H - 4, W - 4, C]) {
  y[i, j, c] = sum(x[i + r, j + s, c] * w[r, s, c] for r, s)
}"""


def depthwise(x, w, stride=1):
    return F.conv2d(torch.tensor(x)[None], torch.tensor(w)[:, None], stride=stride, groups=len(x))[0].numpy()


@pytest.mark.parametrize("shape", [(3, 7, 7), (2, 30, 27), (5, 18, 41)])
@pytest.mark.parametrize(("window", "stride"), [((7, 7), 1), ((5, 4), 2), ((2, 6), 3)])
def test_a_window_slides_over_planes(shape, window, stride):
    x, w = normal(*shape), normal(shape[0], *window)
    assert_close(akg.loads(PLANES).f(x, w, stride), depthwise(x, w, stride))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_window_slides_over_pixels_with_their_channels_last(dynamic):
    f = akg.loads(PIXELS, dynamic=dynamic).f
    for shape in [(5, 5, 3), (9, 21, 16), (13, 34, 43)]:
        x, w = normal(*shape), normal(5, 5, shape[2])
        assert_close(f(x, w), depthwise(x.transpose(2, 0, 1), w.transpose(2, 0, 1)).transpose(1, 2, 0))


def test_rows_share_a_tile_and_the_last_vector_needs_no_mask():
    loops = akg.loads(PIXELS, target="cpu:x86-64-v3").f.explain(normal(6, 11, 13), normal(5, 5, 13)).stage("loops")
    assert loops.count("sum(") == 7 and loops.count("accumulate\n") == 5 and " of 8 lanes" not in loops


def test_a_nan_spoils_only_the_windows_that_hold_it():
    x = normal(1, 2, 20, 21)
    x[0, 1, 9, 20] = np.nan
    got = akg.ops.max_pool2d(x, 5, 1, 2)
    np.testing.assert_array_equal(got, F.max_pool2d(torch.tensor(x), 5, 1, 2))
    assert np.isnan(got).sum() == 5 * 3
