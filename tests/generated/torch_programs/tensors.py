"""Random tensors of every type and layout."""

import math

import torch

FLOATS = [torch.float32] * 4 + [torch.bfloat16] * 3 + [torch.float16] * 2 + [torch.float64]
INTEGERS = [torch.uint8, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.int64]
TYPES = [*FLOATS, *FLOATS, *INTEGERS, torch.bool, torch.bool]
LAYOUTS = ["dense"] * 4 + ["offset", "offset", "stepped", "transposed", "channels last"]


def elements(random, dtype):
    """The values that one tensor draws from. Most are few and coarse, so that there are ties and exact sums."""
    if dtype == torch.bool:
        return [False, True]
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        large = [limits.min, limits.max, 100, 250, 300, 2**24 + 1, 2**53 + 1] if random.random() < 0.3 else []
        return [each for each in [*range(-4, 8), *large] if limits.min <= each <= limits.max]
    quarters = [each / 4 for each in range(-10, 11)]
    inexact = [0.3, -0.3, 0.1, 0.6, 0.7, 0.001, 0.0, 1.0]
    return random.choice([quarters, quarters, quarters, inexact, [random.gauss(0, 1) for _ in range(99)]])


def random_tensor(random, shape, dtype, values, layout="dense"):
    def dense(*sizes):
        return torch.tensor(random.choices(values, k=math.prod(sizes)), dtype=dtype).reshape(sizes)

    if layout == "offset":
        return dense(math.prod(shape) + 3)[2:-1].view(shape)
    if layout == "stepped" and shape:
        return dense(*shape[:-1], 2 * shape[-1] + 1)[..., 1::2]
    if layout == "transposed" and len(shape) > 1:
        return dense(*shape[:-2], shape[-1], shape[-2]).mT
    if layout == "channels last" and len(shape) > 2:
        return dense(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
    return dense(*shape)
