"""The names that the language itself defines."""

from __future__ import annotations

from akg.dsl.ir.types import Type
from akg.dsl.sema.numbers import ELEMENTWISE
from akg.dsl.sema.reductions import REDUCTIONS

IS_CONSTANT, IS_TARGET = "is_constant", "is_target"
SHAPE_QUERIES = ("rank", "size", "len", "bit_length")
MOVEMENTS = ("reshape", "transpose", "moveaxis", "broadcast", "concat")
AXIS_REDUCTIONS = {f"reduce_{kind}": kind for kind in REDUCTIONS if not kind.startswith("arg")}
BUILTIN_NAMES = (
    *ELEMENTWISE,
    *MOVEMENTS,
    *AXIS_REDUCTIONS,
    *SHAPE_QUERIES,
    *REDUCTIONS,
    *(t.value for t in Type),
    "where",
    "bitcast",
    "checked",
    "stop_gradient",
    IS_CONSTANT,
    IS_TARGET,
)
