"""The language's own words, taken from the parser and the type checker."""

from __future__ import annotations

import inspect

from akg.dsl.elaborate import builtins
from akg.dsl.ir.types import Type
from akg.dsl.sema.builtin_names import AXIS_REDUCTIONS, BUILTIN_NAMES
from akg.dsl.sema.numbers import ELEMENTWISE
from akg.dsl.sema.parameters import CLASSES
from akg.dsl.sema.reductions import REDUCTIONS
from akg.dsl.syntax.tokens import special_words

DECLARATIONS, KEYWORDS, LITERALS = special_words()
LITERALS.append("pi")
ELEMENT_TYPES = tuple(type.value for type in Type)
TYPES = (*ELEMENT_TYPES, *CLASSES, "ints", "str")
BUILTINS = (*(name for name in dict.fromkeys(BUILTIN_NAMES) if name not in ELEMENT_TYPES), "range")

_PARAMETERS = {
    "checked": "x, condition, message",
    "where": "condition, a, b",
    "bitcast": "x, type",
    "range": "start, stop, step",
}


def builtin_parameters(name: str) -> list[str]:
    """Each as it would be declared."""
    if function := builtins.WHOLE.get(name) or builtins.MEASURES.get(name):
        parameters = list(inspect.signature(function).parameters.values())[1:]  # the first is the builder
        return [p.name.rstrip("_") + ("" if p.default is p.empty else f" = {p.default}") for p in parameters]
    if name in REDUCTIONS:
        return ["value for index"]
    return _PARAMETERS.get(name, "a, b" if ELEMENTWISE.get(name) == 2 else "x").split(", ")


def builtin_doc(name: str) -> str:
    if name in REDUCTIONS:
        return f"A reduction over indices, as in `{name}(x[i] for i)`." + " Also `(a, b)`." * (name in ELEMENTWISE)
    if name in AXIS_REDUCTIONS:
        return "Reduces a whole tensor along one axis, a list of axes, or all of them."
    if name in ELEMENT_TYPES:
        return f"Converts to `{name}`."
    return "Built in, and applied to each element." if name in ELEMENTWISE else "Built in."
