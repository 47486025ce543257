"""The tensors of a graph, and what is known of them at import."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from akg.dsl.ir.types import Type
from akg.onnx_import.sizes import Refused, Shape, Size, Unknown, concrete, is_symbolic, listed, simplified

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
DTYPES = {type: onnx.helper.tensor_dtype_to_np_dtype(code) for type, code in CODES.items()}
FLOATS = (Type.F16, Type.BF16, Type.F32, Type.F64)


def type_of(code: int) -> Type:
    if code not in _TYPES:
        name = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else code
        raise Refused(f"the element type {name} is not supported")
    return _TYPES[code]


@dataclass(eq=False)
class Value:
    type: Type
    shape: Shape
    name: str = ""  # in the source; a value with `data` gets one when a statement first reads it
    data: Any = None  # an array, if the elements are known: of objects, if any is a symbolic size
    label: str = "constant"  # what to name it after
    inputs: frozenset[str] = frozenset()  # the model's inputs whose elements it depends on

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def declared(self) -> str:
        return f"{self.type}{listed(self.shape)}"

    def axis(self, axis: int, extra: int = 0) -> int:
        """Counted from the start, in a tensor with `extra` more axes."""
        if not -(rank := self.rank + extra) <= axis < rank:
            raise Refused(f"there is no axis {axis} in a tensor of rank {rank}")
        return axis % rank

    def resized(self, axis: int, *sizes: Size) -> Shape:
        """The shape, with these sizes in the place of one axis."""
        return (*self.shape[:axis], *sizes, *self.shape[axis + 1 :])


def known(data: Any, type: Type, label: str = "constant") -> Value:
    array = np.asarray(data)
    if array.dtype == object and any(map(is_symbolic, sizes := [simplified(size) for size in array.flat])):
        return Value(type, array.shape, data=np.array(sizes, object).reshape(array.shape), label="sizes")
    return Value(type, array.shape, data=array.astype(DTYPES[type], copy=False), label=label)


def from_tensor(tensor: TensorProto) -> Value:
    type = type_of(tensor.data_type)
    return known(onnx.numpy_helper.to_array(tensor), type, tensor.name or "constant")


def elements(operand: Any) -> list[Any]:
    """Of an attribute, or of an input that must be known at import. Opsets differ in which of the two they use."""
    if not isinstance(operand, Value):
        return [] if operand is None else list(operand) if isinstance(operand, list) else [operand]
    if operand.data is None:
        origin = f"the values of {', '.join(sorted(operand.inputs))}" if operand.inputs else "a computed tensor"
        raise Unknown(f"a shape, axis or setting depends on {origin}", operand.inputs)
    return list(operand.data.ravel().tolist())


def integers(operand: Any) -> list[int]:
    return [concrete(size) for size in elements(operand)]
