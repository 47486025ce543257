"""Compiles an artifact with the system's C compiler, and calls it."""

from __future__ import annotations

import ctypes
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from akg.backends.api import Artifact, Executable, Fault
from akg.dsl.errors import Error
from akg_c.functions import NO_MEMORY, OUT_OF_BOUNDS

COMMAND = ["cc", "-std=c99", "-O1", "-ffp-contract=off", "-shared", "-fPIC", "-x", "c", "-", "-lm", "-o"]


class Compiled(Executable):
    def __init__(self, artifact: Artifact) -> None:
        with tempfile.TemporaryDirectory() as folder:
            library, source = Path(folder, "kernel.so"), artifact.files[f"{artifact.symbol}.c"]
            compiler = subprocess.run([*COMMAND, library], input=source, capture_output=True)
            if compiler.returncode:
                raise Error(f"cc failed on {artifact.interface.name}:\n{compiler.stderr.decode(errors='replace')}")
            self.function = ctypes.CDLL(str(library))[artifact.symbol]

    def run(self, arrays: Sequence[Any], sizes: Sequence[int], threads: int) -> Fault | None:
        tensors = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        fault = (ctypes.c_int64 * 3)()
        status = self.function(tensors, (ctypes.c_int64 * len(sizes))(*sizes), fault)
        if status == NO_MEMORY:
            raise MemoryError("there is no room for the kernel's working memory")
        return Fault(*fault) if status == OUT_OF_BOUNDS else None
