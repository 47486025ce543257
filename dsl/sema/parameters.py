"""The parameters of an operator: their kinds, their classes of types, and how arguments are matched to them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from akg.dsl.errors import suggestion
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import ArgumentMismatch
from akg.dsl.syntax import nodes

Item = TypeVar("Item")

CLASSES: dict[str, Callable[[Type], bool]] = {
    "float": lambda type: type.is_float,
    "int": lambda type: type.is_integer,
    "number": lambda type: type is not Type.BOOL,
    "any": lambda type: True,
}


def default_type(kind: str) -> Type:
    """The type of a type variable that no tensor argument determines."""
    return Type.I64 if kind == "int" else Type.F32


def is_attribute(parameter: nodes.Parameter) -> bool:
    if not (annotation := parameter.annotation):
        return False
    return annotation.name == "ints" or (
        annotation.name in ("int", "float", "bool", "str") and annotation.shape is None
    )


def has_dots(operator: nodes.Operator) -> bool:
    return any(isinstance(part, nodes.Dots) for part in nodes.walk(*operator.parameters))


def name_arguments(names: Sequence[str], positional: Sequence[Item], named: Mapping[str, Item]) -> dict[str, Item]:
    if len(positional) > len(names):
        raise ArgumentMismatch(f"there are {len(positional)} arguments, but the parameters are ({', '.join(names)})")
    for name in named:
        if name not in names:
            fix = suggestion(name, names) or f"the parameters are ({', '.join(names)})"
            raise ArgumentMismatch(f"there is no parameter `{name}`", fix)
        if names.index(name) < len(positional):
            raise ArgumentMismatch(f"`{name}` is given twice")
    return {**dict(zip(names, positional, strict=False)), **named}


@dataclass(frozen=True)
class DeclaredParameter:
    """A parameter or an output."""

    name: str
    kind: Literal["tensor", "attribute"]
    inout: bool
    optional: bool
    text: str


def declared_parameter(parameter: nodes.Parameter) -> DeclaredParameter:
    kind: Literal["tensor", "attribute"] = "attribute" if is_attribute(parameter) else "tensor"
    text = nodes.text_of(parameter)
    if (annotation := parameter.annotation) and any(
        size.span.line > parameter.span.line for size in annotation.shape or ()
    ):
        text = f"{parameter.name}: {annotation.name}[{', '.join(map(nodes.text_of, annotation.shape or ()))}]"
        text += f" = {nodes.text_of(parameter.default)}" if parameter.default else ""
    text = "inout " * parameter.inout + text
    return DeclaredParameter(parameter.name, kind, parameter.inout, parameter.default is not None, text)


def is_number_output(output: nodes.Parameter) -> bool:
    """Whether it is an `int`, which follows from sizes and attributes alone, so that a caller can use it as one."""
    return bool(output.annotation and output.annotation.name == "int" and not output.annotation.shape)
