"""One METH_FASTCALL function that does a whole call of any kernel, as a table describes it.

Its `self` is a tuple that starts with the table, as bytes: a PlanField, then a SlotField for each tensor.
"""

from __future__ import annotations

import ctypes
from enum import IntEnum, auto

import numpy as np

from akg.backends.cpu.abi import Status
from akg.backends.cpu.builder import POINTER, Function, LlvmValue, Unit, Variable
from akg.backends.cpu.runtime.launch import LAUNCH
from akg.backends.cpu.runtime.words import is_null, null, read, read_pointer, word, write
from akg.dsl.ir.types import Type

ENTRY = "akgrt_entry"
UNLOCKED_LAUNCH = "akgrt_launch_unlocked"  # like LAUNCH, for a caller that holds the interpreter's lock
IMPORTS = (
    *("Py_IncRef", "Py_DecRef", "PyEval_SaveThread", "PyEval_RestoreThread"),
    *("PyTuple_New", "PyTuple_GetItem", "PyTuple_SetItem", "PyBytes_AsString", "PyBytes_FromStringAndSize"),
    *("PyObject_CallNoArgs", "PyObject_CallOneArg", "PyObject_RichCompareBool"),
)

DENSE, WRITABLE = 0x1, 0x500  # NumPy's flags: C-contiguous; aligned and writeable
_EQUAL = 2  # Py_EQ


class PlanField(IntEnum):
    KERNEL = 0
    MEASURE = auto()  # the kernel's workspace function
    SIZES = auto()
    THREADS = auto()
    INPUTS = auto()
    TENSORS = auto()
    REPORT = auto()  # a Python callable that raises, given a status and a fault as the bytes of four words
    NEW_ARRAY = auto()  # PyArray_NewFromDescr
    NDARRAY = auto()
    NONE = auto()
    NOT_IMPLEMENTED = auto()


class SlotField(IntEnum):
    DTYPE = 0
    RANK = auto()
    SHAPE = auto()
    BYTES = auto()
    FLAGS = auto()  # those that an argument must have
    ALLOCATE = auto()  # a Python callable that makes this output, or null to ask NumPy


class _Array(IntEnum):
    """The words of an ndarray object."""

    TYPE = 1
    DATA = 2
    RANK = 3
    SHAPE = 4
    DTYPE = 7
    FLAGS = 8


def layout_is_known() -> bool:
    """Whether this Python and NumPy keep an array's fields where the entry reads them."""
    array = np.empty((3, 5, 2), np.float32)
    words = (ctypes.c_int64 * (max(_Array) + 1)).from_address(id(array))
    return (
        words[_Array.TYPE] == id(np.ndarray)
        and words[_Array.DATA] == array.ctypes.data
        and words[_Array.DTYPE] == id(array.dtype)
        and words[_Array.RANK] & 0xFFFFFFFF == array.ndim
        and words[_Array.FLAGS] & 0xFFFFFFFF == array.flags.num
        and tuple((ctypes.c_int64 * array.ndim).from_address(words[_Array.SHAPE])) == array.shape
    )


def emit_entry(unit: Unit) -> None:
    _emit_unlocked_launch(unit)
    function = Function(unit, ENTRY, "ptr", [POINTER, POINTER, Type.I64], linkage="")
    owner, arguments, count = function.parameters
    plan = _python("PyBytes_AsString", _python("PyTuple_GetItem", owner, count.like(0)))
    _decline_if(count.differs(read(plan, PlanField.INPUTS)), plan)
    tensors = function.emit(POINTER, 1, f"alloca ptr, {read(plan, PlanField.TENSORS)}")
    with function.loop(0, count) as number:
        array = read_pointer(arguments, number)
        _check_array(array, _slot(plan, number), plan)
        write(tensors, number, read(array, _Array.DATA))
    _check_overlap(tensors, count, plan)
    result = _allocate_outputs(tensors, count, plan)

    outcome = function.allocate("[4 x i64]")
    kernel, measure, sizes = (
        read_pointer(plan, field) for field in (PlanField.KERNEL, PlanField.MEASURE, PlanField.SIZES)
    )
    threads = read(plan, PlanField.THREADS)
    status = function.call(UNLOCKED_LAUNCH, Type.I32, 1, kernel, measure, tensors, sizes, threads, word(outcome, 1))
    with function.when(status.differs(Status.DONE), rare=True):
        function.run("Py_DecRef", result)
        with function.when(status.equals(Status.INTERRUPTED)):  # the handler's exception is set already
            function.leave(null(function))
        write(outcome, 0, status.resize(Type.I64))
        record = _python("PyBytes_FromStringAndSize", outcome, count.like(32))
        _fail_if_null(record, null(function))
        raised = _python("PyObject_CallOneArg", read_pointer(plan, PlanField.REPORT), record)
        function.run("Py_DecRef", record)
        function.leave(raised)
    function.leave(result)


