"""The instructions that compute one register from others.

A pattern must match the whole opcode, so an unknown modifier is refused. Approximate instructions (`ex2.approx`) give
the correctly rounded result here, which is closer than a GPU's.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from akg.backends.gpu.sim import rounding
from akg.backends.gpu.sim.counters import Array
from akg.backends.gpu.sim.parser import Instruction
from akg.backends.gpu.sim.threads import WINDOWS, Action, Threads, dtype_of

Meaning = tuple[Callable[..., Array], list[str]]  # a function, and the types in which it reads its operands
_RULES: list[tuple[re.Pattern[str], Callable[..., Meaning]]] = []
_INTEGER, _BITS, _FLOAT = r"\.([su](?:16|32|64))", r"\.(b(?:16|32|64))", r"\.(f32|f64)"
_ANY = r"\.([bsu](?:16|32|64)|f32|f64|pred)"
_FTZ = r"(?:\.ftz)?"


def decode_arithmetic(instruction: Instruction) -> Action | None:
    for pattern, rule in _RULES:
        if found := pattern.fullmatch(instruction.opcode):
            function, types = rule(*found.groups())
            break
    else:
        return None
    target, *sources = instruction.operands
    if len(sources) != len(types):
        return None
    typed = list(zip(sources, map(dtype_of, types), strict=True))

    def run(threads: Threads) -> None:
        threads.write(target, function(*[threads.read(source, dtype) for source, dtype in typed]))

    def run_flushing(threads: Threads) -> None:
        operands = [rounding.flushed(threads.read(source, dtype)) for source, dtype in typed]
        threads.write(target, rounding.flushed(function(*operands)))

    return run_flushing if ".ftz" in instruction.opcode else run


def _rule(pattern: str) -> Callable[[Callable[..., Meaning]], None]:
    return lambda rule: _RULES.append((re.compile(pattern), rule))


def _quotient(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


_PLAIN: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "mul.lo": np.multiply,
    "min": np.fmin,
    "max": np.fmax,
    "rem": np.fmod,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "copysign": lambda sign, value: np.copysign(value, sign),
    "neg": np.negative,
    "abs": np.abs,
    "not": np.invert,
    "mov": lambda a: a,
}
_UNARY: dict[str, Callable[[Array], Array]] = {
    "sqrt": np.sqrt,
    "rcp": lambda a: 1 / a,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "ex2": np.exp2,
    "lg2": np.log2,
}


def _plain(name: str, type: str) -> Meaning:
    return _PLAIN[name], [type] * (1 if name in ("neg", "abs", "not", "mov") else 2)


for _pattern in (
    rf"(add|sub|mul\.lo|min|max|rem|neg|abs){_INTEGER}",
    r"(and|or|xor|not)\.(b16|b32|b64|pred)",
    rf"(add|sub|mul)(?:\.rn)?{_FTZ}{_FLOAT}",
    rf"(min|max|neg|abs|copysign){_FTZ}{_FLOAT}",
    rf"(mov){_ANY}",
):
    _rule(_pattern)(_plain)


@_rule(rf"div(?:\.(?:rn|approx|full){_FTZ}(?=\.f))?\.([su](?:16|32|64)|f32|f64)")
def _divide(type: str) -> Meaning:
    return np.divide if type[0] == "f" else _quotient, [type] * 2


@_rule(rf"(sqrt|rcp|rsqrt|ex2|lg2)\.(?:rn|approx){_FTZ}{_FLOAT}")
def _function(name: str, type: str) -> Meaning:
    return lambda a: _UNARY[name](a.astype(np.float64)).astype(a.dtype), [type]


@_rule(rf"fma\.(r[nzmp]){_FTZ}\.f32")
def _fma32(mode: str) -> Meaning:
    return lambda a, b, c: rounding.fma32(a, b, c, mode), ["f32"] * 3


@_rule(r"fma\.rn\.f64")
def _fma64() -> Meaning:
    return rounding.fma64, ["f64"] * 3


@_rule(rf"(add|mul)\.(r[zmp]){_FTZ}\.f32")
def _directed(name: str, mode: str) -> Meaning:
    one, zero = np.ones(1, np.float32), -np.zeros(1, np.float32)
    if name == "add":
        return lambda a, b: rounding.fma32(a, one, b, mode), ["f32"] * 2
    return lambda a, b: rounding.fma32(a, b, zero, mode), ["f32"] * 2


def _wide_type(type: str) -> str:
    return f"{type[0]}{2 * int(type[1:])}"


def _product(half: str, type: str) -> Callable[[Array, Array], Array]:
    bits = int(type[1:])
    wide = np.dtype(object) if bits == 64 else dtype_of(_wide_type(type))
    if half == "hi":
        return lambda a, b: (a.astype(wide) * b.astype(wide) >> bits).astype(a.dtype)
    return np.multiply if half == "lo" else lambda a, b: a.astype(wide) * b.astype(wide)


@_rule(rf"mul\.(hi|wide(?!\..64)){_INTEGER}")
def _multiply(half: str, type: str) -> Meaning:
    return _product(half, type), [type] * 2


@_rule(rf"mad\.(lo|hi|wide(?!\..64)){_INTEGER}")
def _multiply_add(half: str, type: str) -> Meaning:
    product = _product(half, type)
    return lambda a, b, c: product(a, b) + c, [type, type, _wide_type(type) if half == "wide" else type]


@_rule(r"dp(4a|2a\.lo|2a\.hi)\.([su]32)\.([su]32)")
def _dot_product(form: str, first: str, second: str) -> Meaning:
    count, skipped = int(form[0]), 2 * form.endswith("hi")

    def field(word: Array, number: int, bits: int) -> Array:
        return (word << 32 - (number + 1) * bits >> 32 - bits).view(np.uint32)

    def dot(a: Array, b: Array, c: Array) -> Array:
        return sum((field(a, n, 32 // count) * field(b, n + skipped, 8) for n in range(count)), start=c)

    return dot, [first, second, "u32"]


@_rule(r"(shl|shr)\.([bsu](?:16|32|64))")
def _shift(name: str, type: str) -> Meaning:
    """NumPy, like PTX, shifts everything out when the count is the width."""
    shift = np.left_shift if name == "shl" else np.right_shift
    return lambda a, count: shift(a, np.minimum(count, int(type[1:])).astype(a.dtype)), [type, "u32"]


@_rule(r"shf\.(l|r)\.wrap\.b32")
def _funnel_shift(direction: str) -> Meaning:
    def shift(low: Array, high: Array, count: Array) -> Array:
        both = high.astype(np.uint64) << 32 | low
        return (both << (count & 31) >> 32 if direction == "l" else both >> (count & 31)).astype(np.uint32)

    return shift, ["u32"] * 3


@_rule(r"bfe\.([su](?:32|64))")
def _extract_bits(type: str) -> Meaning:
    def extract(a: Array, start: Array, length: Array) -> Array:
        spare = int(type[1:]) - np.minimum(length & 0xFF, int(type[1:])).astype(a.dtype)
        return np.where(length & 0xFF, a >> np.minimum(start & 0xFF, 64).astype(a.dtype) << spare >> spare, 0)

    return extract, [type, "u32", "u32"]


@_rule(r"bfi\.(b32|b64)")
def _insert_bits(type: str) -> Meaning:
    def insert(field: Array, base: Array, start: Array, length: Array) -> Array:
        mask = (np.ones(1, base.dtype) << (length & 0xFF)) - 1 << (start & 0xFF)
        return base & ~mask | field << (start & 0xFF) & mask

    return insert, [type, type, "u32", "u32"]


@_rule(r"prmt\.b32")
def _permute() -> Meaning:
    def permute(low: Array, high: Array, selector: Array) -> Array:
        both, result = high.astype(np.uint64) << 32 | low, np.zeros(1, np.uint64)
        for place in range(4):
            choice = selector >> 4 * place
            byte = both >> (choice & 7) * 8 & 0xFF
            result = result | np.where(choice & 8, (byte >> 7) * 0xFF, byte) << 8 * place
        return result.astype(np.uint32)

    return permute, ["u32"] * 3


@_rule(r"clz\.(b32|b64)")
def _leading_zeros(type: str) -> Meaning:
    def count(a: Array) -> Array:
        for distance in (1, 2, 4, 8, 16, 32):
            a = a | a >> distance
        return np.bitwise_count(~a).astype(np.uint32)

    return count, [type]


@_rule(rf"selp{_ANY}")
def _select(type: str) -> Meaning:
    return lambda a, b, condition: np.where(condition, a, b), [type, type, "pred"]


_COMPARISONS: dict[str, Callable[[Array, Array], Any]] = {
    **{name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")},
    "ne": lambda a, b: (a < b) | (a > b),
    "num": lambda a, b: (a == a) & (b == b),
}
_NEGATIONS = {"equ": "ne", "neu": "eq", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "nan": "num"}


@_rule(rf"setp\.({'|'.join([*_COMPARISONS, *_NEGATIONS])}){_FTZ}{_ANY}")
def _compare(test: str, type: str) -> Meaning:
    return _COMPARISONS.get(test) or (lambda a, b: ~_COMPARISONS[_NEGATIONS[test]](a, b)), [type] * 2


@_rule(r"cvta(\.to)?\.(global|const|shared|local)\.u64")
def _convert_address(to: str | None, space: str) -> Meaning:
    return lambda a: a + WINDOWS.get(space, 0) * (-1 if to else 1), ["s64"]


@_rule(r"cvt\.([su](?:8|16|32|64))\.([su](?:8|16|32|64))")
def _resize(to: str, source: str) -> Meaning:
    return lambda a: a.astype(dtype_of(to)), [source]


@_rule(r"cvt\.(rn|r[zmp](?=\.f32))\.(f32|f64)\.([su](?:8|16|32|64))")
def _integer_to_float(mode: str, to: str, source: str) -> Meaning:
    if to == "f64":
        return lambda a: a.astype(np.float64), [source]
    return lambda a: rounding.narrowed(rounding.integer_as_double(a), dtype_of(to), mode), [source]


@_rule(rf"cvt\.(r[nzmp])i{_FTZ}\.([su](?:16|32|64)|f32|f64){_FLOAT}")
def _round(mode: str, to: str, source: str) -> Meaning:
    whole, dtype = {"rn": np.rint, "rz": np.trunc, "rm": np.floor, "rp": np.ceil}[mode], dtype_of(to)

    def saturate(a: Array) -> Array:
        a, limits = whole(a).astype(np.float64), np.iinfo(dtype)
        result = np.where(a >= float(limits.max + 1), dtype.type(limits.max), np.maximum(a, limits.min).astype(dtype))
        top_bit = np.ones(1, dtype) << limits.bits - 1
        return np.where(np.isnan(a), top_bit if "64" in to + source else 0, result)

    return whole if to[0] == "f" else saturate, [source]


@_rule(rf"cvt\.(r[nzmp]){_FTZ}\.(f32(?=\.f64)|f16){_FLOAT}")
def _narrow(mode: str, to: str, source: str) -> Meaning:
    return lambda a: rounding.narrowed(a, dtype_of(to), mode), [source]


@_rule(rf"cvt{_FTZ}\.(f64(?=\.f32)|f32(?=\.f16))\.(f32|f16)")
def _widen(to: str, source: str) -> Meaning:
    return lambda a: a.astype(dtype_of(to)), [source]


@_rule(r"cvt\.rn\.bf16\.f32")
def _to_bfloat16() -> Meaning:
    return rounding.to_bfloat16, ["f32"]


@_rule(rf"cvt{_FTZ}\.sat\.f32\.f32")
def _clamp() -> Meaning:
    return lambda a: np.fmin(np.fmax(a, 0), 1), ["f32"]
