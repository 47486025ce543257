"""Reduces every operation and cast to the few that the vendor's compiler translates faithfully.

It takes unsigned operations for signed ones, and divides `i32` through `f32`. So narrow integers are held as `i32`, no
unsigned operation is emitted, and division is done in `i64`.
"""

from __future__ import annotations

from collections.abc import Callable

from akg.backends.npu.codegen.formulas import Formula, Recurrence, where
from akg.backends.npu.codegen.functions import FUNCTIONS, LONG_DIVISION
from akg.dsl.ir.expression import BITCASTS, Apply, Cast, Constant, Expression, IndexValue, apply, cast, constant
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.types import Type

NARROW = (Type.I8, Type.U8, Type.I16)
_WHOLE = 1 << 24  # f32 holds every integer up to this
CONVERSIONS = ("extf", "truncf", "sitofp", "fptosi", "extsi", "extui", "trunci", "bitcast")

_VENDOR_FUNCTIONS = ("floor", "ceil", "sqrt", "exp", "log", "log2", "erf", "sin", "cos", "tan")
_ON_FLOATS = {
    **{name: f"arith.{name}f" for name in ("add", "sub", "mul", "div", "neg")},
    **{name: f"math.{name}" for name in (*_VENDOR_FUNCTIONS, "asin", "acos", "atan", "atan2")},
    **{"max": "arith.maximumf", "min": "arith.minimumf", "abs": "math.absf"},
    **{"lt": "arith.cmpf olt,", "le": "arith.cmpf ole,", "eq": "arith.cmpf oeq,", "ne": "arith.cmpf une,"},
}
_ON_BITS = {name: f"arith.{name}i" for name in ("and", "or", "xor")}
_ON_INTEGERS = {
    **_ON_BITS,
    **{name: f"arith.{name}i" for name in ("add", "sub", "mul")},
    **{name: f"arith.{name}" for name in ("divsi", "remsi", "shli", "shrsi")},
    **{"max": "arith.maxsi", "min": "arith.minsi"},
    **{"lt": "arith.cmpi slt,", "le": "arith.cmpi sle,", "eq": "arith.cmpi eq,", "ne": "arith.cmpi ne,"},
}
INSTRUCTIONS = {Type.F32: _ON_FLOATS, Type.I32: _ON_INTEGERS, Type.I64: _ON_INTEGERS, Type.BOOL: _ON_BITS}


def held_as(type: Type) -> str:
    """The element type of a tile."""
    return "i1" if type is Type.BOOL else "i32" if type in NARROW else str(type)


def stored_as(type: Type) -> str:
    """The element type in global memory."""
    return "i8" if type in (Type.BOOL, Type.U8) else str(type)


def _quotient(a: Formula, b: Formula) -> Formula:
    """Rounded towards zero. The two divisors that could trap never reach the division."""
    special = b.equals(0) | b.equals(-1)
    return where(special, a * b, a.to(Type.I64).call("divsi", where(special, 1, b).to(Type.I64)).to(a.type))


def _rest(a: Formula, b: Formula) -> Formula:
    return where(b.equals(0), 0, a - _quotient(a, b) * b)


def _rounded_up(a: Formula, b: Formula) -> Formula:
    return _rest(a, b).differs(0) & ((a < 0) ^ (b < 0))


def _square_once(result: Formula, square: Formula, exponent: Formula) -> list[Formula]:
    return [result + result * (square - 1) * (exponent & 1), square * square, exponent.call("shrsi", 1)]


def _power(base: Formula, exponent: Formula) -> Formula:
    return where((exponent < 0) & abs(base).differs(1), 0, base.like(1).call("squaring", base, exponent))


RECURRENCES = {"long_division": LONG_DIVISION, "squaring": Recurrence(Type.I64.bits - 1, _square_once)}


def _shift(instruction: str, value: Formula, count: Formula, beyond: Formula | float) -> Formula:
    fits = (count >= 0) & (count < value.type.bits)
    return where(fits, value.call(instruction, where(fits, count, 0)), beyond)


