"""Replaces some decompositions that PyTorch applies while it traces, before a backend can offer its own.

The replacements defer to PyTorch's when it traces for another backend.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from torch._C import DispatchKey
from torch._dynamo import symbolic_convert

_is_requested = contextvars.ContextVar("tracing_for_akg", default=False)


def replace_decomposition(operator: Any, ours: Callable[..., Any]) -> None:
    """`ours` takes the operator's arguments, and may give NotImplemented to leave a call to PyTorch's."""
    for key in (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd):
        operator.py_impl(key)(functools.partial(_decompose, ours, operator.py_kernels.pop(key)))


def _decompose(ours: Callable[..., Any], theirs: Callable[..., Any], *arguments: Any) -> Any:
    result = ours(*arguments) if _is_tracing_for_akg() else NotImplemented
    return theirs(*arguments) if result is NotImplemented else result


@contextlib.contextmanager
def tracing_for_akg() -> Iterator[None]:
    """For a trace of ours that Dynamo has no part in."""
    token = _is_requested.set(True)
    try:
        yield
    finally:
        _is_requested.reset(token)


def _is_tracing_for_akg() -> bool:
    tracer = getattr(symbolic_convert.tls, "current_tx", None)
    wrapper = tracer and inspect.unwrap(tracer.output.compiler_fn)
    return _is_requested.get() or getattr(getattr(wrapper, "compiler_fn", wrapper), "__module__", "").startswith("akg.")
