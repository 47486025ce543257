"""The operations on words, by the dot-product instructions of each instruction set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from akg.backends.cpu.builder import LlvmValue, spell
from akg.dsl.ir.types import Type
from akg.dsl.ir.words import PACK, PAIRS, WIDEN


class _Intrinsic(NamedTuple):
    name: str
    operands: Type  # the lanes that it takes
    result: Type
    accumulates: bool


class _Bfloats(LlvmValue):
    """A vector in LLVM's own type for `bf16`, which only these instructions take. Elsewhere its values are `i16`."""

    @property
    def llvm(self) -> str:
        return f"<{self.lanes} x bfloat>"

    @classmethod
    def of(cls, value: LlvmValue) -> LlvmValue:
        cast = value.function.emit(Type.BF16, value.lanes, f"bitcast {value} to <{value.lanes} x bfloat>")
        return cls(value.function, Type.BF16, value.lanes, cast.text)


def _vnni(name: str, bits: int) -> _Intrinsic:
    return _Intrinsic(f"llvm.x86.avx512.{name}.{bits}", Type.I32, Type.I32, True)


def _neon(name: str) -> _Intrinsic:
    return _Intrinsic(f"llvm.aarch64.neon.{name}.v4i32.v16i8", Type.I8, Type.I32, True)


