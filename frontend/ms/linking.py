"""MindSpore loads only shared libraries, and those need the system's linker."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from akg.dsl.errors import Error


def link(objects: Sequence[bytes], flags: Sequence[str] = ()) -> bytes:
    """A shared library."""
    if not (linker := next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)):
        raise Error("linking a library for MindSpore needs cc, gcc or clang on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{number}.o" for number in range(len(objects))]
        for name, code in zip(names, objects, strict=True):
            Path(folder, name).write_bytes(code)
        command = [linker, "-shared", "-o", "linked.so", *names, *flags]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise Error(f"{linker} failed: {done.stderr.strip()}")
        return Path(folder, "linked.so").read_bytes()
