"""The base of expression nodes: frozen, and shared whenever they are equal."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_MEMOISED = 8192  # results of each function: enough for one pass over a large network


class _Entry(weakref.ref[Any]):
    __slots__ = ("key",)
    key: Hashable


# Not a WeakValueDictionary: its callbacks are Python code, and a KeyboardInterrupt that lands in a callback is lost.
_nodes: dict[Hashable, _Entry] = {}
_dead: list[_Entry] = []
_lock = threading.RLock()


def _forget_dead_nodes() -> None:
    while _dead:
        if _nodes.get((entry := _dead.pop()).key) is entry:
            del _nodes[entry.key]
        del entry.key  # which frees the node's operands in turn


class Node:
    """Equal nodes are one object, so comparing and hashing take constant time and common subexpressions are free.

    Subclasses are frozen dataclasses with `eq=False`, built with every field given by position. The hash is the
    address: keep nodes in a dict, never a set, wherever their order can reach the output.
    """

    def __init_subclass__(cls) -> None:
        # `__new__` sets the fields. A metaclass could too, but would slow every `isinstance` and `match`.
        cls.__init__ = object.__init__  # type: ignore[method-assign]

    def __new__(cls: Any, *fields: Any) -> Any:
        # A float, always a first field, goes by its text, which tells 0.0 from -0.0 and finds a NaN again.
        key = (cls, fields[0].hex(), fields[1:]) if type(fields[0]) is float else (cls, fields)
        if (entry := _nodes.get(key)) is None or (node := entry()) is None:
            with _lock:
                if _dead:
                    _forget_dead_nodes()
                if (entry := _nodes.get(key)) is None or (node := entry()) is None:
                    node = object.__new__(cls)  # a frozen dataclass's own `__init__` is twice as slow
                    node.__dict__.update(zip(node.__match_args__, fields, strict=True))
                    entry = _Entry(node, _dead.append)
                    entry.key = key
                    _nodes[key] = entry
        return node

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, name) for name in self.__match_args__)  # type: ignore[attr-defined]


def memoised(function: Function) -> Function:
    """Keeps a pure function's latest results: the layers of a network ask the same questions again and again."""
    return cast(Function, lru_cache(_MEMOISED)(function))


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        """As in functools, but without the lock that makes a first read several times slower before Python 3.12."""

        def __init__(self, function):
            self.function, self.name, self.__doc__ = function, function.__name__, function.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self.name] = self.function(instance)
            return value
