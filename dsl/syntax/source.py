"""Reading source files as people save them."""

from __future__ import annotations

import codecs
from pathlib import Path

from akg.dsl.errors import CompileError, Span

MAX_BYTES = 4 << 20
_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF32_BE: "utf-32"}
_MARKS |= {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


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
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and len(data) > 1 and data[:2].count(0) == 1:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = data[: error.start].decode(encoding, "replace").split("\n")
        line = data.decode(encoding, "replace").split("\n")[len(before) - 1].rstrip()[:200]
        guess = "" if "\ufffd" in data.decode("gbk", "replace") else "; it looks like GBK"
        span = Span(str(path), len(before), len(before[-1]) + 1, 1, line)
        raise CompileError.at(span, f"the file is not {encoding.upper()} text{guess}", "save it as UTF-8") from None


def lines_of(text: str) -> list[str]:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
