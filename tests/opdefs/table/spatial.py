"""Convolution, pooling and resizing."""

import numpy as np
import torch.nn.functional as F

from .rows import X, choice, floats, normal, row, same

POOLED = floats([[[[1, 3, 0, 0], [3, 2, 0, 0]]]]), floats([[[[3, 0]]]])
LINES, IMAGES, VOLUMES = normal(3, 9, 17), normal(3, 9, 11, 13), normal(1, 9, 5, 7, 9)


def padded_at_end(function, value=0):
    return lambda x, *rest, padding, end_padding: function(
        F.pad(x, (padding[1], end_padding[1], padding[0], end_padding[0]), value=value), *rest
    )


ASYMMETRIC = {"padding": (0, 2), "end_padding": (1, 0)}

# 64 channels of 56 by 56 results, with 3 by 3 taps: the times of the plain formula, and of 14 by 14 tiles of side 6.
LAYER = (1, 58, 58), (64, 64, 1, 3, 3)
PLAIN, TILED = 9 * (56 * 56 + 13) * 64 * 64, 36 * ((14 * 14 + 13) * 64 * 64 + 14 * 14 * 24 * 128)


def toom_cook(points, window, places=(0, 1, -1, 0.5, -2, -0.5, 2)):
    places = places[: points - 1]
    others = [np.poly(np.delete(places, a)) for a in range(points - 1)]
    of_data = np.array([*(np.append(each[::-1], 0) for each in others), np.poly(places)[::-1]])
    of_taps, of_results = (
        np.vstack([np.vander(places, n, True), np.eye(n)[-1]]) for n in (window, points - window + 1)
    )
    return of_data, of_taps, of_results.T, np.array([*map(np.polyval, others, places), 1])


