"""Long runs, rival processes and interruptions lose nothing and leak nothing."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np

import akg

PREAMBLE = """
import akg, numpy as np
scale = akg.loads("op scale(x: f32[M, N]) -> (y) { y = x / reduce_sum(x, 1, keepdims = true) }").scale
"""


def python(script, **environment):
    command = [sys.executable, "-c", PREAMBLE + script]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


def test_eight_processes_share_an_empty_cache(tmp_path):
    script, cache = "print(scale(np.float32([[1, 3]])).tolist())", {"AKG_CACHE_DIR": str(tmp_path)}
    rivals = [python(script, **cache) for _ in range(8)]
    assert [rival.communicate()[0] for rival in rivals] == ["[[0.25, 0.75]]\n"] * 8
    warm = python(script + "; import sys; print('islpy' in sys.modules)", **cache)
    assert warm.communicate()[0] == "[[0.25, 0.75]]\nFalse\n"


def test_a_million_calls_and_thousands_of_shapes_leave_memory_flat():
    script = """
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
def work(calls, shapes):
    x = np.ones((2, 3), np.float32)
    for _ in range(calls):
        scale(x)
    for n in shapes:
        scale(np.ones((2 + n % 50, 2 + n // 50), np.float32))
    return resident()
before = work(1000, range(1000))
print(work(1_000_000, range(1000, 5000)) - before)
"""
    assert int(python(script).communicate()[0]) < 4 << 20


def test_an_interrupted_build_leaves_the_previous_one(tmp_path):
    sources, out = tmp_path / "sources", tmp_path / "out"
    sources.mkdir()

    def write(count, step):
        for n in range(count):
            (sources / f"f{n}.akg").write_text(
                f"op f{n}(x: f32[N]) -> (y) {{ y = x + {n + step} }}\nkernel k{n} = f{n}(x: f32[N])"
            )

    command, cache = [sys.executable, "-m", "akg", "build", sources, "-o", out], tmp_path / "cache"
    write(1, 5)
    subprocess.run(command, check=True, capture_output=True)
    manifest = json.loads((out / "manifest.json").read_text())
    write(600, 7)
    environment = os.environ | {"AKG_CACHE_DIR": str(cache)}
    build = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True)
    while len(list(cache.glob("*/*.entry"))) < 10 and build.poll() is None:
        time.sleep(0.05)
    os.killpg(build.pid, signal.SIGINT)  # as a terminal does, to the workers too
    assert "Traceback" not in build.communicate()[1]
    assert build.returncode == 130
    assert json.loads((out / "manifest.json").read_text()) == manifest
    assert akg.load_built(out).k0(np.float32([1])).tolist() == [6]
