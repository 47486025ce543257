"""The one door to the compiler."""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from akg.dsl.errors import Error, InternalError

_FRAMES = 4000  # passes recurse over expressions, a few frames to a level
_NEVER = 1 << 30
_YOUNG_OBJECTS = 50_000  # between collections: most of what a compile allocates stays alive

_lock = threading.RLock()
# A child forked in the middle of a compile would inherit half-built state, and a lock that nobody releases.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def compiling(subject: str) -> Iterator[None]:
    """Admits one thread at a time, since isl is not thread-safe, and reports a crash as our fault, not the user's."""
    with _lock:
        depth, thresholds = sys.getrecursionlimit(), gc.get_threshold()
        sys.setrecursionlimit(max(depth, _FRAMES))
        # A full collection walks all of PyTorch, so it waits for the end. A first threshold of 0 means none at all.
        gc.set_threshold(thresholds[0] and max(thresholds[0], _YOUNG_OBJECTS), thresholds[1], _NEVER)
        try:
            yield
        except (Error, MemoryError):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InternalError(f"akg failed on {subject} ({cause}); this is a bug in akg or in a plugin") from error
        finally:
            sys.setrecursionlimit(depth)
            gc.set_threshold(*thresholds)
