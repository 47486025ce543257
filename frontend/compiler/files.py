"""Digests, and writing that is all or nothing."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from akg.dsl.errors import Error

PARTIAL = ".akg-partial-"  # starts the name of a file that is still being written


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(*parts: Any) -> str:
    """Of anything that JSON can hold."""
    return sha256(json.dumps(parts).encode())


def file_digest(path: str | Path) -> str | None:
    try:
        return sha256(Path(path).read_bytes())
    except OSError:
        return None


def write_atomically(path: Path, *parts: bytes | memoryview) -> None:
    """Whoever reads the path, whatever happens to this process or the disk's free space, sees the old or the new."""
    partial = path.with_name(PARTIAL + secrets.token_hex(8))
    try:
        _write(partial, parts)
        partial.replace(path)
    finally:
        if os.path.lexists(partial):
            partial.unlink()


def _write(path: Path, parts: Sequence[bytes | memoryview]) -> None:
    with path.open("wb") as file:
        file.writelines(parts)


def write_file(path: Path, data: bytes) -> None:
    """The same for a file of the user's, which keeps its permissions and the links to it. Raises Error."""
    real = Path(os.path.realpath(path))
    try:
        mode = real.stat().st_mode if real.exists() else None
        if mode is not None and not stat.S_ISREG(mode):  # a pipe or a device can be written to, but not replaced
            path.write_bytes(data)
            return
        write_atomically(real, data)
        if mode is not None:
            real.chmod(stat.S_IMODE(mode))
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
