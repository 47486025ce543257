"""Each scenario runs in a process of its own, which sets its own handler. Its long calls would never end."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, signal, threading
import akg, numpy as np

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
FOREVER, x = 10**15, np.ones(4096, "f4")
STEPS = "op f(x: f32[N], n: i64) -> (y: f32[N]) { y = x; for t in range(n) { y = y + x } }"
ROWS = "op f(x: f32[N], n: i64[N]) -> (y: f32[N]) { y[i] = sum(sin(x[i]) * f32(k % 2) for k in range(n[i])) }"


def is_stopped(f, *arguments, by=KeyboardInterrupt, **named):
    try:
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        f(*arguments, **named)
    except by:
        return True


def stops_on_each_thread(f):
    # Whichever thread gets the one long row, the caller notices.
    want = f(x, np.full(4096, 4))
    for long_rows in (slice(None), 0, 2048, -1):
        n = np.full(4096, 2000)
        n[long_rows] = FOREVER
        assert is_stopped(f, x, n)
        assert np.array_equal(f(x, np.full(4096, 4)), want)
"""

SCENARIOS = {
    "every kind of loop": """
        for body in (
            "y = x; for t in range(n) { y = y + x }",
            "y = x; for t in range(n) { y[0] = y[0] + 1 }",
            "y = x; for t in range(n), u in range(n) { y[u % N] += x[t % N] }",
            "y[i] = max(x[i] * f32(k % 3) for k in range(n))",
            "y[i] = sum(x[(i + k) % N] for k in range(n))",
            "y[i] = f32(argmax(x[i] * f32(k % 3) for k in range(n)))",
        ):
            f = akg.loads(f"op f(x: f32[N], n: i64) -> (y: f32[N]) {{ {body} }}").f
            want = f(x, np.array(3))
            assert is_stopped(f, x, np.array(FOREVER)), body
            assert is_stopped(f, x, np.array(FOREVER), out=np.empty_like(x)), body
            assert np.array_equal(f(x, np.array(3)), want), body
        for body in (
            "y = x; for t in range(10**15) { y[1:] = y[:-1] + x[1:] }",
            "y[i] = sum(sin(x[i] * f32(k)) for k in range(10**12))",
        ):
            f = akg.loads(f"op f(x: f32[N]) -> (y: f32[N]) {{ {body} }}").f
            assert is_stopped(f, x), body
    """,
    "the pool": "stops_on_each_thread(akg.loads(ROWS, threads=2).f)",
    "the OpenMP threads of PyTorch": """
        import torch
        from akg.backends.cpu.openmp import OpenMPTeam
        torch.set_num_threads(2)
        with OpenMPTeam(torch._C.__file__):
            stops_on_each_thread(akg.loads(ROWS, threads=2).f)
    """,
    "a handler that returns lets the call go on, and one that raises stops it": """
        f, seen = akg.loads(STEPS).f, []
        f(x, 1)

        def handler(*_):
            seen.append(f(x, 2)[0])
            if len(seen) == 3:
                raise LookupError
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()

        signal.signal(signal.SIGINT, handler)
        assert is_stopped(f, x, FOREVER, by=LookupError)
        assert seen == [3, 3, 3] and signal.getsignal(signal.SIGINT) is handler
    """,
    "a call on another thread goes on": """
        f, results = akg.loads(STEPS).f, []
        f(x, 1)
        other = threading.Thread(target=lambda: results.append(f(x, 500_000)))
        other.start()
        assert is_stopped(f, x, FOREVER)
        other.join()
        assert (results[0] == 500_001).all()
    """,
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_ctrl_c_stops_a_kernel(name):
    code = PRELUDE + textwrap.dedent(SCENARIOS[name])
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
