"""Runs a Module of static sizes for any CPU target: AArch64 under qemu, and x86 on this processor."""

import ctypes
import subprocess

import aarch64
import numpy as np
import pytest

from akg.backends.cpu.abi import ALIGNMENT, CallField
from akg.backends.cpu.codegen import emit_module
from akg.backends.cpu.machine import Library, compile_object
from akg.backends.cpu.targets import missing_features
from akg.dsl.ir.dtypes import DTYPES

CALL = [int(field is CallField.WORKERS) for field in CallField]

# Calls the kernel and writes out its memory, with no C library.
START = """
.globl _start
_start: ldr x0, =tensors; ldr x2, =memory + {workspace}; ldr x3, =call; bl f
        mov x19, x0; mov x0, 1; ldr x1, =memory; ldr x2, ={workspace}; mov x8, 64; svc 0
        mov x0, x19; mov x8, 93; svc 0
.data
tensors: .quad {tensors}
call: .quad {call}
.balign 64
memory: .incbin "memory"
"""


def under_qemu(code, memory, offsets, folder):
    memory.tofile(folder / "memory")
    tensors, call = ", ".join(f"memory + {offset}" for offset in offsets[:-1]), ", ".join(map(str, CALL))
    command = aarch64.link(folder, START.format(workspace=offsets[-1], tensors=tensors, call=call), code)
    with (folder / "memory").open("wb") as output:
        subprocess.run(command, stdout=output, check=True)
    return np.fromfile(folder / "memory", np.uint8)


def natively(code, memory, offsets, folder):
    room = np.zeros(len(memory) + ALIGNMENT, np.uint8)
    aligned = room[-room.ctypes.data % ALIGNMENT :][: len(memory)]
    aligned[:] = memory
    library, addresses, call = Library(code, ["f"]), np.int64(offsets) + aligned.ctypes.data, np.int64(CALL)
    kernel = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 4)(library["f"])
    assert kernel(addresses.ctypes.data, None, int(addresses[-1]), call.ctypes.data) == 0
    return aligned


def run_module(module, target, arguments, folder):
    """Gives its outputs."""
    run = under_qemu if "neon" in target.features else natively
    if run is natively and (missing := missing_features(target.features)):
        pytest.skip(f"missing hardware: a processor with {', '.join(missing)}")
    tensors = [parameter.tensor for parameter in module.interface.parameters]
    offsets = np.cumsum([0, *(-(-tensor.bytes.known // ALIGNMENT) * ALIGNMENT for tensor in tensors)]).tolist()

    def views(memory):
        places = zip(tensors, offsets, strict=False)
        return [np.ndarray([size.known for size in t.shape], DTYPES[t.type], memory, at) for t, at in places]

    memory = np.zeros(offsets[-1] + (4 << 20), np.uint8)  # the rest is the workspace
    for view, argument in zip(views(memory), arguments, strict=False):
        view[...] = argument
    after = run(compile_object(emit_module(module, target, "f"), target), memory, offsets, folder)
    return views(after)[len(arguments) :]
