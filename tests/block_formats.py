"""Random weights in GGUF's block formats."""

import gguf
import numpy as np

FACTORS = {"Q8_0": [0], "Q4_0": [0], "Q5_0": [0], "Q4_K": [0, 2], "Q6_K": [208]}  # the offsets of each block's f16


def random_blocks(rng, name, rows, columns, scale=0.01):
    """Any bytes, but for finite factors of about `scale`."""
    block, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    blocks = rng.integers(0, 256, (rows, columns // block, size), np.uint8)
    for offset in FACTORS[name]:
        factors = rng.uniform(-scale, scale, (rows, columns // block, 1)).astype(np.float16)
        blocks[..., offset : offset + 2] = factors.view(np.uint8)
    return blocks


def values_of(blocks, name):
    return gguf.dequantize(blocks.reshape(len(blocks), -1), gguf.GGMLQuantizationType[name])
