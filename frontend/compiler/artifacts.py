"""An Artifact's symbol, and its form in the cache."""

from __future__ import annotations

import base64
import re
from typing import Any

from akg.backends.api import Artifact
from akg.backends.signature import read_signature, write_signature
from akg.compiler import cache
from akg.compiler.files import digest
from akg.compiler.installation import environment_digest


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


class DiskCodeCache:
    """The parts of artifacts in the disk cache, for the backend and target with this identity."""

    def __init__(self, identity: str) -> None:
        self._prefix = environment_digest(), identity

    def get(self, key: str) -> bytes | None:
        text = cache.get(digest(*self._prefix, key))
        return None if text is None else base64.b64decode(text)

    def put(self, key: str, code: bytes) -> None:
        cache.put(digest(*self._prefix, key), base64.b64encode(code).decode())
