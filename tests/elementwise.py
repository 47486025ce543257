"""Runs the CPU backend's operations on arrays, and measures their errors."""

import ctypes
import math

import ml_dtypes
import numpy as np

from akg.backends.cpu.builder import POINTER, Function, Unit
from akg.backends.cpu.machine import Library, compile_object
from akg.backends.cpu.targets import find_target
from akg.dsl.ir.types import Type

DTYPES = {t: np.dtype(t[0] + str(t.bytes)) for t in Type if t not in (Type.BOOL, Type.BF16)}
DTYPES |= {Type.BOOL: np.dtype(bool), Type.BF16: np.dtype(ml_dtypes.bfloat16)}
TYPES = {dtype: type for type, dtype in DTYPES.items()}

HOST = find_target("cpu")
# Without FMA, F16C and rounding instructions.
PLAIN = (
    HOST.model_copy(update={"features": ("model=x86-64", "64bit", "sse", "sse2")}) if "sse2" in HOST.features else HOST
)

EXACT = {
    name: getattr(np, name)
    for name in ["sqrt", "exp", "exp2", "expm1", "log", "log2", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
}
EXACT |= {name: getattr(np, name) for name in ["asin", "acos", "atan", "asinh", "acosh", "atanh"]}
EXACT["erf"] = lambda x: np.vectorize(math.erf)(x.astype(float))
EXACT["erfc"] = lambda x: np.vectorize(math.erfc)(x.astype(float))
EXACT["rsqrt"] = lambda x: 1 / np.sqrt(x)


def emit_loop(unit, name, compute, types, lanes):
    """Defines `name(count, output, *inputs)`, and returns the type of its output."""
    function = Function(unit, name, "void", [Type.I64] + [POINTER] * (1 + len(types)), linkage="")
    count, output, *inputs = function.parameters
    with function.loop(0, count, lanes) as i:
        stored = [Type.U8 if t is Type.BOOL else t for t in types]
        values = [p.offset(i, t).load(t, lanes) for p, t in zip(inputs, stored, strict=True)]
        result = compute(*(v.differs(0) if t is Type.BOOL else v for v, t in zip(values, types, strict=True)))
        output.offset(i * result.type.bytes).store(result.resize(Type.U8) if result.type is Type.BOOL else result)
    function.leave()
    return result.type


def compiled(compute, types, lanes=8, target=HOST):
    """A function of arrays, from one of Values."""
    unit = Unit(frozenset(target.features))
    result = emit_loop(unit, "run", compute, types, lanes)
    library = Library(compile_object(unit, target), ["run"])

    def run(*arrays):
        padded = [np.resize(array, len(array) + -len(array) % lanes) for array in arrays]
        output = np.empty(len(padded[0]), DTYPES[result])
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (output, *padded)]
        ctypes.CFUNCTYPE(None)(library["run"])(ctypes.c_int64(len(output)), *pointers)
        return output[: len(arrays[0])]

    return run


def evaluate(compute, *arrays, lanes=8, target=HOST):
    return compiled(compute, [TYPES[array.dtype] for array in arrays], lanes, target)(*arrays)


def ulps(actual, exact):
    """Errors in units of the last place. A wrong infinity, NaN or sign of zero is infinitely far off."""
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(actual.dtype)
        place = np.maximum(np.frexp(np.maximum(abs(exact), info.tiny))[1] - 1, info.minexp) - info.nmant
        error = np.ldexp(abs(actual - exact), -place).astype(float)
    same = (actual == rounded) & np.isinf(rounded) | np.isnan(actual) & np.isnan(exact)
    wrong = np.isnan(error) | (exact == 0) & (np.signbit(actual) != np.signbit(exact))
    return np.where(same, 0, np.where(wrong, np.inf, error))
