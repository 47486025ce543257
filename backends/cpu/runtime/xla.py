"""A kernel as a handler of XLA's foreign function interface, which is how JAX calls it without Python.

The records below are those of `xla/ffi/api/c_api.h`, as positions of eight-byte words.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

from akg.backends.cpu.abi import Status
from akg.backends.cpu.builder import POINTER, Function, LlvmValue, Unit, Variable
from akg.backends.cpu.runtime.words import is_null, null, read, read_pointer, word, write
from akg.dsl.ir.types import Type

HANDLER = "akgrt_xla_handler"

_VERSION = 0, 1  # of the interface: the oldest that has all that is used here
_FRAME_EXTENSION, _FRAME_API, _FRAME_ARGUMENTS, _FRAME_RESULTS = 1, 2, 9, 14
_EXTENSION_TYPE, _EXTENSION_METADATA, _METADATA_QUERY = 1, 3, 1
_METADATA_VERSION, _METADATA_TRAITS = 3, 4
_BUFFER_DATA = 3
_API_CREATE_ERROR = 6
_OUT_OF_RANGE, _ABORTED = 11, 10
_MESSAGE_BYTES = 2048


@dataclass(frozen=True)
class Call:
    """Addresses, which must stay valid for as long as the handler does."""

    launch: int
    kernel: int
    measure: int
    sizes: int
    threads: int
    inputs: Sequence[int | None]  # None for each that comes from XLA
    outputs: int
    messages: int  # a printf format for each Status, then one for each bounds check, which takes the index and the size


def emit_handler(unit: Unit, call: Call) -> None:
    function = Function(unit, HANDLER, "ptr", [POINTER], linkage="")
    [frame] = function.parameters
    _answer_query(frame)

    def pointer(address: int) -> LlvmValue:
        return function.constant(address, Type.I64).convert("inttoptr", POINTER)

    def buffers(field: int) -> Iterator[LlvmValue]:
        return (read_pointer(read_pointer(read_pointer(frame, field), n), _BUFFER_DATA) for n in count())

    given = buffers(_FRAME_ARGUMENTS)
    addresses = [next(given) if address is None else pointer(address) for address in call.inputs]
    addresses += islice(buffers(_FRAME_RESULTS), call.outputs)
    tensors, fault = function.allocate(f"[{len(addresses)} x ptr]"), function.allocate("[3 x i64]")
    for position, address in enumerate(addresses):
        write(tensors, position, address)
    arguments = pointer(call.kernel), pointer(call.measure), tensors, pointer(call.sizes)
    status = function.call(
        pointer(call.launch), Type.I32, 1, *arguments, function.constant(call.threads, Type.I64), fault
    )
    with function.when(status.differs(Status.DONE), rare=True):
        function.leave(_error(frame, status.resize(Type.I64), fault, pointer(call.messages)))
    function.leave(null(function))


def _answer_query(frame: LlvmValue) -> None:
    """When a handler is registered, XLA calls it to ask for its version."""
    function, extension = frame.function, read_pointer(frame, _FRAME_EXTENSION)
    with function.when(~is_null(extension)):
        kind = word(extension, _EXTENSION_TYPE).load(Type.I32)
        with function.when(kind.equals(_METADATA_QUERY)):
            metadata = read_pointer(extension, _EXTENSION_METADATA)
            for position, number in enumerate(_VERSION):
                word(metadata, _METADATA_VERSION).offset(position, Type.I32).store(function.constant(number, Type.I32))
            word(metadata, _METADATA_TRAITS).store(function.constant(0, Type.I32))
            function.leave(null(function))


def _error(frame: LlvmValue, status: LlvmValue, fault: LlvmValue, messages: LlvmValue) -> LlvmValue:
    function, number = frame.function, Variable(status)
    is_fault = status.equals(Status.OUT_OF_BOUNDS)
    with function.when(is_fault):
        number.set(read(fault, 0) + len(Status))
    text = function.allocate(f"[{_MESSAGE_BYTES} x i8]")
    function.unit.declarations["snprintf"] = "declare i32 @snprintf(ptr, i64, ptr, ...)"
    values = text, status.like(_MESSAGE_BYTES), read_pointer(messages, number.get()), read(fault, 1), read(fault, 2)
    function.emit(Type.I32, 1, f"call i32 (ptr, i64, ptr, ...) @snprintf({', '.join(map(str, values))})")
    request = function.allocate("[4 x i64]")
    fields: list[LlvmValue | int] = [4 * 8, 0, text, is_fault.choose(status.like(_OUT_OF_RANGE), _ABORTED)]
    for position, value in enumerate(fields):
        write(request, position, value)
    return function.call(read_pointer(read_pointer(frame, _FRAME_API), _API_CREATE_ERROR), POINTER, 1, request)
