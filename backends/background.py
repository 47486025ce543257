"""Runs work that seldom holds the GIL on another core, while this thread runs the compiler's Python."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def in_background(work: Callable[[], Result], name: str = "akg-background") -> Callable[[], Result]:
    """Starts the work, and gives a function that waits for its result. With no thread to spare, it is done now."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=run, name=name).start()
    except RuntimeError:  # Python is exiting, or the process may have no more threads
        run()
    return outcome.result


def await_background(name: str) -> None:
    """Waits for all the work of that name. So does Python, before it exits."""
    for thread in threading.enumerate():
        if thread.name == name and thread.is_alive():
            thread.join()
