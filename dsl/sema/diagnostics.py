"""The kinds of error in a user's source, and the diagnostics that they become."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from akg.dsl.errors import Diagnostic, Span


@dataclass(frozen=True, slots=True)
class ErrorDiagnostic(Diagnostic):
    """A diagnostic that records the class of the SourceError behind it."""

    kind: type[SourceError] | None = None


class SourceError(Exception):
    """An error raised without a source position. The enclosing expression or statement supplies one."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause)
        self.cause, self.fix = cause, fix

    def at(self, span: Span) -> ErrorDiagnostic:
        return ErrorDiagnostic(span, self.cause, self.fix, kind=type(self))


class ArgumentMismatch(SourceError):
    """Types, sizes or attributes that do not fit: the caller's mistake, whether that is Python or another operator."""


class FailedPrecondition(ArgumentMismatch):
    """A `require` line of the operator itself that does not hold."""


class Counterexample(SourceError):
    """A counterexample from isl."""


class AlreadyReported(Exception):
    """A statement uses a name whose own definition failed."""


def listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def kind_of(diagnostic: Diagnostic) -> type[SourceError]:
    return (diagnostic.kind if isinstance(diagnostic, ErrorDiagnostic) else None) or SourceError
