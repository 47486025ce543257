"""What a C program calls to open, run and close a model, and to run the best level of a kernel that has several.

    int32_t akgrt_open(description, const char *path, akgrt_model **model);
    int32_t akgrt_run(description, const akgrt_model *model, void **tensors, const int64_t *sizes, int64_t threads,
                      int64_t fault[3]);
    void akgrt_close(akgrt_model *model);
    int32_t akgrt_call(description, void **tensors, const int64_t *sizes, int64_t threads, int64_t fault[3]);

A description is a constant record of DescriptionField, which `descriptions.py` writes. `tensors` are without the
weights. This code must run on any processor of its family, since it is what finds out that the kernels cannot.
"""

from __future__ import annotations

import sys
from enum import IntEnum

from akg.backends.cpu.abi import Status
from akg.backends.cpu.builder import POINTER, Function, LlvmValue, Unit, Variable
from akg.backends.cpu.runtime import processor
from akg.backends.cpu.runtime.launch import LAUNCH
from akg.backends.cpu.runtime.words import is_null, null, read, read_pointer, word, write
from akg.backends.weights_file import HEADER_BYTES, HeaderWord
from akg.dsl.ir.types import Type
from akg.dsl.target import Target

OPEN, RUN, CLOSE, CALL = EXPORTS = "akgrt_open", "akgrt_run", "akgrt_close", "akgrt_call"
IMPORTS = (LAUNCH, "open", "lseek", "mmap", "munmap", "close", "malloc", "free", *processor.IMPORTS)

# These have the same values on Linux and macOS.
_O_RDONLY, _SEEK_END, _PROT_READ, _MAP_PRIVATE, _MAP_FAILED = 0, 2, 1, 2, -1
_LANES = 8  # of the checksum: with 16-byte vectors, its two sums then fill half of the registers


class DescriptionField(IntEnum):
    HEADER = 0  # points at the header that the weights file must have
    TENSORS = 1  # how many the caller passes
    LEVEL_COUNT = 2
    LEVELS = 3  # records of LevelField follow from here, the best first


class LevelField(IntEnum):
    FEATURES = 0  # as `processor.mask_of` gives them
    KERNEL = 1
    MEASURE = 2  # the kernel's workspace function
    WEIGHT_COUNT = 3
    OFFSETS = 4  # points at the offset of each weight in the file


class _ModelField(IntEnum):
    DESCRIPTION = 0
    LEVEL = 1
    MAPPING = 2


def models_unit(target: Target) -> Unit:
    unit = Unit(frozenset(target.features))
    processor.emit_features(unit, is_linux=target.name != "cpu" or sys.platform == "linux")
    _emit_open(unit)
    _emit_run(unit)
    _emit_close(unit)
    _emit_call(unit)
    return unit


