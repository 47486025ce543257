"""Calling a compiled kernel from Python."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np

from akg.backends.api import Artifact, Executable, Fault
from akg.backends.background import in_background
from akg.backends.cpu import buffers
from akg.backends.cpu.abi import TASK_PREFIX, Status
from akg.backends.cpu.builder import Unit
from akg.backends.cpu.machine import Library, compile_unchecked, initialise
from akg.backends.cpu.runtime import entry, launch, pool, signals, xla
from akg.backends.cpu.runtime.entry import PlanField, SlotField
from akg.backends.cpu.targets import find_target
from akg.dsl.errors import CallError, Error
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.index import evaluate

_METH_FASTCALL = 0x80
_NEW_FROM_DESCR = 94  # its place in NumPy's table of C functions
_ADDRESS, _OBJECT = ctypes.c_void_p, ctypes.py_object


class Runtime:
    """The native code that all kernels share. Its threads outlive any kernel, so it is never unloaded."""

    def __init__(self) -> None:
        target = find_target("cpu")
        unit = launch.runtime_unit(target, watch_forks=False, in_python=True)
        entry.emit_entry(unit)
        python = {name: _address(getattr(ctypes.pythonapi, name)) for name in entry.IMPORTS + signals.IMPORTS}
        code = compile_unchecked(unit, target)
        exports = pool.FORGET, pool.BORROW, entry.ENTRY, entry.UNLOCKED_LAUNCH, launch.LAUNCH, signals.SET_MAIN_THREAD
        self.library = Library(code, exports, python)
        ctypes.pythonapi.Py_IncRef(_OBJECT(self))
        os.register_at_fork(after_in_child=ctypes.PYFUNCTYPE(None)(self.library[pool.FORGET]))
        set_main_thread = ctypes.PYFUNCTYPE(None, ctypes.c_uint64)(self.library[signals.SET_MAIN_THREAD])
        set_main_thread(threading.main_thread().ident)
        os.register_at_fork(after_in_child=lambda: set_main_thread(threading.get_ident()))
        # As a Python function, so that ctypes raises the exception that interrupted it.
        signature = ctypes.PYFUNCTYPE(ctypes.c_int32, *[_ADDRESS] * 4, ctypes.c_int64, _ADDRESS)
        self.launch = signature(self.library[entry.UNLOCKED_LAUNCH])
        self._name = ctypes.create_string_buffer(b"kernel")
        self._method = _words([_address(self._name), self.library[entry.ENTRY], _METH_FASTCALL, 0])
        self.new_array = _numpy_function(_NEW_FROM_DESCR) if entry.layout_is_known() else None

    def bind(self, table: Sequence[int], *referents: object) -> Callable[..., Any]:
        """The entry as a Python function, which keeps alive whatever its table points at."""
        create = ctypes.PYFUNCTYPE(_OBJECT, _ADDRESS, _OBJECT, _ADDRESS)(("PyCFunction_NewEx", ctypes.pythonapi))
        function: Callable[..., Any] = create(self._method, (bytes(_words(table)), referents), None)
        return function


_starting = threading.Lock()
_start = cache(Runtime)


def shared_runtime() -> Runtime:
    with _starting:
        return _start()


@contextlib.contextmanager
def starting_runtime() -> Iterator[None]:
    """Compiles the Runtime on another core while the block runs, if this process has none yet."""

    def start() -> None:
        with contextlib.suppress(Exception):  # whoever needs the Runtime meets the same error
            shared_runtime()

    initialise()
    finish = start if _start.cache_info().currsize else in_background(start, "akg-llvm")
    try:
        yield
    finally:
        finish()


class Loaded(Executable):
    reads_unaligned = True  # as the weights in some safetensors files are

    def __init__(self, artifact: Artifact) -> None:
        self._interface = artifact.interface
        names = artifact.symbol, f"{artifact.symbol}_workspace"
        tasks = [code for name, code in artifact.files.items() if name.startswith(TASK_PREFIX)]
        try:
            self._library = Library(artifact.files[f"{artifact.symbol}.o"], names, others=tasks)
        except (KeyError, RuntimeError) as error:
            raise Error(f"the code of {self._interface.name} cannot be loaded ({error}); build it again") from None
        self._kernel, self._measure = (self._library[name] for name in names)
        self._runtime = shared_runtime()

    def run(self, arrays: Sequence[Any], sizes: Sequence[int], threads: int) -> Fault | None:
        tensors, fault = _words([array.ctypes.data for array in arrays]), _words([0, 0, 0])
        status = self._runtime.launch(self._kernel, self._measure, tensors, _words(sizes), threads, fault)
        return self._interpret(status, *fault) if status else None

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return buffers.allocate(shape, dtype)

    def fast_path(
        self, sizes: Sequence[int], threads: int, fail: Callable[[int, int, int], NoReturn]
    ) -> Callable[..., Any] | None:
        return self._entry(sizes, threads, fail, takes_outputs=False)

    def fast_path_with_outputs(
        self, sizes: Sequence[int], threads: int, fail: Callable[[int, int, int], NoReturn]
    ) -> Callable[..., Any] | None:
        return self._entry(sizes, threads, fail, takes_outputs=True)

    def launcher(
        self, sizes: Sequence[int], threads: int, fail: Callable[[int, int, int], NoReturn]
    ) -> Callable[..., None] | None:
        start, size_words = partial(self._runtime.launch, self._kernel, self._measure), _words(sizes)
        pack, new_fault = struct.Struct(f"{len(self._interface.parameters)}Q").pack, ctypes.c_int64 * 3

        def launch(*addresses: int) -> None:
            if status := start(pack(*addresses), size_words, threads, fault := new_fault()):
                fail(*self._interpret(status, *fault))

        return launch

    def xla_handler(
        self, sizes: Sequence[int], threads: int, fixed: Sequence[Any], message: Callable[[int, str, str], str]
    ) -> tuple[int, object]:
        """Its address, and what must be kept alive with it. `fixed` has an array for each input that XLA does not pass.

        `message` words a failed bounds check, from its number, the index and the size.
        """
        texts = [f"{self._interface.name} ended with the status {status.name}" for status in Status]
        texts += [message(number, "\0", "\0") for number in range(len(self._interface.sites))]
        formats = [text.replace("%", "%%").replace("\0", "%lld").encode(errors="replace") for text in texts]
        messages, size_words = (ctypes.c_char_p * len(formats))(*formats), _words(sizes)
        inputs = [None if array is None else array.ctypes.data for array in fixed]
        outputs, target = len(self._interface.parameters) - len(fixed), find_target("cpu")
        code = self._runtime.library[launch.LAUNCH], self._kernel, self._measure
        unit = Unit(frozenset(target.features))
        xla.emit_handler(unit, xla.Call(*code, _address(size_words), threads, inputs, outputs, _address(messages)))
        library = Library(compile_unchecked(unit, target), [xla.HANDLER])
        return library[xla.HANDLER], (library, messages, size_words)

    def _entry(
        self, sizes: Sequence[int], threads: int, fail: Callable[[int, int, int], NoReturn], takes_outputs: bool
    ) -> Callable[..., Any] | None:
        if self._runtime.new_array is None:
            return None

        def report(outcome: bytes) -> NoReturn:
            fail(*self._interpret(*struct.unpack("4q", outcome)))

        parameters, size_words = self._interface.parameters, _words(sizes)
        plan = {
            PlanField.KERNEL: self._kernel,
            PlanField.MEASURE: self._measure,
            PlanField.SIZES: _address(size_words),
            PlanField.THREADS: threads,
            PlanField.INPUTS: sum(takes_outputs or parameter.role != "out" for parameter in parameters),
            PlanField.TENSORS: len(parameters),
            PlanField.REPORT: id(report),
            PlanField.NEW_ARRAY: self._runtime.new_array,
            PlanField.NDARRAY: id(np.ndarray),
            PlanField.NONE: id(None),
            PlanField.NOT_IMPLEMENTED: id(NotImplemented),
        }
        table, referents = [plan[field] for field in PlanField], []
        values = dict(zip(self._interface.sizes, sizes, strict=True))
        for parameter in parameters:
            shape = tuple(evaluate(size, values) for size in parameter.tensor.shape)
            dtype, shape_words = DTYPES[parameter.tensor.type], _words(shape)
            size, allocate = math.prod(shape) * dtype.itemsize, partial(buffers.allocate, shape, dtype)
            slot = {
                SlotField.DTYPE: id(dtype),
                SlotField.RANK: len(shape),
                SlotField.SHAPE: _address(shape_words),
                SlotField.BYTES: size,
                SlotField.FLAGS: entry.DENSE | (entry.WRITABLE if parameter.role != "in" else 0),
                SlotField.ALLOCATE: id(allocate) if size >= buffers.RECYCLED_BYTES else 0,
            }
            table += [slot[field] for field in SlotField]
            referents.append((dtype, shape_words, allocate))
        return self._runtime.bind(table, report, size_words, referents)

    def _interpret(self, status: int, site: int, index: int, size: int) -> Fault:
        """The fault behind a status other than DONE. Raises if it is not a fault."""
        if status == Status.NO_MEMORY:
            raise MemoryError("there is no memory for the workspace")
        if status == Status.BAD_SIZES:
            raise CallError(f"the sizes in this call of {self._interface.name} are out of range")
        return Fault(site, index, size)


def _words(numbers: Sequence[int]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(numbers))(*numbers)


def _address(pointer: Any) -> int:
    return ctypes.addressof(pointer) if isinstance(pointer, ctypes.Array) else ctypes.cast(pointer, _ADDRESS).value or 0


def _numpy_function(place: int) -> int:
    from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

    unwrap = ctypes.PYFUNCTYPE(_ADDRESS, _OBJECT, _ADDRESS)(("PyCapsule_GetPointer", ctypes.pythonapi))
    return ctypes.c_int64.from_address(unwrap(_multiarray_umath._ARRAY_API, None) + 8 * place).value
