"""ONNX's element types, and its stored tensors as arrays."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from akg.dsl.graph.builder import SourceError
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.types import Type

_TYPES: dict[int, Type] = {
    TensorProto.BOOL: Type.BOOL,
    TensorProto.INT8: Type.I8,
    TensorProto.INT16: Type.I16,
    TensorProto.INT32: Type.I32,
    TensorProto.INT64: Type.I64,
    TensorProto.UINT8: Type.U8,
    TensorProto.UINT16: Type.U16,
    TensorProto.UINT32: Type.U32,
    TensorProto.UINT64: Type.U64,
    TensorProto.FLOAT16: Type.F16,
    TensorProto.BFLOAT16: Type.BF16,
    TensorProto.FLOAT: Type.F32,
    TensorProto.DOUBLE: Type.F64,
}
CODES = {type: code for code, type in _TYPES.items()}
NIBBLE_TYPES: dict[int, Any] = {TensorProto.INT4: np.int8, TensorProto.UINT4: np.uint8}


class Unsupported(SourceError):
    """Valid ONNX that akg cannot translate."""


def type_of(code: int) -> Type:
    if code not in _TYPES:
        name = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else code
        raise Unsupported(f"the element type {name} is not supported")
    return _TYPES[code]


def array_of(tensor: TensorProto, model: Path | None = None) -> Any:
    """`model` is the file that the tensor came from, beside which its external data lies."""
    dtype = DTYPES[type_of(tensor.data_type)]
    if min(tensor.dims, default=0) < 0:
        raise SourceError(f"the shape {list(tensor.dims)} has a negative dimension")
    try:
        if tensor.data_location != TensorProto.EXTERNAL:
            return onnx.numpy_helper.to_array(tensor)
        return _external_array(tensor, dtype, model)
    except OSError as error:
        raise SourceError(f"cannot read {error.filename}: {error.strerror}") from None
    except (RuntimeError, ValueError) as error:
        raise SourceError(f"its data is not valid: {error}") from None


def nibbles_of(tensor: TensorProto, model: Path | None) -> Any:
    """A tensor of one of `NIBBLE_TYPES`, with a byte for each element."""
    packed, count = TensorProto(), math.prod(tensor.dims)
    packed.CopyFrom(tensor)
    packed.data_type, packed.dims[:] = TensorProto.UINT8, [(count + 1) // 2]
    pairs = array_of(packed, model)
    in_high_halves = np.stack([pairs << 4, pairs], -1).ravel()[:count].view(NIBBLE_TYPES[tensor.data_type])
    return (in_high_halves >> 4).reshape(tuple(tensor.dims))


def _external_array(tensor: TensorProto, dtype: Any, model: Path | None) -> Any:
    if model is None:
        raise SourceError(
            "its data is in another file", "give the model's path, or load the model with its external data"
        )
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset, count = entries.get("location", ""), int(entries.get("offset", 0)), math.prod(tensor.dims)
    file = (model.parent / location).resolve(strict=True)
    # A model may not read just any file. A download cache links the model and its data into one other folder.
    is_linked_alike = ".." not in Path(location).parts and file.parent == model.resolve().parent
    if Path(location).is_absolute() or not (file.is_relative_to(model.parent.resolve()) or is_linked_alike):
        raise SourceError(f"its data is in {location}, which lies outside the model's folder")
    length = count * dtype.itemsize
    if (
        not file.is_file()
        or not 0 <= offset <= file.stat().st_size - length
        or int(entries.get("length", length)) < length
    ):
        raise SourceError(f"{location} does not hold its {length} bytes at the offset {offset}")
    return np.fromfile(file, dtype, count, offset=offset).reshape(tuple(tensor.dims))
