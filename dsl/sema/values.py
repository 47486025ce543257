"""The values that source expressions evaluate to during elaboration, and conversions among them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias, TypeGuard

from akg.dsl.ir.expression import Constant, Expression, Load, Tensor, constant, index_of, value_of
from akg.dsl.ir.index import ONE, ZERO, Index
from akg.dsl.ir.traversal import loads
from akg.dsl.ir.types import Scalar, Type
from akg.dsl.sema.diagnostics import ArgumentMismatch, SourceError, listed

Shape = tuple[Index, ...]
MAX_RANK = 32


@dataclass(frozen=True)
class DefiningOp:
    """The call that produced a value, for rewrites to match. Writing the value or an operand again invalidates it."""

    callee: object  # the name of an operation or a built-in, a Type for a cast, or a DeclaredOperator
    operands: tuple[SourceValue, ...]
    time: int  # the builder's step at which the value was produced
    rules: tuple[object, ...]  # the rewrites that were in force, which alone may match it


@dataclass(frozen=True)
class Weak:
    """A weakly typed run-time `i64`, `f64` or `bool`: like a literal, it takes the type of the tensor beside it.

    It is computed from sizes, indices and literals, though a condition on data may select among those.
    """

    expression: Expression


@dataclass(frozen=True)
class Element:
    """One element of `type`, computed in `compute_type(type)`."""

    expression: Expression
    type: Type
    defining_op: DefiningOp | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Array:
    """A whole tensor, as a function from subscripts to the expression for that element."""

    type: Type
    shape: Shape
    at: Callable[[Shape], Expression]
    defining_op: DefiningOp | None = field(default=None, compare=False)
    is_weak: bool = False  # whether its elements are Weak


@dataclass(frozen=True)
class TensorVariable:
    """A named tensor. A writable one has a view whose elements are plain Loads."""

    view: Array
    writable: bool
    is_inferred: bool = False  # whether its type and shape came from its first assignment


Number: TypeAlias = Scalar | Weak
TensorValue: TypeAlias = Element | Array
# What an expression of the source evaluates to. A list is a tuple. Types, strings and None exist only at compile time.
SourceValue: TypeAlias = "Number | TensorValue | Type | str | tuple[SourceValue, ...] | None"


def compute_type(type: Type) -> Type:
    """The type in which arithmetic is done: half floats are only storage types."""
    return Type.F32 if type.is_half else type


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise ArgumentMismatch(f"a rank of {rank} is over the limit of {MAX_RANK}")


def view_of(tensor: Tensor, type: Type, shape: Shape | None = None) -> Array:
    return Array(type, tensor.shape if shape is None else shape, lambda subscripts: Load(tensor, subscripts))


def from_array(array: Array) -> Number | TensorValue:
    """The array as a value. One of rank 0 becomes a single element."""
    if array.shape:
        return array
    return weak(array.at(())) if array.is_weak else Element(array.at(()), array.type, array.defining_op)


def weak(expression: Expression) -> Number:
    """The expression as a weakly typed number, which is a Python number if it is constant."""
    return expression.value if isinstance(expression, Constant) else Weak(expression)


def from_index(position: Index) -> Number:
    return weak(value_of(position))


def is_tensor(value: object) -> TypeGuard[TensorValue]:
    return isinstance(value, Array | Element)


def is_number(value: object) -> TypeGuard[Number]:
    return isinstance(value, int | float | Weak)


def shape_of(value: SourceValue) -> Shape:
    return value.shape if isinstance(value, Array) else ()


def describe(value: SourceValue) -> str:
    if is_tensor(value):
        return f"a tensor of {value.type}"
    if isinstance(value, tuple):
        return listed(value) if len(value) < 9 and all(isinstance(item, int | float) for item in value) else "a list"
    return f"`{value.expression if isinstance(value, Weak) else value if isinstance(value, Type) else repr(value)}`"


def type_of(value: SourceValue) -> Type:
    match value:
        case Array() | Element():
            return value.type
        case Weak(expression):
            return expression.type
        case bool():
            return Type.BOOL
        case int():
            return Type.I64
        case float():
            return Type.F64
    raise SourceError(f"expected a number or a tensor, not {describe(value)}")


def as_literal(value: SourceValue) -> Scalar:
    """The Python number behind a value that is neither a Weak nor an Element."""
    if isinstance(value, int | float):
        return value
    type_of(value)  # raises for lists, strings, types and None
    raise SourceError(f"expected a number or a single element, not {describe(value)}")


def expression_of(value: SourceValue) -> Expression:
    return value.expression if isinstance(value, Weak | Element) else constant(as_literal(value), type_of(value))


def element_of(value: SourceValue, subscripts: Shape) -> SourceValue:
    """The element that broadcasting pairs with these subscripts."""
    if not isinstance(value, Array):
        return value
    padded = (ZERO,) * len(value.shape) + subscripts
    own = padded[len(padded) - len(value.shape) :]
    element = value.at(tuple(ZERO if size is ONE else at for size, at in zip(value.shape, own, strict=True)))
    return Weak(element) if value.is_weak else Element(element, value.type)


def as_index(value: SourceValue, what: str = "a subscript") -> Index:
    """An integer, which may come from data."""
    if isinstance(value, Array) or not (is_number(value) or is_tensor(value)) or not type_of(value).is_integer:
        raise SourceError(f"{what} must be one integer, not {describe(value)}")
    return index_of(expression_of(value))


def as_size(value: SourceValue, what: str = "a size") -> Index:
    if reads_data(value):
        fix = "use the length of a slice, as in `size(x[a:b])`, or the greatest size that can occur"
        raise SourceError(f"{what} cannot depend on data", fix * (what == "a size"))
    return as_index(value, what)


def as_constant(value: SourceValue, what: str) -> int:
    if (known := as_size(value, what).known) is None:
        raise SourceError(f"{what} must be known at compile time")
    return known


def as_axis(value: SourceValue, rank: int) -> int:
    axis = as_constant(value, "an axis")
    if not -rank <= axis < rank:
        raise ArgumentMismatch(f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def as_tuple(value: SourceValue) -> tuple[SourceValue, ...]:
    return value if isinstance(value, tuple) else (value,)


def tensors_in(value: SourceValue) -> list[Tensor]:
    """The storage that a value reads."""
    if isinstance(value, tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    element = element_of(value, ())
    return [load.tensor for load in loads(element.expression)] if isinstance(element, Weak | Element) else []


def reads_data(value: SourceValue) -> bool:
    return isinstance(value, Array) or bool(tensors_in(value))
