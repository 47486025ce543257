"""Constants, operations and conversions in C++. The functions that they call are CUDA's, or in numbers.cuh."""

from __future__ import annotations

import math
import struct

import numpy as np

from akg.backends.gpu.codegen.writer import grouped
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.expression import BITCASTS, FLOAT_TESTS, Constant
from akg.dsl.ir.types import Type

_COMMON = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}.items()},
    **{name: f"{name}({{0}})" for name in ("sign", *FLOAT_TESTS)},
    "max": "greatest({0}, {1})",
    "min": "least({0}, {1})",
    "floordiv": "floor_quotient({0}, {1})",
    "mod": "floor_remainder({0}, {1})",
    "fmod": "truncated_remainder({0}, {1})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
}
_ON_FLOATS = _COMMON | {"neg": "-{0}", "add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "div": "{0} / {1}"}
_ON_INTEGERS = _COMMON | {
    "neg": "negated({0})",
    "abs": "magnitude({0})",
    "add": "plus({0}, {1})",
    "sub": "minus({0}, {1})",
    "mul": "times({0}, {1})",
    "pow": "power({0}, {1})",
    "shl": "shift_left({0}, {1})",
    "shr": "shift_right({0}, {1})",
    "not": "~{0}",
}
_ON_BOOLS = _COMMON | {"not": "!{0}"}
_RENAMED = {"abs": "fabs", "round": "rint"}  # other float functions have the same name in CUDA


def literal(constant: Constant) -> str:
    value, type = constant.value, constant.type
    if type is Type.BOOL:
        return "true" if value else "false"
    if type.is_integer:
        return f"{type}({value})" if abs(value) < 1 << 63 else f"{type}({int(value) % (1 << 64):#x}ull)"
    if type.is_half:
        return f"{type}{{{int(np.array(value, DTYPES[type]).view(np.uint16)):#x}}}"
    if math.isfinite(value):
        return grouped(f"{np.float32(value)!s}f" if type is Type.F32 else repr(value))
    return f"{type}(__uint_as_float({struct.unpack('I', struct.pack('f', value))[0]:#x}))"


def operation(name: str, type: Type, operands: list[str]) -> str:
    """`type` is that of the operands, each of which is a name, a call or in brackets."""
    if name in BITCASTS:
        return f"bits_as<{BITCASTS[name]}>({operands[0]})"
    table = _ON_FLOATS if type.is_float else _ON_INTEGERS if type.is_integer else _ON_BOOLS
    if name in table:
        return table[name].format(*operands)
    return f"{_RENAMED.get(name, name)}{'f' * (type is Type.F32)}({', '.join(operands)})"


def conversion(value: str, source: Type, type: Type) -> str:
    if source.is_half:
        value, source = f"widened({value})", Type.F32
    if type.is_half:
        if source.bytes > 2 and source is not Type.F32:
            value = f"odd({value})" if source.bytes == 8 else f"odd(f64({value}))"
        return f"to_{type}({value})"
    if type.is_integer and source.is_float:
        return f"saturated<{type}>({value})"
    return value if source is type else f"{type}({value})"
