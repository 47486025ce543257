"""Conversions between element types. Each rounds once, and none has an input that is undefined."""

from __future__ import annotations

from akg.backends.cpu.builder import Function, LlvmValue, Operand, spell
from akg.backends.cpu.math.floats import absolute, at_most, bits, is_nan
from akg.dsl.ir.types import Scalar, Type

_REBIAS = 127 - 15 << 23  # between the exponents of f32 and f16


def convert(value: LlvmValue, type: Type) -> LlvmValue:
    source = value.type
    if source is type:
        return value
    if source.is_half:
        return convert(_from_f16(value) if source is Type.F16 else _from_bf16(value), type)
    if type.is_half:
        return (_to_f16 if type is Type.F16 else _to_bf16)(_to_odd_f32(value))
    if type is Type.BOOL:
        return value.differs(0)
    if source.is_float:
        return (
            value.convert("fpext" if type is Type.F64 else "fptrunc", type) if type.is_float else _saturate(value, type)
        )
    if type.is_float:
        return value.convert("sitofp" if source.is_signed else "uitofp", type)
    return value.resize(type)


def clamped(x: LlvmValue, low: Operand, high: Operand, for_nan: Operand | None) -> LlvmValue:
    """Without `for_nan`, a NaN becomes `low`, at no cost."""
    x = x if for_nan is None else is_nan(x).choose(for_nan, x)
    return at_most((x > low).choose(x, low), high)


def _saturate(x: LlvmValue, type: Type) -> LlvmValue:
    if type.bits < 32:
        return (
            clamped(x, type.lowest, type.highest, 0 if type.is_signed else None)
            .convert("fptosi", Type.I32)
            .resize(type)
        )
    low, high = x <= type.lowest, x >= type.highest + 1
    inside = (x > type.lowest) & (x < type.highest + 1)
    whole = inside.choose(x, 0).convert("fptosi" if type.is_signed else "fptoui", type)
    return high.choose(type.highest, low.choose(type.lowest, whole))


def _to_odd_f32(value: LlvmValue) -> LlvmValue:
    """Rounds an inexact value to its odd neighbour, after which rounding to fewer bits is as good as rounding once."""
    if value.type is Type.F32 or value.type.bits <= 16:
        return convert(value, Type.F32)
    if value.type in (Type.I64, Type.U64):
        exact = absolute(convert(value, Type.F64)) < 2.0**53
        value = exact.choose(value, (value | (value & 0x7FF) + 0x7FF) & ~0x7FF)
    wide = convert(value, Type.F64)
    near = convert(wide, Type.F32)
    back = convert(near, Type.F64)
    toward_zero = bits(near) - (absolute(back) > absolute(wide)).resize(Type.U32)
    return (toward_zero | back.differs(wide).resize(Type.U32)).bits_as(Type.F32)


def _from_bf16(value: LlvmValue) -> LlvmValue:
    return (value.bits_as(Type.U16).resize(Type.U32) << 16).bits_as(Type.F32)


def _to_bf16(x: LlvmValue) -> LlvmValue:
    whole = bits(x)
    rounded = is_nan(x).choose(0x7FC00000, whole + 0x7FFF + (whole >> 16 & 1))
    return (rounded >> 16).resize(Type.U16).bits_as(Type.BF16)


def _from_f16(value: LlvmValue) -> LlvmValue:
    function, lanes = value.function, value.lanes
    if half := _native_half(value):
        cast = function.emit(Type.F16, lanes, f"bitcast {value} to {half}")
        return function.emit(Type.F32, lanes, f"fpext {half} {cast.text} to {spell(Type.F32, lanes)}")
    whole = value.bits_as(Type.U16).resize(Type.I32)
    magnitude = whole & 0x7FFF
    normal = (magnitude << 13) + (magnitude >= 0x7C00).choose(whole.like(2 * _REBIAS), _REBIAS)
    subnormal = (convert(magnitude, Type.F32) * 2.0**-24).bits_as(Type.I32)
    return ((magnitude < 0x400).choose(subnormal, normal) | (whole & 0x8000) << 16).bits_as(Type.F32)


def _to_f16(x: LlvmValue) -> LlvmValue:
    function, lanes = x.function, x.lanes
    if half := _native_half(x):
        rounded = function.emit(Type.F16, lanes, f"fptrunc {x} to {half}")
        return function.emit(Type.F16, lanes, f"bitcast {half} {rounded.text} to {rounded.llvm}")
    a = at_most(absolute(x), 2.0**16)
    normal = (bits(a) + (0xFFF - _REBIAS) + (bits(a) >> 13 & 1)) >> 13
    subnormal = bits(a + 0.5) & 0x7FF  # beside a half, the last place of an f32 is that of a subnormal f16
    magnitude = is_nan(x).choose(0x7E00, (a < 2.0**-14).choose(subnormal, normal))
    return (magnitude | bits(x) >> 16 & 0x8000).resize(Type.U16).bits_as(Type.F16)


def _native_half(value: LlvmValue) -> str | None:
    """LLVM's type for as many `f16` values, if the machine converts them itself."""
    if not value.function.unit.features & {"f16c", "neon"}:
        return None
    return "half" if value.lanes == 1 else f"<{value.lanes} x half>"


def half_constant(function: Function, number: Scalar, type: Type) -> LlvmValue:
    """A number that a half-width float holds exactly."""
    return convert(function.constant(number, Type.F32), type)
