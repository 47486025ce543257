"""The operations on words, on arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from akg.dsl.ir.types import Type
from akg.dsl.ir.words import DOTS, PACK, PAIRS, WIDEN


def _pack(*fields: Any) -> Any:
    bits = 32 // len(fields)
    return reduce(np.bitwise_or, ((field & (1 << bits) - 1) << bits * n for n, field in enumerate(fields)))


def _fields(word: Any, type: Type) -> list[Any]:
    if type is Type.BF16:
        return [np.asarray(half).view(np.float32) for half in (word << 16, word >> 16 << 16)]
    if type.is_float:
        return [word]
    extended = [word << 32 - top >> 32 - type.bits for top in range(type.bits, 33, type.bits)]
    return extended if type.is_signed else [field & type.highest for field in extended]


def _products(types: tuple[Type, Type], left: Any, right: Any) -> list[Any]:
    return [a * b for a, b in zip(_fields(left, types[0]), _fields(right, types[1]), strict=True)]


def _dot(types: tuple[Type, Type], total: Any, left: Any, right: Any) -> Any:
    return sum(_products(types, left, right), start=total)


def _pairs(halves: Any, left: Any, right: Any) -> Any:
    (a, b, c, d), (low, high) = _products((Type.U8, Type.I8), left, right), _fields(halves, Type.I16)
    return _pack(low + a + b, high + c + d)


WORD_OPERATIONS: dict[str, Callable[..., Any]] = {
    PACK: _pack,
    WIDEN: lambda pair: _pack(*_fields(pair, Type.I8)[:2]),
    PAIRS: _pairs,
    **{name: partial(_dot, types) for name, types in DOTS.items()},
}
