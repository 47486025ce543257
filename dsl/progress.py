"""How far a compile has come, for whoever shows it. Compiles run one at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Listener = Callable[[str, float | None], None]
"""Takes what the compiler is doing, and the share of that which is done, if that is known."""

_listeners: list[Listener] = []


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def report(activity: str, share: float | None = None) -> None:
    for listener in _listeners:
        listener(activity, share)


def track(items: Sequence[Item], activity: str) -> Iterator[Item]:
    for done, item in enumerate(items):
        report(activity, done / len(items))
        yield item
