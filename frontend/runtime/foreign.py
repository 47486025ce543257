"""What other array libraries need of a call. Whoever passes one of their arrays has imported them already."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from akg.dsl.errors import CallError
from akg.dsl.ir.dtypes import TYPES
from akg.dsl.ir.types import Type

_untraced: dict[Callable[..., Any], Callable[..., Any]] = {}
import_once = cache(importlib.import_module)  # an import statement in a function takes a microsecond each time


def is_torch_tensor(value: Any) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)


def is_in_dynamo() -> bool:
    """Whether `torch.compile` is tracing the caller's Python."""
    return (torch := sys.modules.get("torch")) is not None and torch.compiler.is_dynamo_compiling()


def framework_for(values: Sequence[Any]) -> ModuleType | None:
    """The module that makes a call on these values known to their framework, if that records or traces it."""
    if (torch := sys.modules.get("torch")) and (tensors := [each for each in values if isinstance(each, torch.Tensor)]):
        if import_once("akg.runtime.torch_tensors").must_be_recorded(tensors):
            return import_once("akg.runtime.torch_operators")
    if (jax := sys.modules.get("jax")) and any(isinstance(each, jax.core.Tracer) for each in values):
        return import_once("akg.runtime.jax_calls")
    return None


def plain_value(name: str, value: Any, is_written: bool) -> Any:
    """A foreign value whose memory holds all that it means. Raises CallError for one that stands for more."""
    if is_torch_tensor(value):
        return import_once("akg.runtime.torch_tensors").plain_tensor(name, value, is_written)
    if (jax := sys.modules.get("jax")) and isinstance(value, jax.core.Tracer):
        raise CallError(f"{name} is being traced by JAX, so it has no values; call an operator, and without out=")
    if (fx := sys.modules.get("torch.fx")) and isinstance(value, fx.Proxy):
        raise CallError(f"{name} is being traced by torch.fx, so it has no values; wrap the call with torch.fx.wrap")
    return value


def converter_to_kind_of(value: Any) -> Callable[[Any], Any] | None:
    """What turns a result into an array of this foreign value's library, if that has a known way."""
    if is_torch_tensor(value):
        torch = sys.modules["torch"]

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


def check_not_narrowed(name: str, result: Any, model: Any) -> None:
    """Outside its 64-bit mode JAX cuts a result to 32 bits, which is let pass only if it changes no value."""
    if not ((jax := sys.modules.get("jax")) and isinstance(model, jax.Array)):
        return
    if (narrow := jax.dtypes.canonicalize_dtype(result.dtype)) == result.dtype:
        return
    with np.errstate(over="ignore"):
        if isinstance(result, np.ndarray) and np.array_equal(result.astype(narrow), result, equal_nan=True):
            return
    raise CallError(
        f"{name} is {TYPES[result.dtype]}, and JAX would change its values by cutting it to {narrow}; "
        "set jax_enable_x64, or pass NumPy arrays"
    )


def announce_writes(values: Iterable[Any]) -> None:
    """PyTorch counts the writes to a tensor, to tell when one that it saved for a gradient has changed."""
    if tensors := [value for value in values if is_torch_tensor(value)]:
        sys.modules["torch"].autograd.graph.increment_version(tensors)


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps `torch.compile` from tracing a function, which then runs between two of its graphs."""
    if function not in _untraced and hasattr(dynamo := sys.modules.get("torch._dynamo"), "disable"):
        _untraced[function] = dynamo.disable(function)  # type: ignore[union-attr]
    return _untraced.get(function, function)
