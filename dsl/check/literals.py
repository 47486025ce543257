"""Lists and numbers that are given for tensors take their parameter's type."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.dsl.check.arguments import TensorSpec
from akg.dsl.check.operator import Operator, default_type, is_attribute
from akg.dsl.errors import CallError
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.types import Type


def convert_literals(operator: Operator, arguments: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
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
        name: _array(value, types.get(tensors[name]) or Type(tensors[name]), f"{operator.name}: `{name}`")
        for name, value in given.items()
        if not isinstance(value, TensorSpec)
    }


def _array(value: Any, type: Type, subject: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError:
        raise CallError(f"{subject} has rows of different lengths") from None
    if array.dtype.kind not in "biuf":
        raise CallError(f"{subject} must be a tensor, a list of numbers or a number")
    with np.errstate(all="ignore"):
        converted = array.astype(DTYPES[type])
    if not type.is_float and not np.array_equal(converted, array):
        raise CallError(f"{subject} holds a number that does not fit in {type}")
    return converted
