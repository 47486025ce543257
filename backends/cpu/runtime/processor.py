"""Asks the processor what it can do, so that a library runs the best of its levels, or none.

    int64_t features(void);

The result has a bit for each feature that both the processor and the operating system support: see `mask_of`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from akg.backends.cpu.builder import POINTER, Function, LlvmValue, Unit, Variable
from akg.backends.cpu.runtime.words import define_global, observe, publish
from akg.dsl.ir.types import Type

FEATURES = "features"
IMPORTS = ("getauxval",)

_EAX, _EBX, _ECX, _EDX = range(4)
_EXTENDED = 1 << 31  # the leaves from here on are numbered apart
_YMM, _ZMM = 0x06, 0xE6  # the bits of XCR0 which say that the operating system saves these registers
_OSXSAVE = 27  # in ECX of leaf 1: XCR0 may be read
_ASKED = 1 << 62


class _Bits(NamedTuple):
    """Features that one register of one CPUID leaf reports, each by LLVM's name with its bit."""

    leaf: int
    subleaf: int
    register: int
    saved_state: int
    features: dict[str, int]


# From Intel's manual, volume 2A. These are the extensions whose instructions LLVM may select for a kernel.
_CPUID = (
    _Bits(1, 0, _ECX, 0, {"sse3": 0, "ssse3": 9, "cx16": 13, "sse4.1": 19, "sse4.2": 20, "movbe": 22, "popcnt": 23}),
    _Bits(1, 0, _ECX, _YMM, {"fma": 12, "avx": 28, "f16c": 29}),
    _Bits(7, 0, _EBX, 0, {"bmi": 3, "bmi2": 8}),
    _Bits(7, 0, _EBX, _YMM, {"avx2": 5}),
    _Bits(7, 0, _EBX, _ZMM, {"avx512f": 16, "avx512dq": 17, "avx512ifma": 21, "avx512cd": 28}),
    _Bits(7, 0, _EBX, _ZMM, {"avx512bw": 30, "avx512vl": 31}),
    _Bits(7, 0, _ECX, 0, {"gfni": 8}),
    _Bits(7, 0, _ECX, _ZMM, {"avx512vbmi": 1, "avx512vbmi2": 6, "avx512vnni": 11}),
    _Bits(7, 0, _ECX, _ZMM, {"avx512bitalg": 12, "avx512vpopcntdq": 14}),
    _Bits(7, 0, _EDX, _ZMM, {"avx512fp16": 23}),
    _Bits(7, 1, _EAX, _YMM, {"avxvnni": 4, "avxifma": 23}),
    _Bits(7, 1, _EAX, _ZMM, {"avx512bf16": 5}),
    _Bits(7, 1, _EDX, _YMM, {"avxvnniint8": 4, "avxneconvert": 5, "avxvnniint16": 10}),
    _Bits(_EXTENDED + 1, 0, _ECX, 0, {"sahf": 0, "lzcnt": 5, "sse4a": 6}),
)
# For AArch64, from Linux's <asm/hwcap.h>: the bits of the auxiliary vector's entries AT_HWCAP and AT_HWCAP2.
_HWCAP = {16: {"fullfp16": 10, "dotprod": 20}, 26: {"i8mm": 13, "bf16": 14}}
_NAMES = [name for features in (*(row.features for row in _CPUID), *_HWCAP.values()) for name in features]
_MASKS = {name: 1 << number for number, name in enumerate(_NAMES)}

# void cpuid(leaf, subleaf, uint32_t registers[4]). LLVM has no intrinsic for the instruction, and llvmlite can assemble
# only for the machine that it runs on, so this is machine code.
_CPUID_CODE = bytes.fromhex(
    "53"  # push rbx
    "4989d0"  # mov r8, rdx
    "89f8"  # mov eax, edi
    "89f1"  # mov ecx, esi
    "0fa2"  # cpuid
    "418900"  # mov [r8], eax
    "41895804"  # mov [r8 + 4], ebx
    "41894808"  # mov [r8 + 8], ecx
    "4189500c"  # mov [r8 + 12], edx
    "5b"  # pop rbx
)


def mask_of(features: Iterable[str]) -> int:
    """The bits that FEATURES must have for code with these features of a Target to run."""
    return sum(_MASKS.get(feature, 0) for feature in features)


def emit_features(unit: Unit, is_linux: bool) -> None:
    """An AArch64 library for another system is taken to run on the machine that built it."""
    function = Function(unit, FEATURES, "i64", [], attributes='noinline "target-features"="+xsave"' * _is_x86(unit))
    if not _is_x86(unit):
        function.leave(_ask_linux(function) if is_linux else function.constant(-1, Type.I64))
        return
    _emit_cpuid(unit)
    # Under a hypervisor, CPUID takes microseconds.
    memo = define_global(function, "features.memo", 8)
    found = Variable(observe(memo))
    with function.when(found.get().equals(0), rare=True):
        found.set(_ask_cpuid(function) | _ASKED)
        publish(memo, found.get())
    function.leave(found.get())


def _is_x86(unit: Unit) -> bool:
    return "sse2" in unit.features


def _emit_cpuid(unit: Unit) -> None:
    code = f"[{len(_CPUID_CODE)} x i8] [{', '.join(f'i8 {byte}' for byte in _CPUID_CODE)}]"
    Function(unit, "cpuid", "void", [Type.U32, Type.U32, POINTER], attributes=f"naked noinline prologue {code}").leave()


def _ask_linux(function: Function) -> LlvmValue:
    found = function.constant(0, Type.I64)
    for entry, features in _HWCAP.items():
        bits = function.call("getauxval", Type.I64, 1, function.constant(entry, Type.I64))
        for name, bit in features.items():
            found |= (bits >> bit & 1) * _MASKS[name]
    return found


def _ask_cpuid(function: Function) -> LlvmValue:
    registers, zero = function.allocate("[4 x i32]"), function.constant(0, Type.I64)

    def cpuid(leaf: int, subleaf: int, register: int) -> LlvmValue:
        function.run("cpuid", function.constant(leaf, Type.U32), function.constant(subleaf, Type.U32), registers)
        return registers.offset(register, Type.U32).load(Type.U32).resize(Type.I64)

    saved, found = Variable(zero), zero
    with function.when((cpuid(1, 0, _ECX) >> _OSXSAVE & 1).equals(1)):
        saved.set(function.call("llvm.x86.xgetbv", Type.I64, 1, function.constant(0, Type.I32)))
    last_leaf = {first: cpuid(first, 0, _EAX) for first in (0, _EXTENDED)}
    for leaf, subleaf, register, state, features in _CPUID:
        is_valid = (last_leaf[leaf & _EXTENDED] >= leaf) & (saved.get() & state).equals(state)
        bits = is_valid.choose(cpuid(leaf, subleaf, register), zero)
        for name, bit in features.items():
            found |= (bits >> bit & 1) * _MASKS[name]
    return found
