"""The one door to the compiler, and what tells one version of it from another."""

from __future__ import annotations

import base64
import functools
import gc
import importlib.metadata
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import akg.backends
import akg.dsl
import akg.opdefs
from akg.backends.api import Artifact
from akg.backends.signature import read_signature, write_signature
from akg.dsl.errors import Error, InternalError
from akg.files import digest, file_digest

_FRAMES = 4000  # passes recurse over expressions, a few frames to a level
_NEVER = 1 << 30

_lock = threading.RLock()
# A child forked in the middle of a compile would inherit half-built state, and a lock that nobody releases.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def compiling(subject: str) -> Iterator[None]:
    """Admits one thread at a time, since isl is not thread-safe, and reports a crash as our fault, not the user's."""
    with _lock:
        depth, thresholds = sys.getrecursionlimit(), gc.get_threshold()
        sys.setrecursionlimit(max(depth, _FRAMES))
        gc.set_threshold(*thresholds[:2], _NEVER)  # a full collection walks all of PyTorch, so it waits for the end
        try:
            yield
        except (Error, MemoryError):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InternalError(f"akg failed on {subject} ({cause}); this is a bug in akg or in a plugin") from error
        finally:
            sys.setrecursionlimit(depth)
            gc.set_threshold(*thresholds)


@functools.cache
def compiler_digest() -> str:
    """Of akg's own files, its library among them, wherever they are installed: an edit needs no new version number."""
    roots = [Path(package.__path__[0]) for package in (akg, akg.backends, akg.dsl, akg.opdefs)]
    files = {}
    for number, root in enumerate(roots):
        for folder, folders, names in os.walk(root):
            folders[:] = [name for name in folders if name != "__pycache__" and Path(folder, name) not in roots]
            for path in (Path(folder, name) for name in names if name.endswith((".py", ".lark", ".akg"))):
                files[f"{number}/{path.relative_to(root)}"] = file_digest(path)
    return digest(sorted(files.items()), importlib.metadata.version("islpy"))


def symbol_for(name: str) -> str:
    """A C identifier and file name that depends on this name alone, and that no other name gets.

    Names that differ only in case differ in more than case here, for the sake of file systems that ignore it. A name
    keeps clear of `_workspace`, by which backends derive a second symbol from the first.
    """
    if re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)*", name) and len(name) <= 64 and not name.endswith("_workspace"):
        return f"akg_{name}"
    readable = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:48]
    return f"akg_{readable}__{digest(name)[:12]}"


def pack_artifact(artifact: Artifact) -> dict[str, Any]:
    return {
        "symbol": artifact.symbol,
        "signature": write_signature(artifact.interface),
        "files": {name: base64.b64encode(data).decode() for name, data in artifact.files.items()},
        "metadata": dict(artifact.metadata),
    }


def unpack_artifact(packed: dict[str, Any]) -> Artifact:
    files = {name: base64.b64decode(text) for name, text in packed["files"].items()}
    return Artifact(packed["symbol"], read_signature(packed["signature"]), files, packed["metadata"])
