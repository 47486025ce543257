"""Every error that akg raises, and the source positions that they point at."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

_LONGEST_EXCERPT = 200  # characters; a generated file may be one line of megabytes


@dataclass(frozen=True, slots=True)
class Span:
    """A range within one source line. Lines and columns count from 1; line 0 is a place that has no source text."""

    file: str
    line: int
    column: int
    length: int
    text: str  # the whole line

    @classmethod
    def of_place(cls, place: str) -> Span:
        """A place in an imported model, such as "net.onnx: node 3 (Conv)"."""
        return cls(place, 0, 0, 0, "")

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file

    def excerpt(self) -> str:
        """The line, with carets under this span."""
        text, start = self.text.replace("\t", " "), self.column - 1
        if len(text) > _LONGEST_EXCERPT:
            first = max(0, start - _LONGEST_EXCERPT // 2)
            before, after = "..." * (first > 0), "..." * (first + _LONGEST_EXCERPT < len(text))
            text, start = before + text[first : first + _LONGEST_EXCERPT] + after, len(before) + start - first
        carets = " " * _width(text[:start]) + "^" * max(1, _width(text[start : start + self.length]))
        return f" {self.line} | {text}\n {' ' * len(str(self.line))} | {carets}"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One finding about the user's input."""

    span: Span | None
    cause: str
    fix: str = ""
    notes: tuple[str, ...] = ()
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        headline = f"{self.severity}: {self.cause}"
        lines = [f"{self.span}: {headline}" if self.span else headline]
        lines += [self.span.excerpt()] if self.span and self.span.line else []
        lines += [f"  note: {note}" for note in self.notes]
        return "\n".join([*lines, f"  fix: {self.fix}"] if self.fix else lines)


def suggestion(name: str, known: Iterable[str], quote: str = "`") -> str:
    """A question that offers the known name nearest to a misspelt one, or "" if none is near."""
    close = difflib.get_close_matches(name, sorted(known), 1)
    return f"did you mean {quote}{close[0]}{quote}?" if close else ""


def with_suggestion(cause: str, name: str, known: Iterable[str]) -> str:
    """For a message of one line."""
    return "; ".join(filter(None, [cause, suggestion(name, known, quote="")]))


class Error(Exception):
    """The base of everything that akg raises."""


class CompileError(Error):
    """The source is wrong, or the target cannot take it."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    @classmethod
    def at(cls, span: Span | None, cause: str, fix: str = "") -> CompileError:
        return cls([Diagnostic(span, cause, fix)])

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class CallError(Error, ValueError):
    """The arguments of a call don't fit the operator."""


class BoundsError(Error, IndexError):
    """A subscript that is only known at run time was out of range."""


class OutOfMemory(Error, MemoryError):
    """A call's results or temporaries need more memory than there is."""


class InternalError(Error):
    """A bug in akg itself."""
