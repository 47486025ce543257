"""Helpers for reporting faults in the source."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from akg.dsl.errors import Diagnostic, Span


@dataclass(frozen=True, slots=True)
class Finding(Diagnostic):
    """An error that knows what kind it is: the class of the Fault behind it."""

    kind: type[Fault] | None = None


class Fault(Exception):
    """A fault found where no source position is at hand. The nearest expression or statement supplies it."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause)
        self.cause, self.fix = cause, fix

    def at(self, span: Span) -> Finding:
        return Finding(span, self.cause, self.fix, kind=type(self))


class Misfit(Fault):
    """Types, sizes or attributes that do not fit: the caller's mistake, whether that is Python or another operator."""


class Unmet(Misfit):
    """A `require` line of the operator itself that does not hold."""


class Disproof(Fault):
    """A counterexample from isl."""


class AlreadyReported(Exception):
    """A statement uses a name whose own definition failed."""


def listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def kind_of(diagnostic: Diagnostic) -> type[Fault]:
    return (diagnostic.kind if isinstance(diagnostic, Finding) else None) or Fault
