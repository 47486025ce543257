import subprocess
import sys

import pytest

from akg.backends.cpu.interruption import interruptibly

ABANDONED = """
import signal, threading
from akg.backends.cpu.interruption import interruptibly

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
noticed = threading.Event()

def endless():
    while not noticed.wait(0.5):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

try:
    interruptibly(endless)
except KeyboardInterrupt:
    noticed.set()
print(interruptibly(lambda: 42))
"""


def test_ctrl_c_ends_the_wait_and_the_next_call_works():
    done = subprocess.run([sys.executable, "-c", ABANDONED], capture_output=True, text=True)
    assert done.stdout == "42\n", done.stderr


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 // 0)
