"""What other array libraries need of a call. Whoever passes one of their arrays has imported them already."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from akg.dsl.ir.dtypes import TYPES
from akg.dsl.ir.types import Type

_untraced: dict[Callable[..., Any], Callable[..., Any]] = {}


def converter_to_kind_of(value: Any) -> Callable[[Any], Any] | None:
    """What turns a result into an array of this foreign value's library, if that has a known way."""
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):

        def to_torch(array: Any) -> Any:
            if not isinstance(array, np.ndarray):
                return array if isinstance(array, torch.Tensor) else torch.from_dlpack(array)
            if TYPES[array.dtype] is Type.BF16:
                return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
            return torch.from_numpy(array)

        return to_torch
    if not hasattr(value, "__array_namespace__"):
        return None
    library = value.__array_namespace__()
    return lambda array: library.asarray(array) if isinstance(array, np.ndarray) else library.from_dlpack(array)


def announce_writes(values: Iterable[Any]) -> None:
    """PyTorch counts the writes to a tensor, to tell when one that it saved for a gradient has changed."""
    if torch := sys.modules.get("torch"):
        torch.autograd.graph.increment_version([value for value in values if isinstance(value, torch.Tensor)])


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps `torch.compile` from tracing a function, which then runs between two of its graphs."""
    if function not in _untraced and hasattr(dynamo := sys.modules.get("torch._dynamo"), "disable"):
        _untraced[function] = dynamo.disable(function)  # type: ignore[union-attr]
    return _untraced.get(function, function)
