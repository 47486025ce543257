"""The kernel generator that MindSpore bundles, which an installed akg hides.

Its package is called `akg` too, so it runs in a process of its own. That takes seconds to start, so it is kept.
"""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
from multiprocessing import Pipe
from pathlib import Path

from akg.dsl.errors import Error

# It ends when its connection closes, which is how it learns that MindSpore has ended its parent.
_SERVER = """
import sys
from multiprocessing.connection import Connection

connection = Connection(int(sys.argv[1]))
sys.path.insert(0, sys.argv[2])
from akg.ms import compilewithjson

try:
    while True:
        connection.send(bool(compilewithjson(*connection.recv())))
except (EOFError, ConnectionError):
    pass
"""


class BundledCompiler:
    """Starts when it is first needed, and again after a crash or a timeout."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._owner = 0  # the process that started it: the child of a fork starts its own

    def compile(self, text: str, attrs: object, seconds: float | None) -> None:
        """Writes a kernel's files where MindSpore will look, or raises Error."""
        if self._process is None or self._owner != os.getpid():
            self._start()
        try:
            self._connection.send((text, attrs))
            if not self._connection.poll(seconds):
                self.stop()
                raise Error(f"it took more than {seconds:g} s")
            succeeded = self._connection.recv()
        except (EOFError, OSError):
            self.stop()
            raise Error("it crashed") from None
        if not succeeded:
            raise Error("it refuses the kernel")

    def stop(self) -> None:
        if self._process and self._owner == os.getpid():
            self._connection.close()
            self._process.kill()
            self._process.wait()
        self._process = None

    def _start(self) -> None:
        package = importlib.util.find_spec("mindspore")
        if not (package and package.origin and (folder := Path(package.origin).with_name("_akg")).is_dir()):
            raise Error("it is not installed")
        self._connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-c", _SERVER, str(theirs.fileno()), str(folder)]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        self._owner = os.getpid()


bundled_compiler = BundledCompiler()
