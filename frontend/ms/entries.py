"""The two C functions by which MindSpore calls a kernel, as wrappers round the CPU backend's own."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum

from akg.backends.cpu.abi import ALIGNMENT, CallField, Status
from akg.backends.cpu.builder import POINTER, Function, LlvmValue, Unit, Variable
from akg.backends.cpu.machine import compile_object
from akg.backends.cpu.runtime.launch import LAUNCH
from akg.backends.cpu.runtime.words import is_null, null, read, read_pointer, word, write
from akg.dsl.ir.types import Type
from akg.dsl.target import Target

Spec = tuple[str, tuple[int, ...]]  # a tensor's type, as NumPy and MindSpore name it, and its shape


class _Service(IntEnum):
    """What MindSpore lends to a fused kernel."""

    LAUNCH = 0  # int launch(int (*task)(int id, int count, void *data), void *data, int ignored)
    MALLOC = 1
    FREE = 2


class _Job(IntEnum):
    """The `data` of a launch."""

    TASK = 0
    CLOSURE = 1
    COUNT = 2
    WORKERS = 3


def fused_entry(name: str, symbol: str, target: Target, workers: int) -> bytes:
    """An object with `void name(void **args)`, where `args` holds the table of services and then the tensors.

    MindSpore tells its number of threads only once they run, but each needs a part of the workspace. So there is room
    for `workers` of them, and any others stay idle.
    """
    unit = Unit(frozenset(target.features))
    kernel, measure = _declare_kernel(unit, symbol)
    parallel = _parallel(unit)
    function = Function(unit, name, "void", [POINTER], linkage="")
    [arguments] = function.parameters
    services, block = read_pointer(arguments, 0), Variable(null(function))
    size = function.call(_address(function, measure), Type.I64, 1, null(function), function.constant(workers, Type.I64))
    with function.when(size > 0):
        block.set(function.call(read_pointer(services, _Service.MALLOC), POINTER, 1, size + ALIGNMENT))
        with function.when(is_null(block.get()), rare=True):
            function.run("llvm.trap")  # there is no way to report a failure, and to return would give wrong results
    call = function.allocate(f"[{len(CallField)} x i64]")
    write(call, CallField.PARALLEL, parallel.address)
    write(call, CallField.WORKERS, workers)
    write(call, CallField.SITE, 0)
    write(call, CallField.POOL, services)
    workspace = block.get().offset(-block.get().convert("ptrtoint", Type.I64) & (ALIGNMENT - 1))
    # Its shapes are static and its subscripts are guarded, so it cannot fail.
    function.call(_address(function, kernel), Type.I32, 1, word(arguments, 1), null(function), workspace, call)
    with function.when(size > 0):
        function.run(read_pointer(services, _Service.FREE), block.get())
    function.leave()
    return compile_object(unit, target, (kernel, measure))


def _parallel(unit: Unit) -> Function:
    """The `parallel` of a call, on MindSpore's threads."""
    share = _share(unit)
    function = Function(unit, "parallel", "void", [POINTER, POINTER, POINTER, Type.I64])
    call, task, closure, count = function.parameters
    job = function.allocate(f"[{len(_Job)} x i64]")
    for field, value in zip(_Job, (task, closure, count, read(call, CallField.WORKERS)), strict=True):
        write(job, field, value)
    launch = read_pointer(read_pointer(call, CallField.POOL), _Service.LAUNCH)
    with function.when(count > 0):
        function.call(launch, Type.I32, 1, share.address, job, function.constant(0, Type.I32))
    function.leave()
    return function


def _share(unit: Unit) -> Function:
    """Runs one thread's contiguous share of a job."""
    function = Function(unit, "share", "i32", [Type.I32, Type.I32, POINTER])
    worker, threads = (number.resize(Type.I64) for number in function.parameters[:2])
    job = function.parameters[2]
    count, workers = read(job, _Job.COUNT), function.intrinsic("smin", threads, read(job, _Job.WORKERS))
    begin, end = count * worker / workers, count * (worker + 1) / workers
    with function.when((worker < workers) & (begin < end)):
        function.run(read_pointer(job, _Job.TASK), read_pointer(job, _Job.CLOSURE), begin, end, worker)
    function.leave(function.constant(0, Type.I32))
    return function


def custom_entry(name: str, symbol: str, target: Target, threads: int, tensors: Sequence[Spec]) -> bytes:
    """An object with `int name(int count, void **data, int *ranks, int64_t **shapes, char **types, void *, void *)`.

    It gives BAD_SIZES unless the tensors are those that the kernel was compiled for.
    """
    unit = Unit(frozenset(target.features))
    imports = _declare_kernel(unit, symbol)
    function = Function(unit, name, "i32", [Type.I32, *[POINTER] * 6], linkage="")
    count, data, ranks, shapes, types, _, _ = function.parameters

    def require(value: LlvmValue, expected: int) -> None:
        with function.when(value.differs(expected), rare=True):
            function.leave(function.constant(Status.BAD_SIZES, Type.I32))

    require(count, len(tensors))
    for position, (type, shape) in enumerate(tensors):
        require(ranks.offset(position, Type.I32).load(Type.I32), len(shape))
        for axis, size in enumerate(shape):
            require(read(read_pointer(shapes, position), axis), size)
        for place, character in enumerate(f"{type}\0".encode()):
            require(read_pointer(types, position).offset(place).load(Type.U8), character)
    kernel, measure = (_address(function, imported) for imported in imports)
    settings = null(function), function.constant(threads, Type.I64), null(function)
    function.leave(function.call(LAUNCH, Type.I32, 1, kernel, measure, data, *settings))
    return compile_object(unit, target, (*imports, LAUNCH))


def _declare_kernel(unit: Unit, symbol: str) -> tuple[str, str]:
    measure = f"{symbol}_workspace"
    unit.declarations[symbol] = f"declare hidden i32 @{symbol}(ptr, ptr, ptr, ptr)"
    unit.declarations[measure] = f"declare hidden i64 @{measure}(ptr, i64)"
    return symbol, measure


def _address(function: Function, name: str) -> LlvmValue:
    return LlvmValue(function, POINTER, 1, f"@{name}")
