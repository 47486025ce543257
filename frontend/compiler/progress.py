"""Shows a long compile's progress on a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from akg.dsl import progress

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.1


@contextmanager
def showing_progress(subject: str) -> Iterator[None]:
    """Draws a bar on stderr once the compile has taken two seconds, and erases it at the end."""
    with ExitStack() as stack:
        if _is_terminal():
            stack.enter_context(progress.listening(_Bar(subject, stack).update))
        yield


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is none, or it is closed
        return False


class _Bar:
    """Is drawn only when the compiler reports, so it needs no thread."""

    def __init__(self, subject: str, stack: ExitStack) -> None:
        self.subject, self.stack = subject, stack
        self.due = time.monotonic() + _QUIET_SECONDS
        self.display: Progress | None = None

    def update(self, activity: str, share: float | None) -> None:
        if time.monotonic() < self.due:
            return
        if self.display is None:
            self.display = self.stack.enter_context(_new_display())
        for task in self.display.task_ids:
            self.display.remove_task(task)
        description = f"akg is compiling {self.subject}: {activity}"
        self.display.add_task(description, total=None if share is None else 100, completed=int(100 * (share or 0)))
        self.display.refresh()
        self.due = time.monotonic() + _REDRAW_SECONDS


def _new_display() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True)
    return Progress(
        *columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    )
