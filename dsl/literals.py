"""Python's lists and numbers, as tensors and as attributes."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.dsl.errors import CallError
from akg.dsl.ir.dtypes import TYPES
from akg.dsl.ir.types import Type
from akg.dsl.reference.numbers import convert


def literal_array(name: str, value: Any) -> NDArray[Any]:
    """A list or number, in whichever type NumPy finds for it."""
    try:
        array = np.array(value)
    except ValueError:
        raise CallError(f"the rows of {name} differ in length") from None
    if array.dtype.kind == "f" and array.size > 1 and np.abs(array).max() >= 2.0**63:
        exact = np.array(value, object)  # NumPy makes floats of integers when only some of them fit an `i64`
        if all(isinstance(number, int) and number >= 0 for number in exact.flat):
            array = exact.astype(np.uint64)
    if array.dtype not in TYPES:
        raise CallError(f"{name} must hold only numbers, and integers of at most 64 bits")
    return array


def convert_literal(name: str, array: NDArray[Any], type: Type) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        converted = np.asarray(convert(array, type))
    if not type.is_float and (misfits := converted != array).any():
        raise CallError(f"{name} holds {array[misfits][0]}, which does not fit in {type}")
    return converted


def plain_attribute(name: str, value: Any) -> Any:
    """As a plain Python value."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if hasattr(value, "tolist"):
        return plain_attribute(name, value.tolist())
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, list | tuple | range):
        return tuple(plain_attribute(name, item) for item in value)
    raise CallError(f"{name} must be a number, a string or a list of integers, not {type(value).__name__}")
