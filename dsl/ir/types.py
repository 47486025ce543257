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

    def __init__(self, name: str) -> None:
        self.bytes = 1 if name == "bool" else int(name.lstrip("iubf")) // 8  # in memory
        self.bits = 8 * self.bytes
        self.is_float = "f" in name
        self.is_half = name in ("f16", "bf16")
        self.is_integer = name[0] in "iu"
        self.is_signed = name[0] == "i"  # only of integers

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
