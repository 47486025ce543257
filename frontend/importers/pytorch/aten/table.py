"""The table from ATen operators to the functions that add them to a Graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from akg.importers.pytorch.nodes import aten

Lowering = Callable[..., Any]  # takes the Context and every argument by position; gives a Value or several
_Function = TypeVar("_Function", bound=Lowering)

LOWERINGS: dict[Any, Lowering] = {}


def lowers(names: str) -> Callable[[_Function], _Function]:
    """Enters a function under these operators, each written `name` or `name.overload`."""

    def enter(function: _Function) -> _Function:
        for name in names.split():
            packet, _, overload = name.partition(".")
            LOWERINGS[getattr(getattr(aten, packet), overload or "default")] = function
        return function

    return enter


def lowers_own(operator: Any) -> Callable[[_Function], _Function]:
    """The same for an operator that akg adds to PyTorch's."""

    def enter(function: _Function) -> _Function:
        LOWERINGS[operator._opoverload] = function
        return function

    return enter
