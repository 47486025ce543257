"""What MindSpore's compile server calls."""

from __future__ import annotations

import json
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

    What akg refuses goes to the compiler that MindSpore bundles. If that fails too, the reasons are logged as a
    warning. The result is then still True, since with no files MindSpore runs its own operators, while False fails the
    user's program. Only a kernel for which MindSpore has no operators gives False.
    """
    started = time.monotonic()
    try:
        _compile(text, _seconds_left(started))
    except Exception as refusal:
        return _hand_over(text, attrs, refusal, started)
    finally:
        _durations.append(time.monotonic() - started)
    return True


def _compile(text: str, seconds: float) -> None:
    from akg.ms.fused import FusedKernel

    kernel = FusedKernel(text)
    folder = Path(os.environ.get("MS_COMPILER_CACHE_PATH", "."), "akg_kernel_meta")
    _in_child(lambda: kernel.write(folder), kernel.op, seconds)


def _hand_over(text: str, attrs: object, refusal: Exception, started: float) -> bool:
    from akg.ms.bundled import bundled_compiler

    is_needed = _has_no_operators(text)
    try:
        bundled_compiler.compile(text, attrs, None if is_needed else _seconds_left(started))
    except Exception as error:
        outcome = "cannot compile a kernel" if is_needed else "leaves a kernel to MindSpore's own operators"
        _log.warning("akg %s: %s\nMindSpore's own compiler is no help: %s", outcome, refusal, error)
        return not is_needed
    _log.info("akg leaves a kernel to MindSpore's own compiler: %s", refusal)
    return True


def _has_no_operators(text: str) -> bool:
    """Whether MindSpore cannot run this without a kernel: it is a single operator, or it holds the user's own code."""
    try:
        kernel = json.loads(text)
        return "op_desc" not in kernel or any(op["name"] == "Custom" for op in kernel["op_desc"])
    except (AttributeError, LookupError, TypeError, ValueError):
        return False


def _seconds_left(started: float) -> float:
    """For one compile of the kernel whose turn came at this time."""
    if (seconds := SECONDS_FOR_A_PROCESS - sum(_durations) - (time.monotonic() - started)) <= 0:
        raise Error("the time for this batch of kernels has run out")
    return min(SECONDS_FOR_A_KERNEL, seconds)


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
