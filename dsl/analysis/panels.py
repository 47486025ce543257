"""Recognises the weights that were packed ahead of the call, by the way that they are read."""

from __future__ import annotations

from typing import NamedTuple

from akg.dsl.ir.expression import Load
from akg.dsl.ir.index import Remainder, Symbol


class Panels(NamedTuple):
    columns: Symbol
    width: int


def panels_of(load: Load) -> Panels | None:
    """For a load such as `w[j // 16, k, j % 16]`, the axis `j` and the width 16."""
    last = load.subscripts[-1].atom if load.subscripts else None
    if isinstance(last, Remainder) and isinstance(columns := last.left.atom, Symbol) and (width := last.right.known):
        if last.left // width in load.subscripts[:-2]:
            return Panels(columns, width)
    return None
