"""Operators that are rewritten in terms of others while PyTorch traces a graph."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._prims_common import suggest_memory_format

from akg.importers.pytorch import resizing  # noqa: F401 (it replaces decompositions of PyTorch's)
from akg.importers.pytorch.aten import LOWERINGS
from akg.importers.pytorch.nodes import aten
from akg.importers.pytorch.sizes import inverse, order_of

_BEYOND_CORE = """
_native_batch_norm_legit _native_batch_norm_legit_functional native_batch_norm_backward
native_group_norm native_group_norm_backward elu arange linalg_vector_norm
upsample_nearest2d upsample_bilinear2d addmv dist
"""
_PADDING_MASK = 1  # the kind of mask that has a row for each sequence


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = dict(core_aten_decompositions()) | get_decompositions([getattr(aten, n) for n in _BEYOND_CORE.split()])
    for rank, kind in itertools.product((1, 2, 3), ("reflection", "replication")):
        target = getattr(aten, f"{kind}_pad{rank}d_backward").default
        table[target] = functools.partial(_pad_backward, kind, table.get(target))
    return {target: function for target, function in table.items() if target not in LOWERINGS} | {
        aten._native_batch_norm_legit_no_training.default: _batch_norm,
        aten._adaptive_avg_pool2d.default: functools.partial(_even_pool, aten.avg_pool2d),
        aten._adaptive_avg_pool3d.default: functools.partial(_even_pool, aten.avg_pool3d),
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
        aten.convolution_backward.default: _convolution_backward,
        aten.eye.default: _eye,
        aten.eye.m: _eye,
        aten.index_put.default: _masked_put,
        aten.adaptive_max_pool2d_backward.default: functools.partial(_max_pool_backward, 2),
        aten.adaptive_max_pool3d_backward.default: functools.partial(_max_pool_backward, 3),
        aten.max_pool2d_with_indices_backward.default: functools.partial(_max_pool_backward, 2),
        aten.max_pool3d_with_indices_backward.default: functools.partial(_max_pool_backward, 3),
        aten.native_dropout.default: _dropout,
    }


def _batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, momentum: float, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """As a scale and a shift that depend on the weights alone."""
    wide = torch.promote_types(x.dtype, torch.float32)
    scale = torch.rsqrt(variance.to(wide) + eps)
    scale = scale if weight is None else scale * weight
    shift = -mean * scale if bias is None else bias - mean * scale
    channels = (-1, *[1] * (x.dim() - 2))
    return (x * scale.view(channels) + shift.view(channels)).to(x.dtype), mean.new_empty(0), mean.new_empty(0)


def _convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, _: Any, *options: Any) -> tuple[Any, ...]:
    """Each gradient is itself a convolution."""
    *lists, groups, wanted = options
    transposed = lists.pop(3)
    stride, padding, dilation, _ = (list(each) * (x.dim() - 2 if len(each) == 1 else 1) for each in lists)
    taps, zeros = weight.shape[2:], [0] * len(stride)
    of_x = of_weight = None
    if wanted[0]:
        sides = zip(x.shape[2:], gradient.shape[2:], taps, stride, padding, dilation, strict=True)
        extra = zeros if transposed else [n + 2 * p - (m - 1) * s - d * (k - 1) - 1 for n, m, k, s, p, d in sides]
        extra = [n if isinstance(n, int) else s - 1 for n, s in zip(extra, stride, strict=True)]  # the rest is cropped
        of_x = aten.convolution(gradient, weight, None, stride, padding, dilation, not transposed, extra, groups)
        of_x = _cropped(of_x, x.shape[2:])
    if wanted[1]:
        large, small = (gradient, x) if transposed else (x, gradient)
        images = large.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)  # the batch becomes the channels
        of_weight = aten.convolution(
            images, small.transpose(0, 1), None, dilation, padding, stride, False, zeros, groups
        )
        of_weight = _cropped(of_weight, taps).transpose(0, 1).contiguous()
    return of_x, of_weight, gradient.sum([0, *range(2, x.dim())]) if wanted[2] else None


def _cropped(images: Tensor, sizes: Sequence[int]) -> Tensor:
    for axis, size in enumerate(sizes, 2):
        images = images.narrow(axis, 0, size)
    return images


def _pad_backward(
    kind: str, general: Callable[..., Any] | None, gradient: Tensor, x: Tensor, amounts: Sequence[int]
) -> Any:
    """Each margin's gradient is added to the elements that it was copied from. `general` also takes pads that crop."""
    if any(amount < 0 for amount in amounts):
        return general(gradient, x, amounts) if general else NotImplemented
    for number, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        axis = -1 - number
        size, later_axes = x.shape[axis], [0, 0] * number
        head, total, tail = gradient.split([before, size, after], axis)
        for margin, length, is_head in ((head, before, True), (tail, after, False)):
            if length:
                folded, gap = (margin.flip(axis), 1) if kind == "reflection" else (margin.sum(axis, keepdim=True), 0)
                rest = size - gap - folded.shape[axis]
                total = total + F.pad(folded, [*later_axes, *((gap, rest) if is_head else (rest, gap))])
        gradient = total
    return gradient.contiguous(memory_format=suggest_memory_format(x))


