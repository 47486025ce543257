"""Reading source files as people save them."""

from __future__ import annotations

import json
from pathlib import Path

from akg.dsl.errors import CompileError, Span

MAX_BYTES = 4 << 20


def files_under(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.[aA][kK][gG]"))


def read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise CompileError.at(None, f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(data) > MAX_BYTES:
        raise CompileError.at(None, f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        # JSON's rule, which suits any text that starts in ASCII: UTF-8, -16 or -32, with or without a byte order mark.
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        before = lines_of(error.object[: error.start].decode(error.encoding, "replace"))
        line = lines_of(error.object.decode(error.encoding, "replace"))[len(before) - 1].rstrip()[:200]
        span = Span(str(path), len(before), len(before[-1]) + 1, 1, line)
        raise CompileError.at(span, f"the file is not {error.encoding.upper()} text", "save it as UTF-8") from None


def lines_of(text: str) -> list[str]:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
