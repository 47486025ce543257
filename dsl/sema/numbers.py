"""Type rules for operations on single elements, and constant folding."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np

from akg.dsl.ir.expression import (
    COMPARISONS,
    FLOAT_TESTS,
    FUNCTIONS,
    LOGIC,
    ORDERING,
    ROUNDING,
    SHIFTS,
    Constant,
    Expression,
    Select,
    apply,
    bitcast,
    cast,
    compare,
    constant,
    index_of,
    select,
)
from akg.dsl.ir.index import ONE, Index, greatest, index, least, volume
from akg.dsl.ir.ranges import is_pure
from akg.dsl.ir.types import Scalar, Type
from akg.dsl.sema.diagnostics import SourceError
from akg.dsl.sema.narrowing import MODULAR, narrowed, natural_exponent, without_overflow, without_wrapping
from akg.dsl.sema.values import (
    MAX_RANK,
    Array,
    Element,
    Number,
    Shape,
    SourceValue,
    Weak,
    as_index,
    as_literal,
    compute_type,
    describe,
    element_of,
    expression_of,
    from_index,
    is_tensor,
    shape_of,
    tensors_in,
    type_of,
    weak,
)
from akg.dsl.sema.wrapping import exact_value, for_floats, with_magnitude

INFIX_OPERATORS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "div",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "@": "matmul",
}
INFIX_OPERATORS |= {"&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "shr"}
INFIX_OPERATORS |= {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
PREFIX_OPERATORS = {"-": "neg", "+": "pos", "~": "not", "not": "logical_not"}
# The elementwise built-ins, with how many operands each takes.
ELEMENTWISE = {name: 1 for name in (*FUNCTIONS, *ROUNDING, *FLOAT_TESTS, "abs", "sign") if name not in ("div", "fma")}
ELEMENTWISE |= dict.fromkeys(("max", "min", "atan2", "pow", "fmod"), 2)

MAX_LIST = 4096
MAX_TERMS = 64  # integer arithmetic with more terms becomes an ordinary expression instead of an Index

_BITS_ON_FLOATS = {"xor": "for a power, write `**`", "and": "to join comparisons, write `and`"}
_BITS_ON_FLOATS["or"] = "to join comparisons, write `or`"
# Most of what elaboration computes is sizes, on which Python's own arithmetic is exact and far quicker than NumPy's.
_ON_SMALL_INTEGERS: dict[str, Callable[..., Scalar]] = {
    name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "lt", "le", "eq", "ne")
} | {"min": min, "max": max}
_MIRRORED = {"gt": "lt", "ge": "le"}
_ON_INDICES: dict[str, Callable[..., Any]] = {name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")}
_ON_INDICES |= {"floordiv": operator.floordiv, "mod": operator.mod, "max": greatest, "min": least}
_ON_INDICES |= {"abs": lambda a: greatest(a, -a)}
_FOLDS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", *COMPARISONS)},
    **{name: getattr(np, "arc" + name[1:]) for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")},
    **{"div": np.divide, "floordiv": np.floor_divide, "max": np.maximum, "min": np.minimum, "erf": math.erf},
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.invert, "erfc": math.erfc},
    **{"shl": np.left_shift, "shr": np.right_shift, "rsqrt": lambda a: 1 / np.sqrt(a), "pow": np.power},
}


def promote(left: Type, right: Type) -> Type:
    if left is right or Type.BOOL in (left, right):
        return right if left is Type.BOOL else left
    if left.is_float != right.is_float:
        return left if left.is_float else right
    if left.is_half and right.is_half:
        return Type.F32
    if left.is_signed == right.is_signed:
        return left if left.bits > right.bits else right
    signed, unsigned = (left, right) if left.is_signed else (right, left)
    if unsigned is Type.U64:
        raise SourceError(f"no integer type holds both {left} and {right}", "cast one of them")
    return Type(f"i{max(signed.bits, 2 * unsigned.bits)}")


def common_type(*values: SourceValue) -> Type:
    """Tensors are promoted together. A number matters only if it is of a higher kind: bool, integer, float."""
    tensors = [value.type for value in values if is_tensor(value)]
    numbers = reduce(promote, [type_of(value) for value in values if not is_tensor(value)], Type.BOOL)
    if not tensors:
        return numbers
    type = reduce(promote, tensors)
    if numbers.is_float and not type.is_float:
        return Type.F32
    return Type.I32 if type is Type.BOOL and numbers.is_integer else type


def widened(type: Type) -> Type:
    """The type that arithmetic on `type` gives."""
    return Type.I32 if not type.is_float and type.bits < 32 else type


def convert(value: SourceValue, type: Type, may_wrap: bool = False) -> Expression:
    """Converts implicitly to `type`. A number must fit in it, though with `may_wrap` one made of indices need not."""
    if isinstance(value, Element):
        grows = value.type.is_integer and (type.is_float or type.bits > value.type.bits)
        return cast(without_wrapping(value.expression) if grows else value.expression, compute_type(type))
    if isinstance(value, Weak):
        match number := value.expression:
            case Constant(known):
                return convert(known, type)
            case Select(condition, then, otherwise) if number.type is not compute_type(type):
                return select(condition, *(convert(weak(arm), type, may_wrap) for arm in (then, otherwise)))
        if type.is_float:
            return cast(without_overflow(number), compute_type(type))
        return narrowed(number, type, may_wrap) if number.type is Type.I64 is not type else cast(number, type)
    literal = as_literal(value)
    check_fit(literal, type)
    with np.errstate(over="ignore"):
        is_single = compute_type(type) is Type.F32
        return constant(float(np.float32(for_floats(literal))) if is_single else literal, compute_type(type))


def operand_of(name: str, value: SourceValue, type: Type) -> Expression:
    """`value` as an operand of an operation in `type`. A number need not fit where that cannot change the result."""
    if not is_tensor(value) and type.is_integer and type_of(value) is Type.I64 is not type:
        if name == "and" and not type.is_signed:
            return cast(expression_of(value), type)
        if name in ORDERING and isinstance(value, int):
            value = max(exact_value(value), type.lowest) if name == "max" else min(exact_value(value), type.highest)
        elif name == "max" or (name == "min" and type is not Type.U64):
            value = operate(name, value, type.lowest if name == "max" else type.highest)
    # Sums, products and bit operations on a hash of an index wrap around, as they do on any 32-bit or 64-bit integers.
    return convert(value, type, may_wrap=name in MODULAR and type.bits >= 32)


def stored(value: SourceValue, type: Type) -> Expression:
    """The value as it is stored into a tensor of `type`. Losing a fraction, or becoming a bool, needs a cast."""
    source = type_of(value)
    if (source.is_float and not type.is_float) or (type is Type.BOOL and source is not Type.BOOL):
        what = source if is_tensor(value) else "a fraction" if source.is_float else "a number"
        raise SourceError(f"storing {what} into {type} needs a cast", f"write `{type}(...)`")
    return convert(value, type)


def casted(value: SourceValue, type: Type) -> Element:
    """An explicit cast: floats are rounded, and integers wrap."""
    if isinstance(value, int) and type.is_integer:
        return Element(constant(value, type), type)
    value = for_floats(value) if type.is_float and isinstance(value, int) else value
    if isinstance(value, int | float) and type is Type.F32:
        return Element(convert(value, type), type)
    return Element(cast(cast(expression_of(value), type), compute_type(type)), type)


def reinterpreted(value: SourceValue, type: Type) -> Element:
    """`bitcast(value, type)`. A number is taken to be the integer or float of that width."""
    source = type_of(value)
    if not is_tensor(value) and source is not Type.BOOL and type.bits >= (32 if source.is_float else 8):
        value = casted(value, source := Type(f"{'f' if source.is_float else 'i'}{type.bits}"))
    if source.bits != type.bits or Type.BOOL in (source, type):
        raise SourceError(f"`bitcast` takes two number types of one width, not {source} and {type}", "cast it first")
    return Element(cast(bitcast(cast(expression_of(value), source), type), compute_type(type)), type)


def truth(value: SourceValue) -> SourceValue:
    return value if type_of(value) is Type.BOOL else operate("ne", value, 0)


def choose(condition: SourceValue, then: SourceValue, otherwise: SourceValue) -> Number | Element:
    """`then if condition else otherwise`. With two weakly typed arms, the result is weakly typed too."""
    type = common_type(then, otherwise)
    chosen = select(expression_of(truth(condition)), convert(then, type), convert(otherwise, type))
    return Element(chosen, type) if is_tensor(then) or is_tensor(otherwise) else weak(chosen)


def operate(name: str, *operands: SourceValue) -> SourceValue:
    """An elementwise operation on numbers and Elements."""
    if name in _MIRRORED:
        return operate(_MIRRORED[name], *reversed(operands))
    if name in _ON_SMALL_INTEGERS and all(map(_is_small_integer, operands)):
        return _ON_SMALL_INTEGERS[name](*operands)
    if any(operand is None or isinstance(operand, str | tuple) for operand in operands):
        return _on_attributes(name, *operands)
    if name == "logical_not":
        return operate("not", truth(operands[0]))
    type, has_tensor = _operand_type(name, operands), any(map(is_tensor, operands))
    if name == "pos" or (name in ROUNDING and not type.is_float):
        result = convert(operands[0], type)
    elif all(isinstance(operand, int | float) for operand in operands):
        return _fold(name, tuple(map(as_literal, operands)), type)
    elif not has_tensor and type is Type.I64 and (number := _on_indices(name, operands)) is not None:
        return number
    elif name in COMPARISONS and type.is_integer and has_tensor and not all(map(is_tensor, operands)):
        result = _compare_exactly(name, operands, type)
    elif name == "pow" and not has_tensor and type is Type.I64 and operands[0] not in (1, -1):
        result = apply(name, convert(operands[0], type), natural_exponent(convert(operands[1], type)))
    else:
        result = apply(name, *(operand_of(name, operand, type) for operand in operands))
    return Element(result, type if result.type is compute_type(type) else result.type) if has_tensor else weak(result)


def _is_small_integer(value: SourceValue) -> bool:
    """A bool is none, and neither is a constant that has wrapped around."""
    return type(value) is int and abs(value) < 1 << 31


def _operate_all(name: str, start: SourceValue, operands: Iterable[SourceValue]) -> SourceValue:
    return reduce(partial(operate, name), operands, start)


def _compare_exactly(name: str, operands: tuple[SourceValue, ...], type: Type) -> Expression:
    """Compares an integer tensor with a number, which may lie outside the tensor's type."""
    [number] = [operand for operand in operands if not is_tensor(operand)]

    def in_type(type: Type) -> Expression:
        return apply(name, *(cast(expression_of(o), type) if o is number else convert(o, type) for o in operands))

    def outside(value: float) -> Expression:
        """The result for a number outside the type's range, which is the same for every element, so 0 stands in."""
        return constant(_FOLDS[name](*(value if operand is number else 0 for operand in operands)), Type.BOOL)

    if not isinstance(number, Weak):
        exact = exact_value(number) if isinstance(number, int) and type is not Type.I64 else as_literal(number)
        return in_type(type) if type.lowest <= exact <= type.highest else outside(exact)
    if type is Type.U64 and is_pure(position := index_of(number.expression)):
        return select(compare("lt", position, 0), outside(-1), in_type(type))
    return in_type(type if type.bits == 64 else Type.I64)


