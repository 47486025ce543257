"""Compiles CUDA C++ with NVRTC, which needs neither a GPU nor a driver."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from akg.dsl.errors import InternalError

# The IR says where to fuse a multiplication with an addition. Warnings about unused names or signs are of no use.
_OPTIONS = ("--std=c++17", "--fmad=false", "--disable-warnings")


@dataclass(frozen=True)
class Compiled:
    ptx: bytes
    cubin: bytes  # empty for a virtual architecture
    spilled_bytes: int


@cache
def version() -> str | None:
    """None if NVRTC is not installed."""
    try:
        from cuda.bindings import nvrtc

        return "{}.{}".format(*nvrtc.nvrtcVersion()[1:])
    except (ImportError, RuntimeError, OSError):
        return None


def compile_source(source: str, architecture: str) -> Compiled:
    """For a real architecture such as `sm_80`, or a virtual one such as `compute_80`."""
    from cuda.bindings import nvrtc

    # The report of spills is only written when the code is really compiled.
    assembling = ("--ptxas-options=-v", "--no-cache") if architecture.startswith("sm_") else ()
    options = [option.encode() for option in (f"--gpu-architecture={architecture}", *_OPTIONS, *assembling)]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])

    def result(kind: str) -> bytes:
        measure: Any = getattr(nvrtc, f"nvrtcGet{kind}Size")
        content = bytearray(measure(program)[1])
        if content:
            getattr(nvrtc, f"nvrtcGet{kind}")(program, content)
        return bytes(content)

    try:
        [status] = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = result("ProgramLog").rstrip(b"\0").decode()
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise InternalError(f"NVRTC refused the generated code ({status.name}):\n{log}")
        spilled = sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))
        return Compiled(result("PTX").rstrip(b"\0"), result("CUBIN"), spilled)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
