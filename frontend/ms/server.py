"""What MindSpore's compile server calls."""

from __future__ import annotations

import logging
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

from akg.dsl.errors import Error

# MindSpore starts new processes for each batch of kernels, and fails the user's program if they take 300 s.
SECONDS_FOR_A_PROCESS = 240.0
SECONDS_FOR_A_KERNEL = 60.0

_log = logging.getLogger("akg.ms")
_durations: list[float] = []


def compilewithjson(text: str, attrs: object = None) -> bool:
    """Writes a fused kernel's library and its description where MindSpore will look.

    The result is always True, since anything else fails the user's program. When there are no files, MindSpore runs
    its own operators instead; the reason is logged as a warning.
    """
    started = time.monotonic()
    try:
        if (seconds := min(SECONDS_FOR_A_KERNEL, SECONDS_FOR_A_PROCESS - sum(_durations))) <= 0:
            raise Error("the time for this batch of kernels has run out")
        from akg.ms.fused import FusedKernel

        kernel = FusedKernel(text)
        folder = Path(os.environ.get("MS_COMPILER_CACHE_PATH", "."), "akg_kernel_meta")
        _in_child(lambda: kernel.write(folder), kernel.op, seconds)
    except Exception as error:
        _log.warning("akg leaves a kernel to MindSpore's own operators: %s", error)
    _durations.append(time.monotonic() - started)
    return True


def _in_child(action: Callable[[], None], subject: str, seconds: float) -> None:
    """Turns a crash or an endless compile in native code into an Error. A pool's worker may not use multiprocessing."""
    reading, writing = os.pipe()
    with open(reading, errors="replace") as complaints:  # noqa: PTH123
        with open(writing, "w", errors="replace") as complain:  # noqa: PTH123
            if not (child := os.fork()):
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.setitimer(signal.ITIMER_REAL, seconds)
                    action()
                except Exception as error:
                    print(f"{subject}: {error}", end="", file=complain, flush=True)
                finally:
                    os._exit(0)
        complaint = complaints.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGALRM:
        raise Error(f"{subject} took more than {seconds:g} s to compile")
    if status or complaint:
        raise Error(complaint or f"the compiler crashed on {subject}, with status {status}")
