"""Element types."""

from __future__ import annotations

import math
from enum import StrEnum

Scalar = bool | int | float


class Type(StrEnum):
    BOOL = "bool"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"
    U8 = "u8"
    U16 = "u16"
    U32 = "u32"
    U64 = "u64"
    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    F64 = "f64"

    @property
    def bytes(self) -> int:
        """The size in memory; a bool is one byte."""
        return 1 if self is Type.BOOL else int(self.lstrip("iubf")) // 8

    @property
    def bits(self) -> int:
        return 8 * self.bytes

    @property
    def is_float(self) -> bool:
        return "f" in self

    @property
    def is_half(self) -> bool:
        return self in (Type.F16, Type.BF16)

    @property
    def is_integer(self) -> bool:
        return self[0] in "iu"

    @property
    def is_signed(self) -> bool:
        """Whether this is a signed integer type."""
        return self[0] == "i"

    @property
    def lowest(self) -> Scalar:
        if self.is_float:
            return -math.inf
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def highest(self) -> Scalar:
        if self.is_float:
            return math.inf
        return 1 if self is Type.BOOL else (1 << self.bits - self.is_signed) - 1
