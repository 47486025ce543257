"""Gathers whose elements may lie close together, as in resizing and padding. Those are loaded whole and permuted."""

from __future__ import annotations

from akg.backends.cpu.builder import Function, LlvmValue, Variable
from akg.backends.cpu.codegen.access import Lanes, concatenate, gather
from akg.dsl.ir.types import Type

# By feature: the lanes of a register, and how many registers one permutation picks from.
_PERMUTATIONS = {"avx512f": (16, 2), "avx2": (8, 1)}
_MOST_REGISTERS = 4


def _permutation(function: Function) -> tuple[int, int] | None:
    return next((row for feature, row in _PERMUTATIONS.items() if feature in function.unit.features), None)


def can_permute(function: Function, type: Type, lanes: Lanes) -> bool:
    found = _permutation(function)
    return found is not None and type.bytes == 4 and found[0] <= lanes.width <= _MOST_REGISTERS * found[0]


def gather_nearby(base: LlvmValue, type: Type, offsets: LlvmValue, lanes: Lanes, size: LlvmValue) -> LlvmValue:
    """As `gather`, from a tensor of `size` elements. Each register tests whether its lanes fall in one window."""
    function, active = base.function, lanes.active(base.function)
    width, sources = _permutation(function) or (0, 0)
    parts = []
    for first in range(0, lanes.width, width):
        own = range(first, first + width)
        mask = None if active is None else active.splat(lanes.width).shuffle(own)
        parts.append(_one_register(base, type, offsets.shuffle(own), Lanes(width, mask=mask), size, width * sources))
    return concatenate(parts)


def _one_register(
    base: LlvmValue, type: Type, offsets: LlvmValue, lanes: Lanes, size: LlvmValue, half: int
) -> LlvmValue:
    """The window has two halves of `half` elements. It starts a little before lane 0's, and stays in the tensor."""
    function, zeros = base.function, base.function.constant(0, type, lanes.width)
    start = function.intrinsic("smin", function.intrinsic("smax", offsets.lane(0) - half // 8, 0), size - 2 * half)
    places = offsets - start
    outside = places.bits_as(Type.U64) >= 2 * half
    is_spread = function.any(outside if lanes.mask is None else outside & lanes.mask) | (start < 0)
    result = Variable(zeros)
    with function.when(is_spread):
        result.set(gather(base, type, offsets, lanes))
    with function.when(~is_spread):
        picks = places.resize(Type.I32)
        low, high = (_permuted(base.offset(start + first, type), picks, half) for first in (0, half))
        value = (picks < half).choose(low, high).bits_as(type)
        result.set(value if lanes.mask is None else lanes.mask.choose(value, zeros))
    return result.get()


def _permuted(start: LlvmValue, picks: LlvmValue, count: int) -> LlvmValue:
    """For each lane, the element that it picks of `count`. Only the low bits of a pick matter."""
    function, width = start.function, picks.lanes
    first, *second = (start.offset(n, Type.F32).load(Type.F32, width) for n in range(0, count, width))
    name = "llvm.x86.avx512.vpermi2var.ps.512" if second else "llvm.x86.avx2.permps"
    return function.call(name, Type.F32, width, first, picks, *second)
