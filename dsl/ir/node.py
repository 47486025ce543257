"""The base of expression nodes: frozen, and shared whenever they are equal."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

Function = TypeVar("Function", bound=Callable[..., Any])

_REMEMBERED = 2048  # results of each function

_nodes: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_lock = threading.RLock()


class _Shared(type):
    def __call__(cls, *fields: Any) -> Any:
        # A float goes by its text, which tells 0.0 from -0.0 and finds a NaN again.
        key = (cls, *[field.hex() if type(field) is float else field for field in fields])
        if (node := _nodes.get(key)) is None:
            with _lock:
                node = _nodes.setdefault(key, super().__call__(*fields))
        return node


class Node(metaclass=_Shared):
    """Equal nodes are one object, so comparing and hashing take constant time and common subexpressions are free.

    Subclasses are frozen dataclasses with `eq=False`, built with every field given by position. The hash is the
    address: keep nodes in a dict, never a set, wherever their order can reach the output.
    """

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, name) for name in self.__match_args__)  # type: ignore[attr-defined]


def remembered(function: Function) -> Function:
    """Keeps a pure function's latest results: the layers of a network ask the same questions again and again."""
    return cast(Function, lru_cache(_REMEMBERED)(function))
