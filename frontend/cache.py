"""The disk cache: JSON values by key. It only ever saves time, so any trouble with it is a miss, never an error.

Entries are spread over shards by their key's first digit. Each shard keeps to its share of the size limit, so a write
looks at only a sixteenth of the cache. There are no locks: a write is a rename, and an entry carries its checksum.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from akg.dsl.errors import CallError
from akg.files import PARTIAL, sha256, write_atomically

_DEFAULT_MEGABYTES = 1024
_SHARDS = "0123456789abcdef"
_OURS = re.compile(rf"[0-9a-f]{{64}}\.entry|{re.escape(PARTIAL)}[0-9a-f]+")


def directory() -> Path:
    if chosen := os.environ.get("AKG_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("akg")


def limit() -> int:
    """In bytes."""
    text = os.environ.get("AKG_CACHE_MB", "").strip() or str(_DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise CallError(f"AKG_CACHE_MB must be a whole number of megabytes, not {text!r}")
    return int(text) << 20


def get(key: str) -> Any:
    """The value, or None. The key is a SHA-256 digest."""
    try:
        checksum, _, body = _path(key).read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != _checksum(key, body):
        return None
    with contextlib.suppress(OSError):
        os.utime(_path(key))  # the least recently used go first
    return json.loads(body)


def put(key: str, value: Any) -> None:
    if not (room := limit() // len(_SHARDS)):
        return
    body, path = json.dumps(value).encode(), _path(key)
    with contextlib.suppress(OSError):
        directory().mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds code that we will run
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, _checksum(key, body) + b"\n" + body)
        for entry, status in sorted(_entries(key[0]), key=lambda pair: -pair[1].st_mtime_ns):
            room -= status.st_size
            if room < 0 and entry != path:
                entry.unlink(missing_ok=True)


def usage() -> tuple[int, int]:
    """The number of entries, and their bytes."""
    sizes = [status.st_size for _, status in _entries(_SHARDS)]
    return len(sizes), sum(sizes)


def clear() -> None:
    """Removes the entries, and nothing else that the directory holds."""
    for entry, _ in _entries(_SHARDS):
        entry.unlink(missing_ok=True)


def _path(key: str) -> Path:
    return directory() / key[0] / f"{key}.entry"


def _checksum(key: str, body: bytes) -> bytes:
    return sha256(key.encode() + body).encode()


def _entries(shards: str) -> list[tuple[Path, os.stat_result]]:
    found = []
    for shard in shards:
        with contextlib.suppress(OSError), os.scandir(directory() / shard) as entries:
            for entry in entries:
                if _OURS.fullmatch(entry.name):
                    with contextlib.suppress(FileNotFoundError):  # another process has just removed it
                        found.append((Path(entry.path), entry.stat()))
    return found
