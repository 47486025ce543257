"""Every error that akg raises, and the source positions that they point at."""

from __future__ import annotations

import difflib
import re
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

    @property
    def source(self) -> str:
        """The text under this span. If an expression goes on in the next line, an ellipsis stands for the rest."""
        text, closers = self.text[self.column - 1 :][: self.length], ""
        for bracket in re.findall(r"[][()]", re.sub(r'"[^"]*"|#.*', "", text)) if self.length > 1 else ():
            closers = {"(": ")", "[": "]"}[bracket] + closers if bracket in "([" else closers[1:]
        return f"{text}…{closers}" if closers else text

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


# For each of our names, what NumPy, PyTorch or C call the same thing.
_OTHER_NAMES = {
    "axis": "dim dims axes",
    "perm": "dims axes",
    "eps": "epsilon",
    "max": "maximum fmax fmaxf",
    "min": "minimum fmin fminf",
    "abs": "absolute fabs fabsf",
    "pi": "m_pi",
    "pow": "power",
    "log": "ln",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "atan2": "arctan2",
    "transpose": "permute",
    "reshape": "view",
    "concat": "cat concatenate",
    "broadcast": "broadcast_to expand",
    "unsqueeze": "expand_dims",
    "clamp": "clip",
    "silu": "swish",
    "size": "shape numel",
    "rank": "ndim",
    "None": "null nil newaxis",
    "inf": "infinity",
    "f16": "half float16 fp16",
    "bf16": "bfloat16",
    "f32": "float float32 fp32 tensor",
    "f64": "double float64 fp64",
    "i64": "int long int64 int64_t",
    **{f"{sign[0]}{bits}": f"{sign}{bits} {sign}{bits}_t" for sign in ("int", "uint") for bits in (8, 16, 32)},
    "u64": "uint64 uint64_t",
}


def suggestion(name: str, known: Iterable[str], quote: str = "`") -> str:
    """A question that offers the known name for a misspelt or foreign one, or "" if none is near."""
    names = sorted(known)
    close = [ours for ours, others in _OTHER_NAMES.items() if ours in names and name.lower() in others.split()]
    close += [other for other in names if _plain(other) == _plain(name)]
    most = 0 if len(name) < 3 else 1 if len(name) < 7 else 2 if len(name) < 12 else 3
    close = close or [other for other in difflib.get_close_matches(name, names) if _edits(name, other) <= most]
    return f"did you mean {quote}{close[0]}{quote}?" if close else ""


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def _edits(first: str, second: str) -> int:
    """The letters to add, drop or replace. The same letters in another order count as one slip."""
    if sorted(first) == sorted(second):
        return 1
    changes = difflib.SequenceMatcher(None, first, second).get_opcodes()
    return sum(max(b - a, d - c) for kind, a, b, c, d in changes if kind != "equal")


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


class NonFiniteError(Error, FloatingPointError):
    """Under `check="finite"`, a statement made a NaN or an infinity from finite values."""


class OutOfMemory(Error, MemoryError):
    """A call's results or temporaries need more memory than there is."""


class InternalError(Error):
    """A bug in akg itself."""
