"""The isl context, and the limit on the work that one question may take there.

Most of isl's algorithms are exponential at worst, and none can be interrupted. So all of them run under a budget, and
every caller has a safe answer for when it runs out. The budget counts isl's own operations (allocations and pivots),
so what a program compiles to depends neither on the machine nor on its load.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import islpy as isl

from akg.dsl.ir.node import memoised

Answer = TypeVar("Answer")

CONTEXT = isl.Context()
LOCK = threading.RLock()  # an isl context serves one thread at a time

# An operation takes under a microsecond on a plain set, but ever longer as divisions pile up. So a budget is large only
# where the sets are known to be plain, or where there is no safe answer. No kernel of the library needs 20,000.
QUESTION = 100_000
PLAIN_NEST = 1_000_000  # for a nest without strides or divisions
PROOF = 400_000  # for what cannot be checked at run time
_PARSING = 200_000


class OverBudget(Exception):
    """A question is too hard for isl."""


@contextmanager
def budget(operations: int = QUESTION) -> Iterator[None]:
    """Raises OverBudget if isl needs more operations than this, counted afresh from each set that it parses."""
    with LOCK:
        _check_budget()
        outer = CONTEXT.get_max_operations()
        try:
            CONTEXT.reset_operations()
            CONTEXT.set_max_operations(operations)
            try:
                yield
            except Exception:  # islpy reports a failed allocation in several ways
                _check_budget()
                raise
            _check_budget()  # some of isl's functions go on after a failure, with a wrong answer
        finally:
            CONTEXT.set_max_operations(outer)
            CONTEXT.reset_operations()


def answer(question: Callable[[], Answer], otherwise: Answer, operations: int = QUESTION) -> Answer:
    """What the question gives, or `otherwise` if it is too hard."""
    try:
        with budget(operations):
            return question()
    except OverBudget:
        return otherwise


def parse(kind: Any, text: str) -> Any:
    """A set or map. Parsing has a budget of its own, so that a hit in the cache changes no outcome."""
    _check_budget()
    parsed = _parsed(kind, text)
    CONTEXT.reset_operations()
    if parsed is None:
        raise OverBudget
    return parsed


@memoised
def _parsed(kind: Any, text: str) -> Any:
    return answer(lambda: kind(text, CONTEXT), None, _PARSING)


def computed(question: Callable[[Any], Any], argument: Hashable) -> Any:
    """`question(argument)`, memoised. It gets the whole of the current budget, for the same reason as parsing."""
    _check_budget()
    result = _computed(question, argument, CONTEXT.get_max_operations())
    CONTEXT.reset_operations()
    if result is None:
        raise OverBudget
    return result


@memoised
def _computed(question: Callable[[Any], Any], argument: Hashable, operations: int) -> Any:
    return answer(lambda: question(argument), None, operations)


def _check_budget() -> None:
    """Once the budget is spent, every allocation fails."""
    try:
        isl.Val.zero(CONTEXT)
    except isl.Error:
        raise OverBudget from None
