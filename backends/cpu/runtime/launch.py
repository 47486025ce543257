"""Runs a kernel with the pool and a workspace. Both Python and C call kernels through this.

    int32_t akgrt_launch(kernel, kernel_workspace, void **tensors, const int64_t *sizes, int64_t threads,
                         int64_t fault[3]);

A `threads` of 0 means one for each processor. `fault` may be null; else it gets a failed check's site, index and size.
"""

from __future__ import annotations

import os
import sys

from akg.backends.cpu.abi import ALIGNMENT, INTERRUPTED_SITE, CallField, Status
from akg.backends.cpu.builder import POINTER, Function, LlvmValue, Unit, Variable
from akg.backends.cpu.runtime import pool, signals
from akg.backends.cpu.runtime.words import define_global, is_null, null, read, update, write
from akg.dsl.ir.types import Type
from akg.dsl.target import Target

LAUNCH = "akgrt_launch"
IMPORTS = (*pool.IMPORTS, "aligned_alloc", "free", "sysconf")

_KEPT_BYTES = 256 << 20  # the greatest workspace that is kept for the next call
_LINUX_PROCESSORS = 84  # sysconf's name for their number


def runtime_unit(target: Target, watch_forks: bool, in_python: bool = False) -> Unit:
    """With `in_python`, it needs the interpreter's functions, and signals can stop a call."""
    unit = Unit(frozenset(target.features))
    if in_python:
        signals.emit_signal_check(unit)
    else:
        Function(unit, pool.POLL, "void", [POINTER]).leave()
    pool.emit_pool(unit, watch_forks)
    function = Function(unit, LAUNCH, "i32", [POINTER] * 4 + [Type.I64, POINTER], linkage="", attributes="noinline")
    kernel, measure, tensors, sizes, threads, fault = function.parameters
    workers = _count_workers(threads, target)
    size = function.call(measure, Type.I64, 1, sizes, workers)
    with function.when(size < 0, rare=True):
        function.leave(function.constant(Status.BAD_SIZES, Type.I32))
    block = Variable(null(function))
    with function.when(size > 0):
        block.set(_take_block(size))

    call = function.allocate(f"[{len(CallField)} x i64]")
    write(call, CallField.PARALLEL, unit.functions[pool.PARALLEL].address)
    write(call, CallField.WORKERS, workers)
    write(call, CallField.SITE, 0)
    status = function.call(kernel, Type.I32, 1, tensors, sizes, block.get().offset(ALIGNMENT), call)

    with function.when(size > 0):
        _return_block(block.get())
    with function.when(read(call, CallField.SITE).equals(INTERRUPTED_SITE), rare=True):
        function.leave(function.constant(Status.INTERRUPTED, Type.I32))
    with function.when(status.equals(Status.OUT_OF_BOUNDS) & ~is_null(fault), rare=True):
        write(fault, 0, read(call, CallField.SITE) - 1)
        write(fault, 1, read(call, CallField.INDEX))
        write(fault, 2, read(call, CallField.SIZE))
    function.leave(status)
    return unit


def _count_workers(threads: LlvmValue, target: Target) -> LlvmValue:
    function, workers = threads.function, Variable(threads)
    elsewhere = target.name == "cpu" and sys.platform != "linux"
    name = os.sysconf_names["SC_NPROCESSORS_ONLN"] if elsewhere else _LINUX_PROCESSORS
    with function.when(threads < 1):
        workers.set(function.call("sysconf", Type.I64, 1, function.constant(name, Type.I32)))
    return function.intrinsic("smax", function.intrinsic("smin", workers.get(), pool.MAX_WORKERS), 1)


def _take_block(size: LlvmValue) -> LlvmValue:
    """Its first word is its capacity, and the workspace starts at ALIGNMENT. Leaves the function if there is none."""
    function = size.function
    block = Variable(update(_spare(function), "xchg", null(function)))
    with function.when(~is_null(block.get())), function.when(read(block.get(), 0) < size):
        function.run("free", block.get())
        block.set(null(function))
    with function.when(is_null(block.get())):
        whole = (size + (2 * ALIGNMENT - 1)) & -ALIGNMENT
        block.set(function.call("aligned_alloc", POINTER, 1, size.like(ALIGNMENT), whole))
        with function.when(is_null(block.get()), rare=True):
            function.leave(function.constant(Status.NO_MEMORY, Type.I32))
        write(block.get(), 0, size)
    return block.get()


def _return_block(block: LlvmValue) -> None:
    function, unwanted = block.function, Variable(block)
    with function.when(read(block, 0) <= _KEPT_BYTES):
        unwanted.set(update(_spare(function), "xchg", block))
    function.run("free", unwanted.get())


def _spare(function: Function) -> LlvmValue:
    return define_global(function, "spare_block", 8)