_FOR_INTEGERS: dict[str, Callable[..., Formula]] = {
    "neg": lambda x: 0 - x,
    "not": lambda x: -1 - x,
    "abs": lambda x: x.call("max", -x),
    "sign": lambda x: x.call("max", -1).call("min", 1),
    "fmod": _rest,
    "floordiv": lambda a, b: where(_rounded_up(a, b), _quotient(a, b) - 1, _quotient(a, b)),
    "mod": lambda a, b: where(_rounded_up(a, b), _rest(a, b) + b, _rest(a, b)),
    "pow": _power,
    "shl": lambda value, count: _shift("shli", value, count, 0),
    "shr": lambda value, count: _shift("shrsi", value, count, value.call("shrsi", value.type.bits - 1)),
}
_FOR_BOOLS: dict[str, Callable[..., Formula]] = {
    "not": lambda x: x ^ True,
    "max": lambda a, b: a | b,
    "min": lambda a, b: a & b,
    "ne": lambda a, b: a ^ b,
    "eq": lambda a, b: ~(a ^ b),
    "lt": lambda a, b: ~a & b,
    "le": lambda a, b: ~a | b,
}


def expand_operation(node: Apply) -> Expression:
    """An operation that is no instruction, in terms of simpler ones."""
    operands = [Formula(operand) for operand in node.operands]
    type = operands[0].type
    if node.operation in BITCASTS:
        return operands[0].raw("bitcast", node.type).node
    if type in NARROW:
        first, *others = (operand.to(Type.I32) for operand in operands)
        return first.call(node.operation, *others).to(node.type).node
    table = FUNCTIONS if type.is_float else _FOR_INTEGERS if type.is_integer else _FOR_BOOLS
    return table[node.operation](*operands).node


def expand_cast(node: Cast) -> Expression:
    """A cast in terms of MLIR's conversions. `same` only changes the type that a tile is taken for."""
    x, source, goal = Formula(node.value), node.value.type, node.type
    if source.is_half:
        result = x.raw("extf", Type.F32).to(goal)
    elif goal is Type.BOOL:
        result = x.differs(0)
    elif source is Type.BOOL:
        result = where(x, Formula(constant(1, Type.F32)), 0).to(goal) if goal.is_float else _bit(x).to(goal)
    elif source in NARROW:
        result = x.raw("same", Type.I32).to(goal)
    elif goal is Type.BF16 and source.is_integer:
        result = _round_to_odd(x).raw("truncf", goal)
    elif goal.is_half:
        result = x.to(Type.F32).raw("truncf", goal)
    elif goal.is_float:
        result = x.raw("sitofp", goal)
    elif source.is_float:
        result = _saturate(x, goal)
    elif goal in NARROW:
        result = (((x.to(Type.I32) - goal.lowest) & (1 << goal.bits) - 1) + goal.lowest).raw("same", goal)
    else:
        result = x.raw("extsi" if goal is Type.I64 else "trunci", goal)
    return result.node


def in_single(double: Expression, ranges: Ranges) -> Expression | None:
    """`f32(double)` without `f64`, if it is the same: one operation on exact operands rounds alike either way."""

    def exact(operand: Expression) -> Expression | None:
        match operand:
            case Constant(number) if abs(number) <= _WHOLE and constant(number, Type.F32).value == number:
                return constant(number, Type.F32)
            case Cast(IndexValue(position) as value) if max(map(ranges.highest, (position, -position))) <= _WHOLE:
                return cast(value, Type.F32)
        return None

    match double:
        case Cast(value):
            return cast(value, Type.F32)
        case Apply("mul", [value, Constant(factor)]) if 1 / _WHOLE <= factor < 1 and 1 / round(1 / factor) == factor:
            # A division that became a product. No quotient of such operands lies near enough to a tie to differ.
            return in_single(apply("div", value, constant(round(1 / factor), Type.F64)), ranges)
        case Apply("add" | "sub" | "mul" | "div" | "sqrt" as operation, operands) if all(map(exact, operands)):
            return apply(operation, *filter(None, map(exact, operands)))
    return None


def _bit(truth: Formula) -> Formula:
    return where(truth, Formula(constant(1, Type.I32)), 0)


def _saturate(x: Formula, goal: Type) -> Formula:
    if goal in NARROW:
        return x.to(Type.I32).call("max", goal.lowest).call("min", goal.highest).raw("same", goal)
    high = x >= goal.highest + 1
    inside = where(high | x.call("isnan"), 0, x.call("max", goal.lowest))
    return where(high, goal.highest, inside.raw("fptosi", goal))


def _round_to_odd(x: Formula) -> Formula:
    """An integer as an `f32` that rounds to the same `bf16`: the bits that `f32` would lose become one low bit."""
    for dropped in range(8, x.type.bits - 16, 8):
        low, limit = (1 << dropped + 1) - 1, 1 << dropped + 15
        sticky = where((x & low).equals(0), x, (x & ~low) | (1 << dropped))
        x = where((x < limit) & (x > -limit), x, sticky)
    return x.to(Type.F32)
