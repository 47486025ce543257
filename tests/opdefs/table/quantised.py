"""Rows for the quantised layers and the block formats. The `gguf` package says what GGUF's bytes mean."""

import gguf
import numpy as np
import torch
import torch.nn.functional as F
from block_formats import random_blocks

from .rows import Random, floats, integers, normal, row, uniform

IMAGES = integers(256, 2, 6, 7, 5, type=np.uint8)
FILTERS = integers(128, 4, 3, 3, 2, low=-128, type=np.int8)
ROWS_OF_WEIGHTS = integers(128, 4, 7, low=-128, type=np.int8)
BIAS = integers(999, 4, low=-999, type=np.int32)
# Scales are powers of two where a result is rounded, so that f32 and f64 round alike.
SCALES = floats([0.5, 0.25, 1 / 128, 2])
POINT = np.array(131, np.uint8)
WINDOW = {"stride": [2, 1], "padding": [1, 2], "groups": 2}


def quantize_dynamic(x):
    low, high = x.min().clamp(max=0), x.max().clamp(min=0)
    scale = (high - low) / 255
    point = (-low / scale).round()
    return ((x / scale).round() + point).clamp(0, 255).byte(), scale, point.byte()


def static(layer, spread):
    def truth(x, x_scale, x_point, weight, weight_scale, y_scale, y_point, bias, **window):
        sums = layer(x.double() - x_point, weight.double(), bias.double(), **window)
        return ((sums * x_scale * weight_scale[spread] / y_scale).round() + y_point).clamp(0, 255).byte()

    return truth


def conv2d_integer(x, weight, x_point, points, **window):
    return F.conv2d(x.double() - x_point, weight.double() - points[:, None, None, None], **window).int()


def dynamic_conv2d(x, weight, weight_scale, bias, **window):
    q, scale, point = quantize_dynamic(x)
    return F.conv2d((q.double() - point) * scale, weight * weight_scale[:, None, None, None], bias, **window)


def round_blocks(x, block):
    scales = [part.abs().amax(-1, True) / 127 for part in x.split(block, -1)]
    return torch.cat(
        [(part / scale).round() * scale for part, scale in zip(x.split(block, -1), scales, strict=True)], -1
    )


def unpack_bits(packed, bits):
    return torch.stack([packed >> at & 2**bits - 1 for at in range(0, 8, bits)], -1).flatten(-2)


def dequantize_blocks(packed, scale, point, bits):
    return ((unpack_bits(packed, bits).double() - point[..., None]) * scale[..., None]).flatten(-2)


def gguf_row(name):
    return row(
        f"dequantize_{name.lower()}",
        lambda blocks: gguf.dequantize(blocks.flatten(-2).numpy(), gguf.GGMLQuantizationType[name]),
        Random(lambda rng: random_blocks(rng, name, 3, 512)),
    )


ROWS = [
    row("quantize_dynamic", quantize_dynamic, normal(3, 5, 7)),
    row("conv2d_integer", conv2d_integer, IMAGES, FILTERS, POINT, integers(9, 4, low=-9, type=np.int8), **WINDOW),
    row(
        "requantize",
        lambda sums, multiplier, point: ((sums * multiplier).round() + point).clamp(0, 255).byte(),
        *(integers(600, 9, 4, low=-600, type=np.int32), SCALES, POINT),
    ),
    row(
        "quantized_linear",
        static(F.linear, np.s_[:]),
        *(integers(256, 3, 7, type=np.uint8), 0.5, POINT, ROWS_OF_WEIGHTS, SCALES, 64, POINT, BIAS),
    ),
    row(
        "quantized_conv2d",
        static(F.conv2d, np.s_[:, None, None]),
        *(IMAGES, 0.5, POINT, FILTERS, SCALES, 64, POINT, BIAS),
        **WINDOW,
    ),
    row(
        "dynamic_linear_int8",
        lambda x, weight, scale, bias: F.linear(round_blocks(x, 7), weight * scale[:, None], bias),
        *(normal(3, 7), ROWS_OF_WEIGHTS, uniform(4), normal(4)),
    ),
    row("dynamic_conv2d_int8", dynamic_conv2d, normal(2, 6, 7, 5), FILTERS, uniform(4), normal(4), **WINDOW),
    row("round_blocks", round_blocks, normal(3, 70), 32),
    row("unpack_bits", unpack_bits, integers(256, 3, 7, type=np.uint8), 2),
    row(
        "dequantize_blocks",
        dequantize_blocks,
        *(integers(256, 3, 2, 8, type=np.uint8), uniform(3, 2), integers(16, 3, 2, type=np.uint8), 4),
    ),
    row(
        "f16_from_bytes",
        lambda low, high: torch.stack([low, high], -1).view(torch.float16)[..., 0].double(),
        *(integers(256, 40, type=np.uint8), integers(256, 40, type=np.uint8)),
    ),
    *map(gguf_row, ["Q8_0", "Q4_0", "Q4_K", "Q6_K"]),
]
