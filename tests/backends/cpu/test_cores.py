"""The default number of threads."""

import builtins
import os
import subprocess
import sys

import pytest

from akg.backends.cpu import cores
from akg.compiler.settings import Settings

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "10000 100000\n"}, 1),
        ({"cpu.max": "2000000 100000\n"}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        (V1 | {"cpu/cpu.cfs_quota_us": "200000\n"}, 2),
        (V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, 8),
        ({}, 8),
    ],
)
def test_a_containers_quota_limits_the_threads(tmp_path, monkeypatch, files, expected):
    def moved(path):
        return str(path).replace("/sys/fs/cgroup", str(tmp_path)) if isinstance(path, str | os.PathLike) else path

    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    real_open, exists = open, os.path.exists
    monkeypatch.setattr(builtins, "open", lambda path, *rest, **named: real_open(moved(path), *rest, **named))
    monkeypatch.setattr(os.path, "exists", lambda path: exists(moved(path)))
    monkeypatch.setattr(cores, "_QUOTA_FILES", [type(path)(moved(path)) for path in cores._QUOTA_FILES])
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    assert Settings().thread_count() == expected


BOUND = """
import os, sys, time, numpy as np, torch, akg
sys.path.insert(0, sys.argv[1])
from handmade import tally
from akg.backends.cpu import Cpu
from akg.backends.cpu.openmp import OpenMPTeam

assert len(os.sched_getaffinity(0)) == 1
torch.set_num_threads(3)
assert akg.ops.relu.scope.threads == 3
kernel, (x, total, workers) = Cpu().load(tally()), np.zeros((3, 2_000_000), int)
with OpenMPTeam(torch._C.__file__):
    torch.ones(1_000_000).exp()
before, end = set(os.listdir("/proc/self/task")), time.thread_time() + 60
while not workers.any() and time.thread_time() < end:
    kernel.run([x, total, workers], [len(x)], 3)
assert workers.any(), "the kernel ran on one thread"
assert set(os.listdir("/proc/self/task")) <= before, "threads were started, which share the main thread's core"
if not os.fork():
    os._exit(kernel.run([x, total, workers], [len(x)], 3) is not None)
assert os.wait()[1] == 0
"""


def test_kernels_use_the_threads_of_pytorch_once_it_has_bound_the_main_one(pytestconfig):
    command = [sys.executable, "-c", BOUND, pytestconfig.rootpath / "tests"]
    subprocess.run(command, env=os.environ | {"OMP_PROC_BIND": "close", "OMP_PLACES": "threads"}, check=True)