def _emit_unlocked_launch(unit: Unit) -> None:
    function = Function(unit, UNLOCKED_LAUNCH, "i32", [POINTER] * 4 + [Type.I64, POINTER], "", "alwaysinline")
    state = function.call("PyEval_SaveThread", POINTER, 1)
    status = function.call(LAUNCH, Type.I32, 1, *function.parameters)
    function.run("PyEval_RestoreThread", state)
    function.leave(status)


def _check_array(array: LlvmValue, slot: LlvmValue, plan: LlvmValue) -> None:
    function = array.function
    _decline_if(read(array, _Array.TYPE).differs(read(plan, PlanField.NDARRAY)), plan)
    rank, flags = (word(array, field).load(Type.I32).resize(Type.I64) for field in (_Array.RANK, _Array.FLAGS))
    needed = read(slot, SlotField.FLAGS)
    _decline_if(rank.differs(read(slot, SlotField.RANK)) | (flags & needed).differs(needed), plan)
    with function.loop(0, rank) as axis:
        actual, expected = read_pointer(array, _Array.SHAPE), read_pointer(slot, SlotField.SHAPE)
        _decline_if(read(actual, axis).differs(read(expected, axis)), plan)
    with function.when(read(array, _Array.DTYPE).differs(read(slot, SlotField.DTYPE))):
        dtypes = read_pointer(array, _Array.DTYPE), read_pointer(slot, SlotField.DTYPE)
        equal = function.call("PyObject_RichCompareBool", Type.I32, 1, *dtypes, function.constant(_EQUAL, Type.I32))
        with function.when(equal < 0, rare=True):
            function.leave(null(function))
        _decline_if(equal.equals(0), plan)


def _check_overlap(tensors: LlvmValue, count: LlvmValue, plan: LlvmValue) -> None:
    function = plan.function
    with function.loop(0, count) as written:
        writable = (read(_slot(plan, written), SlotField.FLAGS) & WRITABLE).differs(0)
        with function.when(writable), function.loop(0, count) as other:
            starts = [read(tensors, number) for number in (written, other)]
            ends = [read(tensors, number) + read(_slot(plan, number), SlotField.BYTES) for number in (written, other)]
            overlap = function.intrinsic("smax", *starts) < function.intrinsic("smin", *ends)
            _decline_if(overlap & other.differs(written), plan)


def _allocate_outputs(tensors: LlvmValue, inputs: LlvmValue, plan: LlvmValue) -> LlvmValue:
    """What the call will return: None, an array or a tuple."""
    function, total = plan.function, read(plan, PlanField.TENSORS)
    result, several = Variable(null(function)), total - inputs > 1
    with function.when(total.equals(inputs)):
        result.set(_new_reference(read_pointer(plan, PlanField.NONE)))
    with function.when(several):
        result.set(_python("PyTuple_New", total - inputs))
        _fail_if_null(result.get(), null(function))
    with function.loop(inputs, total) as number:
        array = _new_array(_slot(plan, number), plan)
        _fail_if_null(array, result.get())
        write(tensors, number, read(array, _Array.DATA))
        with function.when(several):
            function.call("PyTuple_SetItem", Type.I32, 1, result.get(), number - inputs, array)
        result.set(several.choose(result.get(), array))
    return result.get()


def _new_array(slot: LlvmValue, plan: LlvmValue) -> LlvmValue:
    function, allocate = slot.function, read_pointer(slot, SlotField.ALLOCATE)
    nothing = null(function)
    array = Variable(nothing)
    with function.when(is_null(allocate)):
        kind = read_pointer(plan, PlanField.NDARRAY), _new_reference(read_pointer(slot, SlotField.DTYPE))
        shape = read(slot, SlotField.RANK).resize(Type.I32), read_pointer(slot, SlotField.SHAPE)
        defaults = nothing, nothing, function.constant(0, Type.I32), nothing
        array.set(function.call(read_pointer(plan, PlanField.NEW_ARRAY), POINTER, 1, *kind, *shape, *defaults))
    with function.when(~is_null(allocate)):
        array.set(_python("PyObject_CallNoArgs", allocate))
    return array.get()


def _decline_if(condition: LlvmValue, plan: LlvmValue) -> None:
    with plan.function.when(condition):
        plan.function.leave(_new_reference(read_pointer(plan, PlanField.NOT_IMPLEMENTED)))


def _fail_if_null(made: LlvmValue, owned: LlvmValue) -> None:
    with made.function.when(is_null(made), rare=True):
        made.function.run("Py_DecRef", owned)
        made.function.leave(made)


def _new_reference(target: LlvmValue) -> LlvmValue:
    target.function.run("Py_IncRef", target)
    return target


def _python(name: str, first: LlvmValue, *rest: LlvmValue) -> LlvmValue:
    return first.function.call(name, POINTER, 1, first, *rest)


def _slot(plan: LlvmValue, number: LlvmValue) -> LlvmValue:
    return word(plan, number * len(SlotField) + len(PlanField))
