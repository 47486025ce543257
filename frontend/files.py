"""Digests, and writing that is all or nothing."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
from pathlib import Path
from typing import Any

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


def write_atomically(path: Path, data: bytes) -> None:
    """Whoever reads the path, whatever happens to this process or the disk's free space, sees the old or the new."""
    partial = path.with_name(PARTIAL + secrets.token_hex(8))
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        if os.path.lexists(partial):
            partial.unlink()