def _eye(rows: int, columns: int | None = None, **options: Any) -> Any:
    """PyTorch's own counts in the narrowest type that fits, such as `uint16`, for which it has no `arange`."""
    if options.get("layout") not in (None, torch.strided) or options.get("pin_memory"):
        return NotImplemented
    down, across = (torch.arange(n, device=options.get("device")) for n in (rows, rows if columns is None else columns))
    return (down[:, None] == across).to(options.get("dtype") or torch.get_default_dtype())


def _masked_put(x: Tensor, keys: Sequence[Tensor | None], source: Tensor, accumulate: bool = False) -> Any:
    """`x[mask] = number` needs no positions."""
    *skipped, mask = keys
    if any(key is not None for key in skipped) or mask is None or mask.dtype != torch.bool or source.dim():
        return NotImplemented
    shown = mask.reshape(*mask.shape, *[1] * (x.dim() - len(skipped) - mask.dim()))
    return aten.copy(x, torch.where(shown, x + source if accumulate else source, x))


def _max_pool_backward(rank: int, gradient: Tensor, x: Tensor, *options: Any) -> Tensor:
    zeros = gradient.new_zeros(*x.shape[:-rank], math.prod(x.shape[-rank:]))
    return zeros.scatter_add(-1, options[-1].flatten(-rank), gradient.flatten(-rank)).view(x.shape)


def _even_pool(pool: Any, x: Tensor, counts: Sequence[int]) -> Any:
    """Adaptive windows of one size slide."""
    sides = list(zip(x.shape[-len(counts) :], counts, strict=True))
    if not all(type(size) is type(count) is int and size and count and size % count == 0 for size, count in sides):
        return NotImplemented
    return pool(x, [size // count for size, count in sides])


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    """What `nn.TransformerEncoderLayer` calls in inference. Any element of the mask that is not zero hides a key."""
    project, combine, (uses_gelu, norm_first, eps) = rest[0:2], rest[2:4], rest[4:7]
    first_norm, second_norm, widen, narrow = (rest[start : start + 2] for start in range(7, 15, 2))
    mask, mask_kind = (*rest[15:], None, None)[:2]

    def attend(x: Tensor) -> Tensor:
        q, k, v = F.linear(x, *project).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        scores = q @ k.mT * (width // heads) ** -0.5
        if mask is not None:
            scores = scores.masked_fill((mask[:, None, None] if mask_kind == _PADDING_MASK else mask) != 0, -torch.inf)
        return F.linear((scores.softmax(-1) @ v).transpose(1, 2).flatten(2), *combine)

    def feed(x: Tensor) -> Tensor:
        return F.linear((F.gelu if uses_gelu else F.relu)(F.linear(x, *widen)), *narrow)

    for block, norm in ((attend, first_norm), (feed, second_norm)):
        normalise = functools.partial(F.layer_norm, normalized_shape=[width], weight=norm[0], bias=norm[1], eps=eps)
        x = x + block(normalise(x)) if norm_first else normalise(x + block(x))
    return x


def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    """Draws the numbers that PyTorch would, but without waiting for x, so that the graph is not cut here."""
    if train is False or not 0 < p < 1:
        return NotImplemented
    order = order_of(x)  # they are drawn in the order of memory
    blank = torch.empty([x.shape[axis] for axis in order], dtype=x.dtype, device=x.device)
    mask = aten.bernoulli.p(blank, 1 - p).permute(inverse(order)) != 0
    return x * mask * (1 / (1 - p)), mask
