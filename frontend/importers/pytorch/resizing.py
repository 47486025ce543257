"""Makes `F.interpolate` trace as one pass for each axis.

PyTorch's decomposition gathers every neighbour of every result: 16 for a bicubic one. Along any axis but the last, a
pass of ours blends whole rows.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp.decompositions import upsample_compute_output_size
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import statically_known_true

from akg.importers.pytorch.early_decompositions import replace_decomposition

Taps = Callable[[Tensor], tuple[Tensor, dict[int, Tensor]]]  # from positions, whole ones and each neighbour's weight

_EXACT_FACTORS = (1, 2, 4, 8, 16, 32)
_STEEPNESS = -0.75  # of PyTorch's cubic kernel


def _linear(position: Tensor) -> tuple[Tensor, dict[int, Tensor]]:
    position = position.clamp(min=0)
    whole = position.floor()
    return whole, {0: 1 - (position - whole), 1: position - whole}


def _cubic(position: Tensor) -> tuple[Tensor, dict[int, Tensor]]:
    def near(distance: Tensor) -> Tensor:
        return ((_STEEPNESS + 2) * distance - (_STEEPNESS + 3)) * distance * distance + 1

    def far(distance: Tensor) -> Tensor:
        return _STEEPNESS * (((distance - 5) * distance + 8) * distance - 4)

    whole = position.floor()
    past = position - whole
    return whole, {-1: far(past + 1), 0: near(past), 1: near(1 - past), 2: far(2 - past)}


def _resize(taps: Taps, x: Tensor, sizes: Any, align_corners: bool, scales: Sequence[float] | None = None) -> Any:
    if not x.is_floating_point():
        return NotImplemented
    sizes = dict(enumerate(upsample_compute_output_size(x.shape, sizes, scales), 2))
    # The pass along the last axis gathers single elements, so it runs when the tensor is smallest.
    shrinking = [axis for axis, size in sizes.items() if statically_known_true(size < x.shape[axis])]
    y = x.to(torch.promote_types(x.dtype, torch.float32))
    for axis in [*shrinking, *(axis for axis in reversed(sizes) if axis not in shrinking)]:
        old, new = x.shape[axis], sizes[axis]
        # PyTorch ignores a factor that is too small to add an element.
        if taps is _linear and (
            old == new if scales and 1 <= scales[axis - 2] < 2 else statically_known_true(old == new)
        ):
            continue
        counted = torch.arange(new, device=x.device).to(y.dtype)
        if align_corners:
            position = counted * ((old - 1) / torch.sym_max(new - 1, 1))
        else:
            position = (counted + 0.5) * (1 / scales[axis - 2] if scales else old / new) - 0.5
        whole, weights = taps(position)
        later_axes = [1] * (x.dim() - 1 - axis)
        first, *others = (
            y.index_select(axis, (whole.long() + offset).clamp(0, old - 1)) * weight.view(-1, *later_axes)
            for offset, weight in weights.items()
        )
        y = sum(others, first)
    return y.to(x.dtype).clone(memory_format=suggest_memory_format(x))


def _repeat(x: Tensor, sizes: Any, scales: Sequence[float] | None = None) -> Any:
    """Nearest elements need no table of positions if the factors are powers of two, whose inverses are exact."""
    y = x
    for axis, size in enumerate(upsample_compute_output_size(x.shape, sizes, scales), 2):
        factor = next((n for n in _EXACT_FACTORS if statically_known_true(size == n * x.shape[axis])), None)
        if not factor or (scales and scales[axis - 2] != factor):
            return NotImplemented
        y = y.unsqueeze(axis + 1).expand(*y.shape[: axis + 1], factor, *y.shape[axis + 1 :]).flatten(axis, axis + 1)
    return y.clone(memory_format=suggest_memory_format(x))


for _rank in (1, 2, 3):
    replace_decomposition(getattr(torch.ops.aten, f"upsample_nearest{_rank}d").vec, _repeat)
for _name in ("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"):
    _taps = _cubic if "cubic" in _name else _linear
    replace_decomposition(getattr(torch.ops.aten, _name).vec, functools.partial(_resize, _taps))
