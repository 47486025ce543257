"""akg's arithmetic in C, which leaves undefined much that akg defines: overflow, division by 0, wide shifts."""

from __future__ import annotations

import math

from akg.backends.scalar import Compute, Operand, Variable
from akg.dsl.errors import CompileError
from akg.dsl.ir.types import Type

# In a template, `a`, `b` and `c` are the operands, `T` is their type, and `f` ends the name of a function of `float`.
ON_ANY = {
    "lt": "{a} < {b}",
    "le": "{a} <= {b}",
    "eq": "{a} == {b}",
    "ne": "{a} != {b}",
    "max": "{a} > {b} || {a} != {a} ? {a} : {b}",
    "min": "{a} < {b} || {a} != {a} ? {a} : {b}",
    "and": "{a} & {b}",
    "or": "{a} | {b}",
    "xor": "{a} ^ {b}",
    "sign": "{a} > 0 ? 1 : {a} < 0 ? -1 : {a}",
}
ON_BOOLS = ON_ANY | {"not": "!{a}"}

# Unsigned arithmetic wraps. Dividing the lowest integer by -1 would trap.
_BY_MINUS_ONE, _ROUNDS_UP = "{b} < 0 && {b} == -1", "({a} % {b} && ({a} < 0) != ({b} < 0))"
ON_INTEGERS = ON_ANY | {
    "not": "~{a}",
    "neg": "-(uint64_t){a}",
    "abs": "{a} < 0 ? -(uint64_t){a} : (uint64_t){a}",
    "add": "(uint64_t){a} + {b}",
    "sub": "(uint64_t){a} - {b}",
    "mul": "(uint64_t){a} * {b}",
    "floordiv": "!{b} ? 0 : " + _BY_MINUS_ONE + " ? ({T})-(uint64_t){a} : {a} / {b} - " + _ROUNDS_UP,
    "mod": "!{b} || (" + _BY_MINUS_ONE + ") ? 0 : {a} % {b} + " + _ROUNDS_UP + " * {b}",
    "fmod": "!{b} || (" + _BY_MINUS_ONE + ") ? 0 : {a} % {b}",
    "shl": "(uint64_t){b} < 8 * sizeof({T}) ? (uint64_t){a} << {b} : 0",
    "shr": "(uint64_t){b} < 8 * sizeof({T}) ? {a} >> {b} : -({a} < 0)",
    "pow": "{b} >= 0 ? power({a}, {b}) : {a} == 1 || {a} == -1 ? power({a}, {b} & 1) : 0",
}

# Any other operation on floats is the function of its name in <math.h>.
ON_FLOATS = ON_ANY | {
    "neg": "-{a}",
    "abs": "fabs{f}({a})",
    "add": "{a} + {b}",
    "sub": "{a} - {b}",
    "mul": "{a} * {b}",
    "div": "{a} / {b}",
    "fma": "{a} * {b} + {c}",
    "floordiv": "quotient{f}({a}, {b})",
    "mod": "modulo{f}({a}, {b})",
    "round": "rint{f}({a})",
    "rsqrt": "1 / sqrt{f}({a})",
    "isnan": "!!isnan({a})",
    "isinf": "!!isinf({a})",
    "isfinite": "!!isfinite({a})",
}

_FLOAT_HELPERS = """
static inline {T} modulo{f}({T} a, {T} b) {{
    {T} rest = fmod{f}(a, b);
    return rest == 0 ? copysign{f}(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}}

static inline {T} quotient{f}({T} a, {T} b) {{
    {T} rest = fmod{f}(a, b);
    return b == 0 ? a / b : rint{f}((a - rest) / b - (rest != 0 && (rest < 0) != (b < 0)));
}}
"""
HELPERS = """
static inline uint64_t power(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
    return result;
}
""" + "".join(_FLOAT_HELPERS.format(T=name, f=suffix) for name, suffix in (("float", "f"), ("double", "")))


def c_type(type: Type) -> str:
    if type.is_half:
        raise CompileError.at(None, f"the target c cannot round to {type}, since C99 has no such type", "use f32")
    if type.is_float:
        return "float" if type is Type.F32 else "double"
    return f"{'int' if type.is_signed else 'uint'}{type.bits}_t"


def operand(value: Operand) -> str:
    return f"v{value.number}" if isinstance(value, Variable) else literal(value.value, value.type)


def literal(number: float, type: Type) -> str:
    if not type.is_float:
        text = f"{int(number)}u" if number >= 0 else f"(-{-int(number) - 1} - 1)"
    elif math.isfinite(number):
        text = float(number).hex()
    else:
        text = str(number).replace("inf", "INFINITY").replace("nan", "NAN")
    return f"(({c_type(type)}){text})"


def compute(instruction: Compute) -> str:
    type, operands = instruction.operands[0].type, [operand(each) for each in instruction.operands]
    if instruction.operation == "cast":
        return convert(operands[0], type, instruction.result.type)
    table = ON_FLOATS if type.is_float else ON_INTEGERS if type.is_integer else ON_BOOLS
    template = table.get(instruction.operation, f"{instruction.operation}{{f}}({', '.join(operands)})")
    return template.format(**dict(zip("abc", operands, strict=False)), T=c_type(type), f="f" * (type is Type.F32))


def convert(value: str, source: Type, type: Type) -> str:
    if type is Type.BOOL:
        return f"{value} != 0"
    if not (source.is_float and type.is_integer):
        return value
    lowest, highest = literal(type.lowest, type), literal(type.highest, type)
    too_low, too_high = literal(type.lowest, source), literal(type.highest + 1, source)
    inside = f"isnan({value}) ? 0 : ({c_type(type)}){value}"
    return f"{value} <= {too_low} ? {lowest} : {value} >= {too_high} ? {highest} : {inside}"
