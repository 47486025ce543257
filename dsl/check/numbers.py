"""The types of operations on single elements, and the folding of compile-time constants."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from akg.dsl.check.faults import Fault
from akg.dsl.check.values import (
    Array,
    Element,
    Value,
    Weak,
    as_index,
    describe,
    expression_of,
    from_index,
    held,
    is_number,
    is_tensor,
    type_of,
    weak,
)
from akg.dsl.ir.expression import (
    COMPARISONS,
    FLOAT_TESTS,
    FUNCTIONS,
    ROUNDING,
    Expression,
    apply,
    cast,
    constant,
    select,
)
from akg.dsl.ir.index import greatest, least
from akg.dsl.ir.types import Type

SIGNS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floordiv", "%": "mod", "**": "pow", "@": "matmul"}
SIGNS |= {"&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "shr"}
SIGNS |= {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
PREFIXES = {"-": "neg", "+": "pos", "~": "not", "not": "logical_not"}
# The elementwise built-ins, with how many operands each takes.
ELEMENTWISE = {name: 1 for name in (*FUNCTIONS, *ROUNDING, *FLOAT_TESTS, "abs", "sign") if name not in ("div", "fma")}
ELEMENTWISE |= dict.fromkeys(("max", "min", "atan2", "pow", "fmod"), 2)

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
        raise Fault(f"no integer type holds both {left} and {right}", "cast one of them")
    return Type(f"i{max(signed.bits, 2 * unsigned.bits)}")


def common_type(*values: Value) -> Type:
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


def convert(value: Value, type: Type) -> Expression:
    """`value` as an operand of `type`."""
    if isinstance(value, Weak | Element):
        return cast(value.expression, held(type))
    type_of(value)
    if type.is_integer and not type.lowest <= value <= type.highest:
        raise Fault(f"{value} does not fit in {type}")
    with np.errstate(over="ignore"):
        return constant(float(np.float32(value)) if held(type) is Type.F32 else value, held(type))


def stored(value: Value, type: Type) -> Expression:
    source = type_of(value)
    if (source.is_float and not type.is_float) or (type is Type.BOOL and source is not Type.BOOL):
        raise Fault(
            f"storing {source if is_tensor(value) else describe(value)} into {type} needs a cast",
            f"write `{type}(...)`",
        )
    return convert(value, type)


def casted(value: Value, type: Type) -> Element:
    fits = isinstance(value, int | float) and held(type) is type and type.is_float
    if isinstance(value, int) and type.is_integer:
        return Element(constant(value, type), type)
    return Element(cast(convert(value, type) if fits else cast(expression_of(value), type), held(type)), type)


def truth(value: Value) -> Value:
    return value if type_of(value) is Type.BOOL else operate("ne", value, 0)


def choose(condition: Value, then: Value, otherwise: Value) -> Value:
    """Numbers stay weak only if the condition is weak too."""
    type, test = common_type(then, otherwise), expression_of(truth(condition))
    if not any(map(is_tensor, (condition, then, otherwise))):
        return weak(select(test, convert(then, type), convert(otherwise, type)))
    if not is_tensor(then) and not is_tensor(otherwise):
        type = Type.F32 if type.is_float else type
    return Element(select(test, convert(then, type), convert(otherwise, type)), type)


def operate(name: str, *operands: Value) -> Value:
    """An elementwise operation on numbers and Elements."""
    if name in _MIRRORED:
        return operate(_MIRRORED[name], *reversed(operands))
    if name in ("eq", "ne") and any(o is None or isinstance(o, str | tuple | Type) for o in operands):
        return (operands[0] == operands[1]) == (name == "eq")
    if name == "add" and all(isinstance(o, tuple) for o in operands):
        return operands[0] + operands[1]
    if name == "logical_not":
        return operate("not", truth(operands[0]))
    type, has_tensor = common_type(*operands), any(map(is_tensor, operands))
    if name in ("and", "or", "xor", "not", "shl", "shr") and type.is_float:
        raise Fault("bit operations take integers or bools, not floats")
    if name in (*FUNCTIONS, *FLOAT_TESTS):
        type = type if type.is_float else Type.F32 if has_tensor else Type.F64
    elif name not in (*COMPARISONS, *ROUNDING, "and", "or", "xor", "not", "max", "min"):
        type = widened(type) if has_tensor else promote(type, Type.I64)
    if name == "pos" or (name in ROUNDING and not type.is_float):
        result = convert(operands[0], type)
    elif not has_tensor and not any(isinstance(o, Weak) for o in operands):
        return _fold(name, operands, type)
    elif not has_tensor and name in _ON_INDICES and all(type_of(o) is Type.I64 for o in operands):
        return from_index(_ON_INDICES[name](*map(as_index, operands)))
    elif not has_tensor and name == "pow" and type.is_integer and operands[1] in range(-64, 5):
        return (
            reduce(lambda a, b: operate("mul", a, b), [operands[0]] * operands[1], 1)
            if operands[1] >= 0
            else operate(name, operands[0], float(operands[1]))
        )
    else:
        result = apply(name, *(convert(o, type) for o in operands))
    return Element(result, type if result.type is held(type) else result.type) if has_tensor else weak(result)


def _fold(name: str, operands: tuple[Value, ...], type: Type) -> Value:
    if name in COMPARISONS or (name == "neg" and type.is_integer):
        return _FOLDS[name](*operands)
    if name == "pow" and operands[1] < 0:
        type = Type.F64
    kind = np.float64 if type.is_float else np.int64 if type.is_integer else np.bool_
    with np.errstate(all="ignore"):
        numbers = [kind(constant(o, type).value) for o in operands]
        return np.asarray((_FOLDS.get(name) or getattr(np, name))(*numbers)).item()


def as_array(value: Value) -> Array:
    """Any number or tensor as an Array. A fraction on its own is `f32`."""
    if isinstance(value, Array):
        return value
    type = Type.F32 if is_number(value) and type_of(value).is_float else type_of(value)
    expression = convert(value, type)
    return Array(type, (), lambda _: expression)
