"""Lists and numbers that are given for tensors take their parameter's type."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from akg.dsl.ir.types import Type
from akg.dsl.literals import convert_literal, literal_array
from akg.dsl.sema.arguments import TensorSpec
from akg.dsl.sema.parameters import default_type, is_attribute
from akg.dsl.sema.units import DeclaredOperator


def convert_literals(operator: DeclaredOperator, arguments: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    syntax = operator.syntax
    tensors = {p.name: p.annotation.name for p in syntax.parameters if p.annotation and not is_attribute(p)}
    given = {name: arguments[name] for name in tensors if arguments.get(name) is not None}
    types = {generic.name: default_type(generic.kind) for generic in syntax.generics}
    types |= {
        tensors[name]: spec.type
        for name, spec in given.items()
        if isinstance(spec, TensorSpec) and tensors[name] in types
    }
    return {
        name: convert_literal(name, literal_array(name, value), types.get(tensors[name]) or Type(tensors[name]))
        for name, value in given.items()
        if not isinstance(value, TensorSpec)
    }
