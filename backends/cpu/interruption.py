"""Runs a long call into native code on a thread of its own, so that Ctrl-C can end the wait for it."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")

_running = threading.Lock()
# The child of a fork would inherit the native library's locks, and no thread to release them.
os.register_at_fork(before=_running.acquire, after_in_parent=_running.release, after_in_child=_running.release)


def interruptibly(call: Callable[[], Result]) -> Result:
    """If the wait is interrupted, the call goes on to its end, and its result is dropped."""
    outcome: Future[Result] = Future()

    def run() -> None:
        with _running:
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

    try:
        threading.Thread(target=run, name="akg-llvm", daemon=True).start()
    except RuntimeError:  # Python is exiting, or the process may have no more threads
        return call()
    return outcome.result()


@atexit.register
def _await_abandoned_call() -> None:
    """A normal exit destroys the library's globals. After an uncaught Ctrl-C, the process is killed before that."""
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        with _running:
            pass