def _emit_open(unit: Unit) -> None:
    function = Function(unit, OPEN, "i32", [POINTER] * 3, linkage="")
    description, path, result = function.parameters
    result.store(null(function))
    level = _best_level(description)
    mapping, size = _map_file(path)

    def refuse_if(condition: LlvmValue, status: Status) -> None:
        with function.when(condition, rare=True):
            function.call("munmap", Type.I32, 1, mapping, size)
            function.leave(function.constant(status, Type.I32))

    header = read_pointer(description, DescriptionField.HEADER)
    for position in range(HEADER_BYTES // 8):
        names_the_build = HeaderWord.VERSION <= position < HeaderWord.SIZE
        status = Status.OTHER_BUILD if names_the_build else Status.DAMAGED_WEIGHTS
        refuse_if(read(mapping, position).differs(read(header, position)), status)
    refuse_if(size.differs(read(header, HeaderWord.SIZE)), Status.DAMAGED_WEIGHTS)
    total, weighted = _checksum(mapping.offset(HEADER_BYTES), (size - HEADER_BYTES) >> 2)
    is_intact = total.equals(read(header, HeaderWord.SUM)) & weighted.equals(read(header, HeaderWord.WEIGHTED_SUM))
    refuse_if(~is_intact, Status.DAMAGED_WEIGHTS)

    model = function.call("malloc", POINTER, 1, size.like(8 * len(_ModelField)))
    refuse_if(is_null(model), Status.NO_MEMORY)
    for field, value in zip(_ModelField, (description, level, mapping), strict=True):
        write(model, field, value)
    result.store(model)
    function.leave(function.constant(Status.DONE, Type.I32))


def _map_file(path: LlvmValue) -> tuple[LlvmValue, LlvmValue]:
    """The mapping and its size, which holds at least a header. Leaves the function if there is none."""
    function = path.function

    def integer(number: int) -> LlvmValue:
        return function.constant(number, Type.I32)

    _leave_if(is_null(path), Status.UNREADABLE_WEIGHTS)
    file, zero = function.call("open", Type.I32, 1, path, integer(_O_RDONLY)), function.constant(0, Type.I64)
    _leave_if(file < 0, Status.UNREADABLE_WEIGHTS)
    size = function.call("lseek", Type.I64, 1, file, zero, integer(_SEEK_END))
    with function.when(size.bits_as(Type.U64) < HEADER_BYTES, rare=True):
        function.call("close", Type.I32, 1, file)
        function.leave(integer(Status.DAMAGED_WEIGHTS))
    protection, sharing = integer(_PROT_READ), integer(_MAP_PRIVATE)
    mapping = function.call("mmap", POINTER, 1, null(function), size, protection, sharing, file, zero)
    function.call("close", Type.I32, 1, file)
    _leave_if(mapping.convert("ptrtoint", Type.I64).equals(_MAP_FAILED), Status.UNREADABLE_WEIGHTS)
    return mapping, size


def _checksum(words: LlvmValue, count: LlvmValue) -> tuple[LlvmValue, LlvmValue]:
    """`weights_file.checksum`. Reading every page also spares the first run its page faults."""
    function = words.function
    sums, sums_of_sums = (Variable(function.constant(0, Type.I64, _LANES)) for _ in range(2))
    with function.loop(0, count, _LANES) as position:
        sums.set(sums.get() + words.offset(position, Type.U32).load(Type.U32, _LANES).resize(Type.I64))
        sums_of_sums.set(sums_of_sums.get() + sums.get())
    # The word at `position + lane` is in `sums_of_sums` once for each step from there to the end.
    weighted = sums.get() * (function.vector(range(_LANES), Type.I64) + count) - sums_of_sums.get() * _LANES
    add_lanes = f"llvm.vector.reduce.add.v{_LANES}i64"
    return function.call(add_lanes, Type.I64, 1, sums.get()), function.call(add_lanes, Type.I64, 1, weighted)


def _emit_run(unit: Unit) -> None:
    function = Function(unit, RUN, "i32", [POINTER] * 4 + [Type.I64, POINTER], linkage="")
    description, model, tensors, *rest = function.parameters
    _leave_if(is_null(model), Status.WRONG_MODEL)
    _leave_if(
        read(model, _ModelField.DESCRIPTION).differs(description.convert("ptrtoint", Type.I64)), Status.WRONG_MODEL
    )
    level, mapping = read_pointer(model, _ModelField.LEVEL), read_pointer(model, _ModelField.MAPPING)
    weights, others = read(level, LevelField.WEIGHT_COUNT), read(description, DescriptionField.TENSORS)
    arguments = function.emit(POINTER, 1, f"alloca ptr, {weights + others}")
    with function.loop(0, weights) as number:
        write(arguments, number, mapping.offset(read(read_pointer(level, LevelField.OFFSETS), number)))
    with function.loop(0, others) as number:
        write(arguments, weights + number, read_pointer(tensors, number))
    function.leave(_launch(level, arguments, *rest))


def _emit_close(unit: Unit) -> None:
    function = Function(unit, CLOSE, "void", [POINTER], linkage="")
    [model] = function.parameters
    with function.when(~is_null(model)):
        mapping = read_pointer(model, _ModelField.MAPPING)
        header = read_pointer(read_pointer(model, _ModelField.DESCRIPTION), DescriptionField.HEADER)
        function.call("munmap", Type.I32, 1, mapping, read(header, HeaderWord.SIZE))
        function.run("free", model)
    function.leave()


def _emit_call(unit: Unit) -> None:
    function = Function(unit, CALL, "i32", [POINTER] * 3 + [Type.I64, POINTER], linkage="")
    description, *arguments = function.parameters
    function.leave(_launch(_best_level(description), *arguments))


def _launch(level: LlvmValue, *arguments: LlvmValue) -> LlvmValue:
    kernel, measure = read_pointer(level, LevelField.KERNEL), read_pointer(level, LevelField.MEASURE)
    return level.function.call(LAUNCH, Type.I32, 1, kernel, measure, *arguments)


def _best_level(description: LlvmValue) -> LlvmValue:
    """Leaves the function if this processor can run none."""
    function = description.function
    lacking, best = ~function.call(processor.FEATURES, Type.I64, 1), Variable(null(function))
    with function.loop(0, read(description, DescriptionField.LEVEL_COUNT)) as number:
        level = word(description, number * len(LevelField) + int(DescriptionField.LEVELS))
        with function.when(is_null(best.get()) & (read(level, LevelField.FEATURES) & lacking).equals(0)):
            best.set(level)
    _leave_if(is_null(best.get()), Status.UNSUPPORTED_PROCESSOR)
    return best.get()


def _leave_if(condition: LlvmValue, status: Status) -> None:
    function = condition.function
    with function.when(condition, rare=True):
        function.leave(function.constant(status, Type.I32))