CONVOLUTIONS = [
    same(F, "conv1d", LINES, normal(15, 3, 3), normal(15), 2, 3, 2, 3),
    same(F, "conv2d", IMAGES, normal(5, 9, 3, 3), padding=1),
    same(F, "conv2d", IMAGES, normal(15, 3, 3, 2), normal(15), (2, 1), (1, 2), (1, 3), 3),
    row("conv2d", padded_at_end(F.conv2d), IMAGES, normal(5, 9, 2, 3), **ASYMMETRIC),
    same(F, "conv3d", VOLUMES, normal(15, 3, 2, 3, 3), normal(15), (1, 2, 3), (1, 0, 2), (2, 1, 1), 3),
    row("depthwise_conv2d", lambda *a: F.conv2d(*a, groups=9), IMAGES, normal(27, 1, 3, 3), normal(27), 2, 1),
    same(F, "conv_transpose1d", LINES, normal(9, 5, 3), normal(5), 3, 4, 2),
    same(F, "conv_transpose2d", IMAGES, normal(9, 5, 3, 2), normal(15), (2, 3), (1, 2), (1, 0), 3, (1, 2)),
    same(F, "conv_transpose3d", VOLUMES, normal(9, 1, 2, 3, 1), normal(3), (2, 1, 3), (0, 1, 1), (1, 0, 2), 3, 2),
    same(F, "conv_transpose2d", IMAGES, normal(9, 5, 3, 1), normal(15), (2, 3), (1, 0), (1, 2), 3),
    same(F, "conv_transpose2d", IMAGES, normal(9, 35, 5, 4), normal(35), 2, (2, 4)),
    same(F, "conv_transpose3d", VOLUMES, normal(9, 2, 3, 2, 4), normal(6), (2, 1, 3), (1, 1, 0), (1, 0, 2), 3),
    row("winograd_conv2d", padded_at_end(F.conv2d), IMAGES, normal(5, 9, 3, 3), **ASYMMETRIC),
    row("winograd_conv3d", lambda *a: F.conv3d(*a, padding=0), VOLUMES, normal(5, 9, 2, 3, 2), normal(5)),
    *(row("winograd_matrices", toom_cook, points, window) for points, window in [(4, 2), (6, 3), (8, 5)]),
    row("winograd_cost", lambda *_: np.int64(PLAIN), *LAYER, 0),
    row("winograd_cost", lambda *_: np.int64(TILED), *LAYER, 6),
    row("winograd_points", lambda *_: np.int64(6), *LAYER),
    row("winograd_saving", lambda *_: np.int64(100 - 100 * TILED // PLAIN), *LAYER),
    row("conv2d_by_phases", F.conv2d, IMAGES, normal(5, 9, 5, 4), normal(5), (2, 3), (2, 1)),
    row(
        "conv_transpose2d_by_phases", F.conv_transpose2d, IMAGES, normal(9, 5, 5, 4), normal(5), (2, 3), (2, 0), (1, 2)
    ),
    row("phases_saving", lambda *_: np.int64(100 - 100 * TILED // PLAIN * 36 // 25), (1, 56, 56), 64, 64, 5, 2),
    same(F, "unfold", IMAGES, (3, 2), (1, 2), (1, 0), (2, 3)),
    row("zero_pad2d", lambda x, *_: F.pad(x, (2, 0, 1, 3)), X, (1, 2), (3, 0)),
    row("zero_pad3d", lambda x, _: F.pad(x, (0, 0, 2, 2, 1, 1)), X, (1, 2, 0)),
]

POOLING = [
    same(F, "max_pool1d", LINES, 2, 3, 1, 1, True),
    same(F, "max_pool2d", IMAGES, 2),
    same(F, "max_pool2d", IMAGES, (3, 2), (2, 3), 1, (2, 1), True),
    row("max_pool2d", padded_at_end(F.max_pool2d, -np.inf), IMAGES, 3, 2, **ASYMMETRIC),
    same(F, "max_pool3d", VOLUMES, (2, 3, 3), (2, 1, 4), (0, 1, 1), (1, 2, 1), True),
    same(F, "max_pool2d_with_indices", choice([-np.inf, 1, 2, 3, 3, 4, 5, np.nan], 3, 3, 7, 9), 3, 2, 1, (1, 2), True),
    row("pooled_places", lambda x, y, size: F.max_pool2d_with_indices(x, size)[1], *POOLED, 2),
    same(F, "avg_pool1d", LINES, 4, 3, 2, False, False),
    same(F, "avg_pool2d", IMAGES, 3, 2, 1),
    *(same(F, "avg_pool2d", IMAGES, (4, 3), (3, 4), (2, 1), True, counts) for counts in [False, True]),
    same(F, "avg_pool2d", IMAGES, 2, divisor_override=3),
    row("avg_pool2d", padded_at_end(F.avg_pool2d), IMAGES, 3, 2, **ASYMMETRIC),
    same(F, "avg_pool3d", VOLUMES, (2, 3, 3), (2, 1, 4), (0, 1, 1), True, False),
    *(same(F, "lp_pool2d", IMAGES, power, 3, 2) for power in (2, float("inf"), float("-inf"))),
    same(F, "adaptive_avg_pool1d", LINES, 5),
    *(same(F, "adaptive_avg_pool2d", IMAGES, size) for size in [1, (3, 17)]),
    same(F, "adaptive_avg_pool3d", VOLUMES, (3, 1, 5)),
    same(F, "adaptive_max_pool1d", LINES, 5),
    same(F, "adaptive_max_pool2d", IMAGES, (3, 5)),
]


def cubic_weight(distance):
    """The distances are those from an impulse at 3 to the 28 points that PyTorch samples among 7."""
    impulse = (distance.new_tensor(range(7)) == 3).to(distance).reshape(1, 1, 1, 7)
    return F.interpolate(impulse, (1, 28), mode="bicubic").flatten()


RESIZING = [
    row("resize_axis", lambda x, *_: F.interpolate(x.mT, 9, mode="linear").mT, X, 1, 9, "linear"),
    row("cubic_weight", cubic_weight, (np.arange(28, dtype=np.float32) + 0.5) / 4 - 3.5),
    *(same(F, "interpolate", IMAGES, (7, 29), mode=mode) for mode in ["nearest", "nearest-exact", "bicubic"]),
    same(F, "interpolate", IMAGES, (1, 29), mode="bicubic", align_corners=True),
    same(F, "interpolate", VOLUMES, (7, 3, 11), mode="trilinear", align_corners=True),
    row("upsample_nearest2d", lambda x, scale: F.interpolate(x, scale_factor=scale), IMAGES, (2, 3)),
    row("upsample_bilinear2d", lambda x, size: F.interpolate(x, size, mode="bilinear"), IMAGES, (23, 5)),
    *(same(F, "grid_sample", IMAGES, normal(3, 5, 7, 2), align_corners=align) for align in [False, True]),
    same(F, "grid_sample", IMAGES, normal(3, 5, 7, 2), align_corners=False, mode="bicubic", padding_mode="border"),
    row("grid_sample3d", lambda *a: F.grid_sample(*a[:2], align_corners=True), VOLUMES, normal(1, 3, 5, 7, 3), True),
    row("grid_taps", lambda *_: ([[-1, 2], [0, 3]], [[0.5, 0.25], [0.5, 0.75]]), floats([-1, 0.625]), 4),
    row("padded_position", lambda *_: floats([0, 1, 2, 1]), floats([-1, -2, 5, 9]), 4, False, "reflection"),
]

ROWS = CONVOLUTIONS + POOLING + RESIZING
