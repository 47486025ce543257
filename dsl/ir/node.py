"""The base of expression nodes: frozen, and shared whenever they are equal."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_REMEMBERED = 2048  # results of each function


class _Entry(weakref.ref[Any]):
    __slots__ = ("key",)
    key: Hashable


# Not a WeakValueDictionary: its callbacks are Python code, and a KeyboardInterrupt that lands in a callback is lost.
_nodes: dict[Hashable, _Entry] = {}
_dead: list[_Entry] = []
_lock = threading.RLock()


class _Shared(type):
    def __call__(cls, *fields: Any) -> Any:
        # A float goes by its text, which tells 0.0 from -0.0 and finds a NaN again.
        key = (cls, *[field.hex() if type(field) is float else field for field in fields])
        if (entry := _nodes.get(key)) is None or (node := entry()) is None:
            with _lock:
                _forget_dead_nodes()
                if (entry := _nodes.get(key)) is None or (node := entry()) is None:
                    node = super().__call__(*fields)
                    entry = _Entry(node, _dead.append)
                    entry.key = key
                    _nodes[key] = entry
        return node


def _forget_dead_nodes() -> None:
    while _dead:
        if _nodes.get((entry := _dead.pop()).key) is entry:
            del _nodes[entry.key]
        del entry.key  # which frees the node's operands in turn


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
