"""The weights file of a built model, as docs/shipping.md describes it: a header, and then aligned arrays.

The file says nothing about its arrays. The code that it was built with knows their offsets and the whole header, so
opening it takes a mapping, a comparison and a checksum, and no parser that a damaged file could mislead.
"""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAGIC = b"AKGWGHTS"
VERSION = 1
SUFFIX = ".weights"
HEADER_BYTES = ALIGNMENT = 64

_HEADER = struct.Struct("<8sQ24sQQQ")
_SUMMED_AT_ONCE = 1 << 18  # words


class HeaderWord(IntEnum):
    """The position of each field, in eight-byte words."""

    MAGIC = 0
    VERSION = 1
    DIGEST = 2  # the first 24 bytes of the SHA-256 of all that follows the header
    SIZE = 5  # of the whole file
    SUM = 6  # this and the next are `checksum`
    WEIGHTED_SUM = 7


def pack_weights(groups: Sequence[Sequence[NDArray[Any]]]) -> tuple[bytes, list[list[int]]]:
    """The file, and the offset in it of each array of each group. Equal arrays are stored once."""
    body, stored = bytearray(), dict[bytes, int]()

    def place(array: NDArray[Any]) -> int:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        if (key := hashlib.sha256(data).digest()) not in stored:
            stored[key] = HEADER_BYTES + len(body)
            body.extend(data)
            body.extend(bytes(-len(data) % ALIGNMENT))
        return stored[key]

    offsets = [list(map(place, group)) for group in groups]
    header = _HEADER.pack(MAGIC, VERSION, hashlib.sha256(body).digest(), HEADER_BYTES + len(body), *checksum(body))
    return header + body, offsets


def checksum(body: bytes | bytearray) -> tuple[int, int]:
    """Fletcher's two sums modulo 2**64: of the 32-bit words, and of each word times its position.

    Together they notice any change to one or two words, and a processor computes them as fast as it reads memory.
    """
    words, total, weighted = np.frombuffer(body, "<u4"), 0, 0
    for start in range(0, len(words), _SUMMED_AT_ONCE):
        part = words[start : start + _SUMMED_AT_ONCE].astype(np.uint64)
        total += int(part.sum())
        weighted += int(part @ np.arange(start, start + len(part), dtype=np.uint64))
    return total % 2**64, weighted % 2**64


def is_of_another_build(header: bytes, expected: bytes) -> bool:
    """Whether this is the header of a weights file, but of another version or with other contents."""
    end = 8 * HeaderWord.SIZE
    return len(header) == HEADER_BYTES and header.startswith(MAGIC) and header[:end] != expected[:end]
