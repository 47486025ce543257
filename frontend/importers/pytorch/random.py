"""With `own_random`, the library draws the random numbers. PyTorch's generator gives each node a seed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


def _draw(kind: str, seed: Tensor, shape: Sequence[int]) -> Tensor:
    """`kind` is "uniform", "normal" or "permutation". This body runs only if a region fails to compile."""
    generator = torch.Generator().manual_seed(int(seed))
    if kind == "permutation":
        return torch.randperm(shape[0], generator=generator)
    return (torch.rand if kind == "uniform" else torch.randn)(shape, generator=generator, dtype=torch.float32)


def _drawn(kind: str, seed: Tensor, shape: Sequence[int]) -> Tensor:
    return seed.new_empty(shape, dtype=torch.int64 if kind == "permutation" else torch.float32)


draw = torch.library.custom_op("akg::random", _draw, mutates_args=())
draw.register_fake(_drawn)


def _new(kind: str, shape: Sequence[int], dtype: Any = None, device: Any = None, **_: Any) -> Any:
    dtype = dtype or (torch.int64 if kind == "permutation" else torch.get_default_dtype())
    if torch.device(device or "cpu").type != "cpu" or dtype.is_complex:
        return NotImplemented
    numbers = draw(kind, aten.randint.default(2**62, [], device="cpu"), shape)
    if kind == "uniform" and dtype.itemsize < 4:  # rounding must not reach 1
        step = torch.finfo(dtype).eps / 2
        numbers = (numbers / step).floor() * step
    return numbers.to(dtype)


def _like(kind: str, x: Tensor, dtype: Any = None, device: Any = None, **options: Any) -> Any:
    numbers = _new(kind, x.shape, dtype or x.dtype, device or x.device)
    if numbers is NotImplemented:
        return numbers
    return aten.copy(torch.empty_like(x, dtype=dtype, device=device, **options), numbers)


def _bernoulli(x: Tensor, p: float | None = None, generator: Any = None) -> Any:
    if generator or x.device.type != "cpu":
        return NotImplemented
    return aten.copy(x, _new("uniform", x.shape, torch.float32) < (x if p is None else p))


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.bernoulli.default: _bernoulli,
    aten.bernoulli.p: _bernoulli,
    aten.rand.default: functools.partial(_new, "uniform"),
    aten.rand_like.default: functools.partial(_like, "uniform"),
    aten.randn.default: functools.partial(_new, "normal"),
    aten.randn_like.default: functools.partial(_like, "normal"),
    aten.randperm.default: lambda count, **options: _new("permutation", [count], **options),
}
