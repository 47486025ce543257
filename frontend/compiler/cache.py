"""The disk cache: JSON values and arrays by key. It only saves time, so any trouble with it is a miss, never an error.

Values are spread over shards by their key's first digit. Each shard keeps to its share of the size limit, so a write
looks at only a sixteenth of them. Arrays are few and large, so they have one shard, with three quarters of the limit.
There are no locks: a write is a rename, and an entry carries its checksum.
"""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import re
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from akg.compiler.files import PARTIAL, sha256, write_atomically
from akg.dsl.errors import CallError

_DEFAULT_MEGABYTES = 1024
_SHARDS = "0123456789abcdef"
_ARRAYS = "arrays"
_CRC_BYTES = 4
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
    if room := limit() // 4 // len(_SHARDS):
        body = json.dumps(value).encode()
        _write(_path(key), [_checksum(key, body), b"\n", body], room)


def get_bytes(key: str) -> memoryview | None:
    """What `put_bytes` stored, mapped read-only from the start of a page, so that processes share it."""
    path = _path(key, _ARRAYS)
    try:
        with path.open("rb") as file:
            stored = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except (OSError, ValueError):
        return None
    body, checksum = stored[:-_CRC_BYTES], stored[-_CRC_BYTES:]
    if checksum != _crc(key, [body]):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return body


def put_bytes(key: str, parts: Sequence[memoryview]) -> bool:
    """Stores the parts end to end, and tells whether there was room for them."""
    room = limit() // 4 * 3
    return sum(part.nbytes for part in parts) < room and _write(_path(key, _ARRAYS), [*parts, _crc(key, parts)], room)


def _write(path: Path, parts: Sequence[bytes | memoryview], room: int) -> bool:
    """Then removes the least recently used of the shard's other entries, until it has only `room` bytes."""
    with contextlib.suppress(OSError):
        directory().mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds code that we will run
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, *parts)
        for entry, status in sorted(_entries([path.parent.name]), key=lambda pair: -pair[1].st_mtime_ns):
            room -= status.st_size
            if room < 0 and entry != path:
                entry.unlink(missing_ok=True)
        return True
    return False


def usage() -> tuple[int, int]:
    """The number of entries, and their bytes."""
    sizes = [status.st_size for _, status in _entries([*_SHARDS, _ARRAYS])]
    return len(sizes), sum(sizes)


def clear() -> None:
    """Removes the entries, and nothing else that the directory holds."""
    for entry, _ in _entries([*_SHARDS, _ARRAYS]):
        entry.unlink(missing_ok=True)


def _path(key: str, shard: str = "") -> Path:
    return directory() / (shard or key[0]) / f"{key}.entry"


def _checksum(key: str, body: bytes) -> bytes:
    return sha256(key.encode() + body).encode()


def _crc(key: str, parts: Iterable[memoryview]) -> bytes:
    """Quick on every processor, which SHA-256 is not, and a model has many bytes."""
    checksum = zlib.crc32(key.encode())
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum.to_bytes(_CRC_BYTES)


def _entries(shards: Iterable[str]) -> list[tuple[Path, os.stat_result]]:
    found = []
    for shard in shards:
        with contextlib.suppress(OSError), os.scandir(directory() / shard) as entries:
            for entry in entries:
                if _OURS.fullmatch(entry.name):
                    with contextlib.suppress(FileNotFoundError):  # another process has just removed it
                        found.append((Path(entry.path), entry.stat()))
    return found
