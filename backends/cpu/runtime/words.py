"""Records of eight-byte words, and atomic operations on them."""

from __future__ import annotations

from akg.backends.cpu.builder import POINTER, Function, LlvmValue
from akg.dsl.ir.types import Type


def define_global(function: Function, name: str, size: int) -> LlvmValue:
    """The address of `size` bytes that start as zeros."""
    function.unit.declarations[name] = f"@{name} = internal global [{size} x i8] zeroinitializer, align 128"
    return LlvmValue(function, POINTER, 1, f"@{name}")


def null(function: Function) -> LlvmValue:
    return LlvmValue(function, POINTER, 1, "null")


def is_null(pointer: LlvmValue) -> LlvmValue:
    return pointer.convert("ptrtoint", Type.I64).equals(0)


def word(record: LlvmValue, position: int | LlvmValue) -> LlvmValue:
    return record.offset(position, Type.I64)


def read(record: LlvmValue, position: int | LlvmValue) -> LlvmValue:
    return word(record, position).load(Type.I64)


def read_pointer(record: LlvmValue, position: int | LlvmValue) -> LlvmValue:
    return word(record, position).load(POINTER)


def write(record: LlvmValue, position: int | LlvmValue, value: LlvmValue | int) -> None:
    word(record, position).store(_as_value(record, value))


def observe(place: LlvmValue) -> LlvmValue:
    return place.function.emit(Type.I64, 1, f"load atomic i64, {place} seq_cst, align 8")


def publish(place: LlvmValue, value: LlvmValue | int) -> None:
    place.function.do(f"store atomic {_as_value(place, value)}, {place} release, align 8")


def update(place: LlvmValue, operation: str, value: LlvmValue | int) -> LlvmValue:
    """Does "xchg" or "add" atomically, and returns what was there before."""
    value = _as_value(place, value)
    return place.function.emit(value.element, 1, f"atomicrmw {operation} {place}, {value} seq_cst")


def replace(place: LlvmValue, expected: LlvmValue, value: LlvmValue) -> LlvmValue:
    """Stores the value if the place still holds what is expected, and says whether it did."""
    outcome = place.function.emit(POINTER, 1, f"cmpxchg {place}, {expected}, {value} seq_cst seq_cst")
    return place.function.emit(Type.BOOL, 1, f"extractvalue {{i64, i1}} {outcome.text}, 1")


def _as_value(beside: LlvmValue, value: LlvmValue | int) -> LlvmValue:
    return value if isinstance(value, LlvmValue) else beside.function.constant(value, Type.I64)
