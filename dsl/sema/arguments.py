"""What a caller says about the arguments of an operator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from akg.dsl.ir.index import Index
from akg.dsl.ir.types import Type
from akg.dsl.sema.values import SourceValue


@dataclass(frozen=True)
class TensorSpec:
    """A tensor without its data. A dimension is a number, the name of a dynamic size, or an expression of those."""

    type: Type
    shape: tuple[int | str | Index, ...]
    is_constant: bool = False  # as a bound weight is


Argument: TypeAlias = "TensorSpec | SourceValue"
