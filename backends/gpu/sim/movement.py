"""The instructions that move data: between registers and memory, within a warp, and through the tensor cores."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from akg.backends.gpu.sim.counters import WARP, Array
from akg.backends.gpu.sim.memory import ANYONE
from akg.backends.gpu.sim.parser import Address, Instruction, Operand, Register, SimulationError
from akg.backends.gpu.sim.rounding import from_bfloat16
from akg.backends.gpu.sim.threads import SHARED, Action, Copy, Threads, dtype_of

Operands = Sequence[Operand]
_RULES: list[tuple[re.Pattern[str], Callable[..., None]]] = []
_SPACE, _TYPE = r"(?:\.(global|shared|local|const))?", r"(?:\.v[24])?\.([bsu](?:8|16|32|64)|f32|f64)"
_WORD = np.dtype(np.uint32)
_CARRY = Register("carry flag", 4)


def decode_movement(instruction: Instruction) -> Action | None:
    if instruction.opcode.startswith("mov") and not any(isinstance(each, tuple) for each in instruction.operands):
        return None
    for pattern, rule in _RULES:
        if found := pattern.fullmatch(instruction.opcode):
            return partial(rule, *found.groups(), instruction.operands)
    return None


def _rule(pattern: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def add(rule: Callable[..., None]) -> Callable[..., None]:
        _RULES.append((re.compile(pattern), rule))
        return rule

    return add


def _vector(operand: Operand) -> tuple[Operand, ...]:
    return operand if isinstance(operand, tuple) else (operand,)


def _gathered(threads: Threads, operand: Operand, type: str) -> Array:
    """A row for each active thread, and a column for each register."""
    return np.stack([threads.read_each(part, dtype_of(type)) for part in _vector(operand)], axis=1)


def _scatter(threads: Threads, operand: Operand, rows: Array) -> None:
    for part, column in zip(_vector(operand), rows.reshape(-1, len(_vector(operand))).T, strict=True):
        threads.write(part, column)


@_rule(r"mov\.b(16|32|64)")
def _repack(bits: str, operands: Operands, threads: Threads) -> None:
    target_type, source_type = (f"b{int(bits) // len(_vector(operand))}" for operand in operands)
    _scatter(threads, operands[0], _gathered(threads, operands[1], source_type).view(dtype_of(target_type)))


def parameter(name: Operand, offset: int = 0) -> Register:
    return Register(f"{name}+{offset}", 8)


@_rule(rf"(ld|st)\.param{_TYPE}")
def _pass(direction: str, type: str, operands: Operands, threads: Threads) -> None:
    values, address = operands if direction == "ld" else operands[::-1]
    assert isinstance(address, Address)
    step = dtype_of(type).itemsize
    slots = tuple(parameter(address.base, address.offset + n * step) for n in range(len(_vector(values))))
    target, source = (values, slots) if direction == "ld" else (slots, values)
    if direction == "ld" and any(slot not in threads.registers for slot in slots):
        raise SimulationError("this parameter was never set")
    _scatter(threads, target, _gathered(threads, source, type))


@_rule(rf"ld(\.volatile)?{_SPACE}(?:\.nc)?{_TYPE}")
def _load(volatile: str | None, space: str | None, type: str, operands: Operands, threads: Threads) -> None:
    target, address = operands
    size = dtype_of(type).itemsize * len(_vector(target))
    items = threads.load(threads.addresses(address, space), size, threads.running, may_race=bool(volatile))
    _scatter(threads, target, items.view(dtype_of(type)))


@_rule(rf"st{_SPACE}{_TYPE}")
def _store(space: str | None, type: str, operands: Operands, threads: Threads) -> None:
    rows = _gathered(threads, operands[1], type)
    threads.store(threads.addresses(operands[0], space), rows.view(f"V{rows[0].nbytes}").ravel())


@_rule(r"atom(?:\.global)?\.cas\.(b32|b64)")
def _compare_and_swap(type: str, operands: Operands, threads: Threads) -> None:
    dtype = dtype_of(type)
    expected, new = (threads.read_each(operand, dtype) for operand in operands[2:])
    old = np.empty(len(new), dtype)
    for region, chosen, offsets in threads.locate(
        threads.addresses(operands[1], None), dtype.itemsize, threads.running
    ):
        words = region.bytes.view(dtype)
        for n, place in zip(np.arange(len(new))[chosen], offsets // dtype.itemsize, strict=True):
            old[n] = words[place]
            words[place] = new[n] if old[n] == expected[n] else old[n]
    threads.write(operands[0], old)


@_rule(r"(add|sub|mad)(?=c|.*\.cc)(c?)(?:\.(lo|hi))?(\.cc)?\.u32")
def _carrying(name: str, takes: str, half: str | None, gives: str | None, operands: Operands, threads: Threads) -> None:
    """Long arithmetic, which passes a carry or a borrow from one instruction to the next."""
    *factors, last = (threads.read(operand, _WORD).astype(np.uint64) for operand in operands[1:])
    first = factors[0] * factors[1] >> 32 * (half == "hi") & 0xFFFFFFFF if name == "mad" else factors[0]
    last = last + (threads.read(_CARRY, _WORD) if takes else 0)
    total = first - last if name == "sub" else first + last
    threads.write(operands[0], total.astype(_WORD))
    if gives:
        threads.write(_CARRY, total >> 32 & 1)


@_rule(r"bar(?:rier)?\.sync")
def _barrier(operands: Operands, threads: Threads) -> None:
    if tuple(operands) != (0,):
        raise SimulationError("the simulator does not know barriers for part of a block")
    threads.epochs[threads.active] += 1


@_rule(r"shfl\.sync\.bfly\.b32")
def _butterfly(operands: Operands, threads: Threads) -> None:
    target, source, distance, clamp, members = operands
    if (threads.read(clamp, _WORD) != WARP - 1).any() or (~threads.read(members, _WORD)).any():
        raise SimulationError("the simulator does not know shuffles for part of a warp")
    values = np.full(threads.count, 0xFFFFFFFF, _WORD)  # a thread that has left gives no defined value
    values[threads.active] = threads.read(source, _WORD)
    results = values[threads.running ^ threads.read(distance, _WORD) % WARP], np.ones(1, bool)
    for register, result in zip(_vector(target), results, strict=False):
        threads.write(register, result)


@_rule(r"vote\.sync\.ballot\.b32")
def _ballot(operands: Operands, threads: Threads) -> None:
    target, predicate, members = operands
    if (~threads.read(members, _WORD)).any():
        raise SimulationError("the simulator does not know votes of part of a warp")
    votes = np.zeros(threads.count, bool)  # a thread that has left votes no
    votes[threads.active] = threads.read(predicate, np.dtype(bool))
    threads.write(target, np.packbits(votes, bitorder="little").view(_WORD)[threads.running // WARP])


@_rule(r"cp\.async\.c[ag]\.shared\.global")
def _start_copy(operands: Operands, threads: Threads) -> None:
    """The data lands at once, but every access to it is a race until its thread has waited."""
    target, source, size, *given = operands
    assert isinstance(size, int)
    running, lengths = threads.running, threads.read_each(given[0] if given else size, _WORD)
    if ((lengths != 0) & (lengths != size)).any():
        raise SimulationError("the simulator does not know partial copies")
    items, copied = np.zeros(len(running), f"V{size}"), lengths != 0
    if copied.any():
        items[copied] = threads.load(threads.addresses(source, "global")[copied], size, running[copied])
    for region, _, offsets in threads.locate(threads.addresses(target, "shared"), size, running):
        region.note_write(offsets, size, threads.stamps(running))
        region.restamp(offsets, size, np.full(len(offsets), ANYONE))
        region.items(size)[offsets // size] = items
        threads.copies.append(Copy(running, offsets, size, threads.groups[running]))


@_rule(r"cp\.async\.commit_group")
def _commit(operands: Operands, threads: Threads) -> None:
    threads.groups[threads.active] += 1


@_rule(r"cp\.async\.wait_group")
def _wait(operands: Operands, threads: Threads) -> None:
    finished = np.zeros(threads.count, np.int64)
    finished[threads.active] = threads.groups[threads.active] - threads.read(operands[0], _WORD)
    copies, threads.copies = threads.copies, []
    for copy in copies:
        done = copy.groups < finished[copy.threads]
        threads.regions[SHARED].restamp(copy.offsets[done], copy.size, threads.stamps(copy.threads[done]))
        if not done.all():
            threads.copies.append(Copy(copy.threads[~done], copy.offsets[~done], copy.size, copy.groups[~done]))


def _whole_warps(threads: Threads) -> Array:
    running = threads.running
    if len(running) != WARP * len(np.unique(running // WARP)):
        raise SimulationError("only part of a warp runs this")
    return running


@_rule(r"ldmatrix\.sync\.aligned\.m8n8\.x([124])(\.trans)?\.shared\.b16")
def _load_matrices(count: str, transposed: str | None, operands: Operands, threads: Threads) -> None:
    """Lanes 8n to 8n + 7 point at the rows of matrix n. Every lane gets two neighbours from each matrix."""
    running, matrices = _whole_warps(threads), int(count)
    pointing = running % WARP < 8 * matrices
    rows = threads.load(threads.addresses(operands[1], "shared")[pointing], 16, running[pointing])
    squares = rows.view(np.uint16).reshape(-1, matrices, 8, 8)
    pairs = np.ascontiguousarray(squares.swapaxes(2, 3) if transposed else squares).view(_WORD)
    _scatter(threads, operands[0], pairs.reshape(-1, matrices, WARP).swapaxes(1, 2))


def _assembled(values: Array, down: int, across: int, run: int = 2) -> Array:
    """In each square of 8 rows, a lane holds `run` neighbours of row `lane // 4`. Squares go down, then across."""
    squares = values.astype(np.float64).reshape(-1, 8, 4, across, down, run)
    return squares.transpose(0, 4, 1, 3, 2, 5).reshape(-1, 8 * down, 4 * run * across)


@_rule(r"mma\.sync\.aligned\.m16n8k16\.row\.col\.(f32)\.(f16|bf16)\.(\2)\.f32")
@_rule(r"mma\.sync\.aligned\.m16n8k32\.row\.col\.(s32)\.([su]8)\.([su]8)\.s32")
def _multiply_matrices(type: str, left_type: str, right_type: str, operands: Operands, threads: Threads) -> None:
    _whole_warps(threads)

    def matrix(operand: Operand, type: str, down: int) -> Array:
        values = _gathered(threads, operand, "b32").view(dtype_of(type))
        return _assembled(from_bfloat16(values) if type == "bf16" else values, down, 2, 4 // values.itemsize)

    target, left, right, addend = operands
    product = matrix(left, left_type, 2) @ matrix(right, right_type, 1).swapaxes(1, 2)
    total = product + _assembled(_gathered(threads, addend, type), 2, 1)
    total = total.astype(np.float32) if type == "f32" else total.astype(np.int64).astype(np.int32)  # it wraps around
    _scatter(threads, target, total.reshape(-1, 2, 8, 4, 2).transpose(0, 2, 3, 1, 4))