# For each operation, best first: the feature, the words in a register, and the instruction.
_INSTRUCTIONS: dict[str, list[tuple[str, int, _Intrinsic]]] = {
    "dot_u8_i8": [
        ("avx512vnni", 16, _vnni("vpdpbusd", 512)),
        ("avx512vnni", 8, _vnni("vpdpbusd", 256)),
        ("avxvnni", 8, _vnni("vpdpbusd", 256)),
    ],
    "dot_i8_i8": [("dotprod", 4, _neon("sdot"))],
    "dot_i16_i16": [
        ("avx512vnni", 16, _vnni("vpdpwssd", 512)),
        ("avx512bw", 16, _Intrinsic("llvm.x86.avx512.pmaddw.d.512", Type.I16, Type.I32, False)),
        ("avxvnni", 8, _vnni("vpdpwssd", 256)),
        ("avx2", 8, _Intrinsic("llvm.x86.avx2.pmadd.wd", Type.I16, Type.I32, False)),
        ("sse2", 4, _Intrinsic("llvm.x86.sse2.pmadd.wd", Type.I16, Type.I32, False)),
    ],
    "dot_bf16_bf16": [
        ("avx512bf16", 16, _Intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", Type.BF16, Type.F32, True)),
        ("avx512bf16", 8, _Intrinsic("llvm.x86.avx512bf16.dpbf16ps.256", Type.BF16, Type.F32, True)),
        ("bf16", 4, _Intrinsic("llvm.aarch64.neon.bfdot.v4f32.v8bf16", Type.BF16, Type.F32, True)),
    ],
    PAIRS: [
        ("avx512bw", 16, _Intrinsic("llvm.x86.avx512.pmaddubs.w.512", Type.I8, Type.I16, False)),
        ("avx2", 8, _Intrinsic("llvm.x86.avx2.pmadd.ub.sw", Type.I8, Type.I16, False)),
        ("ssse3", 4, _Intrinsic("llvm.x86.ssse3.pmadd.ub.sw.128", Type.I8, Type.I16, False)),
    ],
}


def _dot(operation: str, total: LlvmValue, left: LlvmValue, right: LlvmValue) -> LlvmValue:
    function = total.function
    present = [row for row in _INSTRUCTIONS[operation] if row[0] in function.unit.features]
    if not present:
        assert operation == "dot_i16_i16", "a Target lists only the instructions that it has"
        products = _as_lanes(left, Type.I16).resize(Type.I32) * _as_lanes(right, Type.I16).resize(Type.I32)
        return total + products.shuffle(range(0, products.lanes, 2)) + products.shuffle(range(1, products.lanes, 2))
    _, words, intrinsic = next((row for row in present if row[1] <= total.lanes), present[-1])

    def register(start: int) -> LlvmValue:
        sums, *operands = (_part(value, start, words) for value in (total, left, right))
        sums, operands = _as_lanes(sums, intrinsic.result), [_as_lanes(each, intrinsic.operands) for each in operands]
        if intrinsic.accumulates:
            operands = [_Bfloats.of(each) for each in operands] if intrinsic.operands is Type.BF16 else operands
            return function.call(intrinsic.name, intrinsic.result, sums.lanes, sums, *operands)
        sums += function.call(intrinsic.name, intrinsic.result, sums.lanes, *operands)
        # Without a fence, LLVM regroups the additions row by row, and then every unpacked word is spilled.
        return function.intrinsic("arithmetic.fence", _as_lanes(sums, Type.F32)).bits_as(Type.I32)

    return _part(_joined([register(start) for start in range(0, total.lanes, words)]), 0, total.lanes)


def multiply_matrices(
    totals: Sequence[LlvmValue], lefts: Sequence[Sequence[LlvmValue]], rights: Sequence[LlvmValue]
) -> list[LlvmValue]:
    """`dot_i8_i8` of two rows and an even number of words, by Arm's `smmla`: two rows, columns and words at a time.

    Each row has a vector for its total and a scalar for each word. The rows share the vectors `rights`.
    """
    function, lanes, name = totals[0].function, rights[0].lanes, _neon("smmla").name
    registers = []
    for start in range(0, lanes, 4):
        squares = _exchange_halves(*(_part(total, start, 4) for total in totals))
        for n in range(0, len(rights), 2):
            rows = _joined([row[n].splat(2).shuffle([0, 2], row[n + 1].splat(2)) for row in lefts])
            first, second = (_part(word, start, 4) for word in rights[n : n + 2])
            columns = first.shuffle([0, 4, 1, 5], second), first.shuffle([2, 6, 3, 7], second)
            squares = [
                function.call(name, Type.I32, 4, square, _as_lanes(rows, Type.I8), _as_lanes(pair, Type.I8))
                for square, pair in zip(squares, columns, strict=True)
            ]
        registers.append(_exchange_halves(*squares))
    return [_joined(row) for row in zip(*registers, strict=True)]


def _exchange_halves(a: LlvmValue, b: LlvmValue) -> list[LlvmValue]:
    """From two rows of 4 to two squares of 2 by 2, and back."""
    return [a.shuffle([0, 1, 4, 5], b), a.shuffle([2, 3, 6, 7], b)]


def _joined(parts: Sequence[LlvmValue]) -> LlvmValue:
    while len(parts) > 1:
        parts = [a.shuffle(range(2 * a.lanes), b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _part(value: LlvmValue, start: int, lanes: int) -> LlvmValue:
    """These lanes. Past the end, the last one repeats."""
    if value.lanes in (1, lanes):
        return value.splat(lanes)
    return value.shuffle([min(start + n, value.lanes - 1) for n in range(lanes)])


def _as_lanes(value: LlvmValue, type: Type) -> LlvmValue:
    """The same bits, in lanes of another width."""
    lanes = value.lanes * value.type.bits // type.bits
    return value if value.type is type else value.function.emit(type, lanes, f"bitcast {value} to {spell(type, lanes)}")


def _pack(*fields: LlvmValue) -> LlvmValue:
    bits = 32 // len(fields)
    return reduce(LlvmValue.__or__, ((field & (1 << bits) - 1) << bits * n for n, field in enumerate(fields)))


def _widen(pair: LlvmValue) -> LlvmValue:
    return _as_lanes(_as_lanes(pair.resize(Type.I16), Type.I8).resize(Type.I16), Type.I32)


WORD_OPERATIONS: dict[str, Callable[..., LlvmValue]] = {
    PACK: _pack,
    WIDEN: _widen,
    "dot_f32_f32": lambda total, left, right: total.function.fma(left, right, total),
    **{operation: partial(_dot, operation) for operation in _INSTRUCTIONS},
}
