"""How many threads this process can keep busy."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import sys
from pathlib import Path

_QUOTA_FILES = (Path("/sys/fs/cgroup/cpu.max"), Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"))  # cgroup v2 and v1
_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
_OPENMP_RUNTIME = re.compile(r"/.*/lib[gi]?omp[^/\n]*\.so[.\d]*$", re.MULTILINE)


def default_threads() -> int:
    """For one call. Where OpenMP has bound this thread to one core, kernels run on its team, whose size is asked."""
    if (runtime := binding_runtime()) is None:
        return usable_cores()
    # PyTorch settles the team's size only when it first needs it.
    return int(torch.get_num_threads() if (torch := sys.modules.get("torch")) else runtime.omp_get_max_threads())


def usable_cores() -> int:
    """Those that this thread may run on, and no more than a container's CPU quota pays for."""
    if _has_quota():
        import loky  # only now, since it would add a tenth to a warm start

        return int(loky.cpu_count())
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def binding_runtime() -> ctypes.CDLL | None:
    """The loaded OpenMP runtime that binds threads to cores, if any. A thread that we start would inherit one core."""
    if not any(name in os.environ for name in _BINDING_VARIABLES):
        return None
    runtimes = []
    with contextlib.suppress(OSError):
        for path in sorted(set(_OPENMP_RUNTIME.findall(Path("/proc/self/maps").read_text()))):
            runtime = ctypes.CDLL(path)
            if hasattr(runtime, "omp_get_proc_bind") and runtime.omp_get_proc_bind():
                runtimes.append(runtime)
    # Of several, only the first to be loaded saw every core.
    return max(runtimes, key=lambda runtime: runtime.omp_get_num_procs(), default=None)


def _has_quota() -> bool:
    for path in _QUOTA_FILES:
        with contextlib.suppress(OSError):
            if path.read_text()[:1].isdigit():  # no quota is written as `max` or -1
                return True
    return False
