"""Vector loads and stores, which touch the memory of the active lanes and no other."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import zip_longest

from akg.backends.cpu.builder import Function, LlvmValue, mangle
from akg.backends.cpu.loops.addresses import LARGEST_SHUFFLED_STRIDE, LINE
from akg.dsl.ir.types import Type


@dataclass(frozen=True)
class Lanes:
    """The lanes of a vector that are at work: the first `count` (all if None), and of those the ones in `mask`."""

    width: int = 1
    count: int | LlvmValue | None = None
    mask: LlvmValue | None = None

    def active(self, function: Function) -> LlvmValue | None:
        if self.count is None:
            return self.mask
        if isinstance(self.count, int):
            first = function.vector([lane < self.count for lane in range(self.width)], Type.BOOL)
        else:
            first = function.vector(range(self.width), Type.I32) < self.count.resize(Type.I32)
        return first if self.mask is None else first & self.mask

    @property
    def leading(self) -> int | None:
        """How many lanes work, if they are the first ones and that is known now."""
        return None if self.mask or isinstance(self.count, LlvmValue) else self.count or self.width


def load_strided(start: LlvmValue, type: Type, step: int | LlvmValue, lanes: Lanes) -> LlvmValue:
    """Lane n is the element `n * step` from `start`."""
    function, count = start.function, lanes.leading
    if count is None:
        if isinstance(step, int) and step == 1:
            return _masked_load("load", start, type, lanes)
        return gather(start, type, function.vector(range(lanes.width), Type.I64) * step, lanes)
    if isinstance(step, int) and step == 1 and count.bit_count() > 1 and "avx512f" in function.unit.features:
        return _masked_load("load", start, type, lanes)  # one instruction, where pieces would need shuffles
    order = [min(lane, count - 1) for lane in range(lanes.width)]
    if count == 1:
        return start.load(type).splat(lanes.width)
    if isinstance(step, int) and abs(step) == 1:
        whole = start.offset(min(0, step * (count - 1)), type).load(type, count)
        return (
            whole
            if (step, count) == (1, lanes.width)
            else whole.shuffle([n if step == 1 else count - 1 - n for n in order])
        )
    if isinstance(step, int) and -LARGEST_SHUFFLED_STRIDE <= step < 0:
        forwards = load_strided(start.offset(step * (count - 1), type), type, -step, lanes)
        return forwards.shuffle([count - 1 - n for n in order])
    if isinstance(step, int) and step == 2:
        # Two loads that overlap by one element end exactly at the last one wanted.
        halves = start.load(type, count), start.offset(count - 1, type).load(type, count)
        return halves[0].shuffle([2 * n + (2 * n >= count) for n in order], halves[1])
    if isinstance(step, int) and 0 < step <= LARGEST_SHUFFLED_STRIDE:
        return start.load(type, (count - 1) * step + 1).shuffle([n * step for n in order])
    result = LlvmValue(function, type, lanes.width, "zeroinitializer")
    for lane in range(count):
        element = start.offset(step * lane, type).load(type)
        result = function.emit(type, lanes.width, f"insertelement {result}, {element}, i32 {lane}")
    return result


def gather(base: LlvmValue, type: Type, offsets: LlvmValue, lanes: Lanes) -> LlvmValue:
    return _masked_load("gather", base.offset(offsets, type), type, lanes)


def _masked_load(kind: str, address: LlvmValue, type: Type, lanes: Lanes) -> LlvmValue:
    function = address.function
    zeros = LlvmValue(function, type, lanes.width, "zeroinitializer")
    name = f"llvm.masked.{kind}.{mangle(zeros)}.{mangle(address)}"
    mask = _mask(function, lanes)
    if kind == "load":
        mask = _opaque(mask, type)
    function.unit.declarations[name] = f"declare {zeros.llvm} @{name}({address.llvm}, i32, {mask.llvm}, {zeros.llvm})"
    return function.emit(type, lanes.width, f"call {zeros.llvm} @{name}({address}, i32 1, {mask}, {zeros})")


def store_contiguous(start: LlvmValue, value: LlvmValue, lanes: Lanes, bypass: LlvmValue | None = None) -> None:
    """Where `bypass` holds, a whole and aligned vector goes straight to memory, so its line is never read."""
    function, size = start.function, value.lanes * value.type.bytes
    if bypass and lanes.leading == lanes.width and size >= 16:
        alignment = min(size, LINE if "avx512f" in function.unit.features else LINE // 2)
        direct = bypass & (start.convert("ptrtoint", Type.I64) & alignment - 1).equals(0)
        with function.when(direct):
            function.do(f"store {value}, {start}, align {alignment}, !nontemporal !{{i32 1}}")
        with function.when(~direct):
            start.store(value)
    elif lanes.leading:
        start.store(value if lanes.leading == lanes.width else value.shuffle(range(lanes.leading)))
    else:
        _masked_store("store", start, value, lanes)


def scatter(base: LlvmValue, offsets: LlvmValue, value: LlvmValue, lanes: Lanes) -> None:
    _masked_store("scatter", base.offset(offsets, value.type), value, lanes)


def _masked_store(kind: str, address: LlvmValue, value: LlvmValue, lanes: Lanes) -> None:
    function = address.function
    alignment = function.constant(value.type.bytes, Type.I32)
    function.run(
        f"llvm.masked.{kind}.{mangle(value)}.{mangle(address)}", value, address, alignment, _mask(function, lanes)
    )


def _mask(function: Function, lanes: Lanes) -> LlvmValue:
    return (lanes.active(function) or function.constant(True, Type.BOOL)).splat(lanes.width)


def _opaque(mask: LlvmValue, type: Type) -> LlvmValue:
    """The mask of a load, hidden from LLVM behind a fence.

    If LLVM 22 finds that all lanes of one AVX register are off, it loads them all the same, or aborts.
    """
    features = mask.function.unit.features
    if type.bytes < 4 or "avx" not in features or "avx512f" in features:
        return mask
    signs, floats = (Type.I32, Type.F32) if type.bytes == 4 else (Type.I64, Type.F64)
    return mask.function.intrinsic("arithmetic.fence", mask.convert("sext", signs).bits_as(floats)).bits_as(signs) < 0


def prefetch(address: LlvmValue, level: int = 2) -> None:
    read, locality, data = (address.function.constant(n, Type.I32) for n in (0, 4 - level, 1))
    address.function.run("llvm.prefetch.p0", address, read, locality, data)


def transpose(rows: list[LlvmValue]) -> list[LlvmValue]:
    """The columns of a matrix, whose sides are powers of two. One that is no square goes as squares side by side."""
    height, width = len(rows), rows[0].lanes
    side = min(height, width)
    squares = _transpose_squares([concatenate(rows[n::side]) for n in range(side)])
    if width == side:
        return squares
    return [squares[n % side].shuffle(range(n - n % side, n - n % side + side)) for n in range(width)]


def _transpose_squares(rows: list[LlvmValue]) -> list[LlvmValue]:
    """Each run of as many lanes as there are rows, by swapping ever smaller blocks across its diagonal."""
    side, lanes, rows = len(rows), rows[0].lanes, list(rows)
    for block in (side >> shift for shift in range(1, side.bit_length())):
        for top in (n for n in range(side) if not n & block):
            upper, lower = rows[top], rows[top + block]
            rows[top] = upper.shuffle([lanes + n - block if n & block else n for n in range(lanes)], lower)
            rows[top + block] = upper.shuffle([lanes + n if n & block else n + block for n in range(lanes)], lower)
    return rows


def concatenate(vectors: list[LlvmValue]) -> LlvmValue:
    """Vectors of one length, end to end. Unless their number is a power of two, undefined lanes follow them."""
    while len(vectors) > 1:
        pairs = zip_longest(vectors[::2], vectors[1::2])
        vectors = [first.shuffle(range(2 * first.lanes), second) for first, second in pairs]
    return vectors[0]


def interleave(vectors: list[LlvmValue]) -> LlvmValue:
    """One long vector: lane 0 of each, then lane 1 of each, and so on."""
    count, lanes = len(vectors), vectors[0].lanes
    return concatenate(vectors).shuffle([n * lanes + lane for lane in range(lanes) for n in range(count)])
