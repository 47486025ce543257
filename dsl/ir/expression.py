"""The value of one element. Both Programs and Kernels are made of these expressions.

Nothing is implicit: the operands of an operation have one type, and every conversion is a Cast. `f16` and `bf16` are
storage types, which appear only as a Load, a Cast, a bitcast or a constant, never as an operand of arithmetic.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Literal

from akg.dsl.ir.index import Data, Index, Symbol, index, volume
from akg.dsl.ir.node import Node, cached_property
from akg.dsl.ir.types import Scalar, Type

# The operations, by the operands that they take. Each means what docs/language.md says of it.
COMPARISONS = ("lt", "le", "eq", "ne")  # two of any one type; a bool result
FLOAT_TESTS = ("isnan", "isinf", "isfinite")  # one float; a bool result
ARITHMETIC = ("neg", "abs", "sign", "add", "sub", "mul", "floordiv", "mod", "fmod", "pow")  # integers or floats
ORDERING = ("max", "min")  # two of any one type
LOGIC = ("not", "and", "or", "xor")  # bools, or the bits of integers; both operands are evaluated
SHIFTS = ("shl", "shr")  # two integers
ROUNDING = ("floor", "ceil", "trunc", "round")  # one float
FUNCTIONS = (
    *("div", "fma", "sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log2", "log1p", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)  # floats; `fma(a, b, c)` is `a * b + c`, rounded once or twice, but the same way everywhere on one target
# Between a float and the signed integer of its width, with the type that each gives. Only these take a half float.
BITCASTS = {f"bitcast_{type}": type for type in Type if type.bits >= 16 and (type.is_float or type.is_signed)}

Kind = Literal["sum", "prod", "max", "min", "argmax", "argmin"]  # `any` and `all` are `max` and `min` of bools
COMBINE: dict[Kind, str] = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
REDUCTION_KINDS = {operation: kind for kind, operation in COMBINE.items()}


@dataclass(frozen=True, eq=False)
class Tensor(Node):
    """Dense, row-major storage. The name is any text, and is unique within a Program or Module."""

    name: str
    type: Type
    shape: tuple[Index, ...]

    @cached_property
    def bytes(self) -> Index:
        return volume(self.shape) * self.type.bytes


@dataclass(frozen=True, eq=False)
class Axis(Node):
    """A variable that runs over `range(extent)`, which is empty if the extent is not positive."""

    symbol: Symbol
    extent: Index

    @cached_property
    def index(self) -> Index:
        return index(self.symbol)


class _Expression(Node):
    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        """The free symbols."""
        used = frozenset[Symbol]().union(*(part.symbols for part in self.parts))
        return used - {axis.symbol for axis in self.axes} if isinstance(self, Reduction) else used

    @property
    def parts(self) -> tuple[Expression | Index, ...]:
        return ()

    def __repr__(self) -> str:
        from akg.dsl.ir.printer import format_expression

        return format_expression(self)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False, repr=False)
class Constant(_Expression):
    """Build one with `constant`."""

    value: Scalar
    type: Type


@dataclass(frozen=True, eq=False, repr=False)
class IndexValue(_Expression):
    """An index or size as an `i64` value. Build one with `value_of`."""

    index: Index

    @property
    def type(self) -> Type:
        return Type.I64

    @property
    def parts(self) -> tuple[Index]:
        return (self.index,)


@dataclass(frozen=True, eq=False, repr=False)
class Load(_Expression):
    """One element. Wherever it is evaluated, its subscripts are in range: by proof, or by being Checked."""

    tensor: Tensor
    subscripts: tuple[Index, ...]

    @property
    def type(self) -> Type:
        return self.tensor.type

    @property
    def parts(self) -> tuple[Index, ...]:
        return self.subscripts


@dataclass(frozen=True, eq=False, repr=False)
class Apply(_Expression):
    """An operation from the tables above. Build one with `apply`."""

    operation: str
    operands: tuple[Expression, ...]
    type: Type

    @property
    def parts(self) -> tuple[Expression, ...]:
        return self.operands


@dataclass(frozen=True, eq=False, repr=False)
class Cast(_Expression):
    """A conversion between any two types, rounded once. Build one with `cast`."""

    value: Expression
    type: Type

    @property
    def parts(self) -> tuple[Expression]:
        return (self.value,)


@dataclass(frozen=True, eq=False, repr=False)
class Select(_Expression):
    """Only the chosen arm is evaluated; the other may hold loads that are out of range. Build one with `select`."""

    condition: Expression
    then: Expression
    otherwise: Expression

    @cached_property
    def type(self) -> Type:
        return self.then.type

    @property
    def parts(self) -> tuple[Expression, ...]:
        return self.condition, self.then, self.otherwise


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(_Expression):
    """Folds `value` over the points of `axes` at which `where` holds; at the others it is not evaluated.

    An extent may depend on earlier axes, on outer indices and on data. `argmax` and `argmin` have one axis, and give
    the position along it, or -1 if there is no point.
    """

    kind: Kind
    axes: tuple[Axis, ...]
    value: Expression
    where: Expression

    @property
    def type(self) -> Type:
        return self.value.type if self.kind in COMBINE else Type.I64

    @property
    def parts(self) -> tuple[Expression | Index, ...]:
        return *(axis.extent for axis in self.axes), self.where, self.value


Expression = Constant | IndexValue | Load | Apply | Cast | Select | Reduction


def constant(value: Scalar, type: Type) -> Constant:
    """`value` in `type`: an integer wraps and an `f32` is rounded. A half-width constant must be exact already."""
    if type is Type.BOOL:
        return Constant(bool(value), type)
    if type.is_integer:
        lowest = int(type.lowest)
        return Constant((int(value) - lowest) % (1 << type.bits) + lowest, type)
    return Constant(float(value) if type is Type.F64 else struct.unpack("f", struct.pack("f", value))[0], type)


TRUE, FALSE = constant(True, Type.BOOL), constant(False, Type.BOOL)


def identity(kind: Kind, type: Type) -> Constant:
    """The element that a reduction of this kind ignores."""
    values = {"sum": 0, "prod": 1, "max": type.lowest, "min": type.highest}
    return constant(values[kind.removeprefix("arg")], type)


def value_of(position: Index) -> Expression:
    if isinstance(data := position.atom, Data):
        return data.value
    return IndexValue(position) if position.terms else constant(position.constant, Type.I64)


def is_index(value: Expression) -> bool:
    """Whether `value_of` could have given this, for an index that is more than one value from data."""
    return isinstance(value, IndexValue | Constant) and value.type is Type.I64


def index_of(value: Expression) -> Index:
    """An integer expression as an index."""
    match cast(value, Type.I64):
        case Constant(number):
            return index(int(number))
        case IndexValue(position):
            return position
        case wide:
            return index(Data(wide))


def apply(operation: str, *operands: Expression) -> Expression:
    """Builds an operation. Conditions on indices that are already decided come back as constants."""
    if operation in COMPARISONS and all(map(is_index, operands)):
        gap = (index_of(operands[1]) - index_of(operands[0])).known
        if gap is not None:
            return constant({"lt": gap > 0, "le": gap >= 0, "eq": gap == 0, "ne": gap != 0}[operation], Type.BOOL)
    if operation == "not" and operands[0] in (TRUE, FALSE):
        return FALSE if operands[0] is TRUE else TRUE
    if operation in BITCASTS:
        return Apply(operation, operands, BITCASTS[operation])
    return Apply(operation, operands, Type.BOOL if operation in COMPARISONS + FLOAT_TESTS else operands[0].type)


def compare(operation: str, left: Index | int, right: Index | int) -> Expression:
    return apply(operation, value_of(index(left)), value_of(index(right)))


def cast(value: Expression, type: Type) -> Expression:
    if value.type is type:
        return value
    if isinstance(value, Constant) and not type.is_half and (type.is_float or not value.type.is_float):
        return constant(value.value, type)
    if isinstance(value, Cast) and value.value.type is type and type.is_half and value.type in (Type.F32, Type.F64):
        return value.value
    return Cast(value, type)


def bitcast(value: Expression, type: Type) -> Expression:
    """The same bits as another type of the same width, which is not `bool`."""
    if value.type is type or (value.type.is_integer and type.is_integer):
        return cast(value, type)
    signed = Type(f"i{type.bits}")
    bits = apply(f"bitcast_{signed}", value) if value.type.is_float else cast(value, signed)
    return apply(f"bitcast_{type}", bits) if type.is_float else cast(bits, type)


def select(condition: Expression, then: Expression, otherwise: Expression) -> Expression:
    if isinstance(condition, Constant):
        return then if condition.value else otherwise
    return condition if (then, otherwise) == (TRUE, FALSE) else Select(condition, then, otherwise)


def both(first: Expression, second: Expression) -> Expression:
    """`first and second`, where the second is only evaluated if it is needed."""
    return FALSE if second is FALSE else select(first, second, FALSE)


def either(first: Expression, second: Expression) -> Expression:
    """`first or second`, where the second is only evaluated if it is needed."""
    return TRUE if second is TRUE else select(first, TRUE, second)


def conjuncts(condition: Expression) -> list[Expression]:
    """The conditions that must all hold. Each may rely on the earlier ones to keep its reads in range."""
    match condition:
        case Select(first, second, otherwise) if otherwise is FALSE:
            return conjuncts(first) + conjuncts(second)
        case Apply("and", [first, second]):
            return conjuncts(first) + conjuncts(second)
    return [] if condition is TRUE else [condition]
