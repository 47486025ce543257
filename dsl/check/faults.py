"""Helpers for reporting faults in the source."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class Fault(Exception):
    """A fault found where no source position is at hand. The nearest expression or statement supplies it."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause)
        self.cause, self.fix = cause, fix


class Misfit(Fault):
    """Arguments that do not fit a signature: the caller's mistake, whether that is Python or another operator."""


class AlreadyReported(Exception):
    """A statement uses a name whose own definition failed."""


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, sorted(known), 1)
    return f"did you mean `{close[0]}`?" if close else ""


def listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"
