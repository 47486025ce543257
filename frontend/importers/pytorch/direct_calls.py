"""The quick path of a Region's call: tensors like those of an earlier call go to the kernel by their addresses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch._C._dynamo.guards import TensorGuards, _empty_strided_cpu

from akg.backends.cpu.buffers import RECYCLED_BYTES
from akg.runtime.plans import Plan
from akg.runtime.torch_results import recycled_like

DirectCall = Callable[[Sequence[torch.Tensor]], list[torch.Tensor] | None]  # None if the tensors are unlike the earlier


def direct_call(
    plan: Plan,
    arguments: Sequence[Any],
    positions: Sequence[int | None],
    tensors: Sequence[torch.Tensor],
    results: Sequence[torch.Tensor],
) -> DirectCall | None:
    """After a call that gave `results`, if it needed no copy and updated no input.

    Each of its `arguments` was the one of `tensors` at its position, perhaps permuted, or else is an array that stays.
    """
    launch = plan.executable.launcher(plan.sizes, plan.threads, plan.fail)
    if launch is None or plan.updated or not all(map(_is_plain, arguments)):
        return None
    varying = [(place, n) for place, n in enumerate(positions) if n is not None]
    examples = [tensors[n] for _, n in varying]
    guards = TensorGuards(
        *examples,
        dynamic_dims_sizes=[list(each.shape) for each in examples],
        dynamic_dims_strides=[list(each.stride()) for each in examples],
    )
    kept = [each if n is None else None for each, n in zip(arguments, positions, strict=True)]
    fixed = [0 if each is None else each.ctypes.data for each in kept]
    allocators = list(map(_allocator, results))

    def call(tensors: Sequence[torch.Tensor], owners: object = (kept, plan)) -> list[torch.Tensor] | None:
        if not guards.check(*[tensors[n] for _, n in varying]):
            return None
        addresses = fixed.copy()
        for place, n in varying:
            addresses[place] = address = tensors[n].data_ptr()
            if not address:  # it is empty, or its storage has been freed
                return None
        outputs = [allocate() for allocate in allocators]
        launch(*addresses, *[output.data_ptr() for output in outputs])
        return outputs

    return call


def _is_plain(argument: Any) -> bool:
    if isinstance(argument, np.ndarray):
        return argument.flags.c_contiguous
    return argument.is_cpu and argument.is_contiguous() and not (argument.is_neg() or argument._is_zerotensor())


def _allocator(result: torch.Tensor) -> Callable[[], torch.Tensor]:
    shape, strides = tuple(result.shape), result.stride()
    if math.prod(shape) * result.itemsize < RECYCLED_BYTES:
        return partial(_empty_strided_cpu, shape, strides, result.dtype)
    return partial(recycled_like, shape, strides, result.dtype)