def _fold(name: str, operands: tuple[Scalar, ...], type: Type) -> Scalar:
    if name in COMPARISONS:
        return bool(_FOLDS[name](*(map(float, operands) if type.is_float else operands)))
    if name == "neg" and type.is_integer:
        return with_magnitude(-int(operands[0]), name, operands)
    if name == "pow" and operands[1] < 0:
        type = Type.F64
    kind = np.float64 if type.is_float else np.int64 if type.is_integer else np.bool_
    with np.errstate(all="ignore"):
        numbers = [kind(constant(o, type).value) for o in operands]
        result = np.asarray((_FOLDS.get(name) or getattr(np, name))(*numbers)).item()
    return with_magnitude(result, name, operands) if type.is_integer else result


def as_array(value: SourceValue) -> Array:
    """A number or a tensor as an Array of a definite type. A weak float becomes `f32`, unless it reads `f64` data."""
    if isinstance(value, Array) and not value.is_weak:
        return value
    type = type_of(value)
    if type.is_float and not isinstance(value, Element) and all(t.type is not Type.F64 for t in tensors_in(value)):
        type = Type.F32
    defining_op = value.defining_op if is_tensor(value) else None
    return Array(type, shape_of(value), lambda at: convert(element_of(value, at), type), defining_op)


def table_of(items: tuple[SourceValue, ...], type: Type) -> Array:
    """Nested lists of numbers as an Array whose elements are chosen by their subscripts."""
    rows = [table_of(item, type) if isinstance(item, tuple) else item for item in items]
    if not rows or any(shape_of(row) != shape_of(rows[0]) for row in rows):
        raise SourceError("a list that gives a tensor its values must not be empty, and its rows must have one length")

    def pick(at: Shape, low: int = 0, high: int = len(rows)) -> Expression:
        if (middle := (low + high) // 2) > low:
            return select(compare("lt", at[-rank], middle), pick(at, low, middle), pick(at, middle, high))
        return stored(element_of(rows[low], at), type)

    shape = (index(len(rows)), *shape_of(rows[0]))
    rank = len(shape)
    return Array(type, shape, pick)


def check_fit(value: SourceValue, type: Type) -> None:
    if (
        type_of(value).is_integer
        and isinstance(value, int)
        and type.is_integer
        and not type.lowest <= value <= type.highest
    ):
        raise SourceError(f"{value} does not fit in {type}", "cast the tensor to a wider type")


def _operand_type(name: str, operands: tuple[SourceValue, ...]) -> Type:
    """The type that an operation is done in."""
    type, has_tensor = common_type(*operands), any(map(is_tensor, operands))
    if name in (*LOGIC, *SHIFTS) and type.is_float:
        raise SourceError("bit operations take integers or bools, not floats", _BITS_ON_FLOATS.get(name, ""))
    if name in (*FUNCTIONS, *FLOAT_TESTS):
        return type if type.is_float else Type.F32 if has_tensor else Type.F64
    if name in (*COMPARISONS, *ROUNDING, *LOGIC, *ORDERING):
        return type
    return widened(type) if has_tensor else promote(type, Type.I64)


def _on_attributes(name: str, *operands: SourceValue) -> SourceValue:
    """Operations on lists, strings, types and None."""
    match name, operands:
        case "ne", _:
            return operate("not", operate("eq", *operands))
        case "eq", [tuple(left), tuple(right)] if len(left) == len(right):
            return _operate_all("and", True, map(partial(operate, "eq"), left, right))
        case "eq", [left, right] if not any(map(is_tensor, operands)) or None in operands:
            return bool(left == right)
        case "add", [tuple(left), tuple(right)] if len(left) + len(right) <= MAX_LIST:
            return left + right
        case "mul", [tuple(items), int(count)] | [int(count), tuple(items)] if len(items) * count <= MAX_LIST:
            return items * count
        case "add" | "mul", [tuple(), tuple() | int()] if name == "mul" or isinstance(operands[1], tuple):
            raise SourceError(f"a computed list may have at most {MAX_LIST} items")
    raise SourceError(f"`{name}` cannot take {' and '.join(map(describe, operands))}")


def _on_indices(name: str, operands: tuple[SourceValue, ...]) -> SourceValue:
    """Integer arithmetic as an Index, which isl can analyse, or None if the result cannot be one."""
    if name == "pow" and isinstance(power := operands[1], int) and power <= 4:
        if power < 0:
            return operate("pow", operands[0], float(power))
        return _operate_all("mul", 1, [operands[0]] * power)
    if name in SHIFTS and isinstance(distance := operands[1], int) and 0 <= distance < 32:
        return operate("mul" if name == "shl" else "floordiv", operands[0], 1 << distance)
    if name not in _ON_INDICES or any(type_of(operand) is not Type.I64 for operand in operands):
        return None
    result: Index = _ON_INDICES[name](*map(as_index, operands))
    is_small = all(len(product) <= MAX_RANK and not abs(n) >> 63 for product, n in result.terms)
    return from_index(result) if is_small and len(result.terms) <= MAX_TERMS else None


def quotient(whole: Index, divisor: Index) -> Index:
    """`whole // divisor`, with the sizes that two products share cancelled."""
    if len(whole.terms) == len(divisor.terms) == 1 and not whole.constant and not divisor.constant:
        (above, n), (below, d) = whole.terms[0], divisor.terms[0]
        rest = list(above)
        if all(above.count(atom) >= below.count(atom) for atom in below):
            for atom in below:
                rest.remove(atom)
            return volume(map(index, rest)) * n // d
    return ONE if whole is divisor and whole.terms else whole // divisor
