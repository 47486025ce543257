"""Runs each job in a child process, so that one that crashes or hangs fails alone. Run as a module, it is the child."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from multiprocessing.connection import Connection, Pipe
from typing import Protocol, TypeVar

from akg.builds.jobs import Failure, Job, Outcome, perform

Tag = TypeVar("Tag")

_JOBS_PER_PROCESS = 500  # then it is replaced, so that whatever a backend leaks stays bounded
_STARTUP_SECONDS = 120


class Runner(Protocol):
    def run(self, jobs: Iterable[tuple[Tag, Job]]) -> Iterator[tuple[Tag, Outcome]]:
        """The outcomes as they come."""


class Worker:
    def __init__(self) -> None:
        self.jobs = 0
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        self.connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=self.log, stderr=self.log, pass_fds=[theirs.fileno()]
            )

    def run(self, job: Job, timeout: float) -> Outcome:
        """If the process dies or overruns, it is left ended."""
        self.jobs += 1
        try:
            if self.jobs == 1:
                self._receive(_STARTUP_SECONDS)
            self.connection.send(job)
            return self._receive(timeout)
        except TimeoutError:
            cause = f"was stopped after {timeout:g} s; a longer --timeout may let it finish"
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
            status = self.process.returncode or 0
            cause = f"crashed ({signal.strsignal(-status) if status < 0 else f'exit status {status}'})"
        self.log.seek(0)
        last_words = self.log.read().decode(errors="replace").strip().splitlines()[-3:]
        self.process.kill()
        self.process.wait()
        return Failure("\n  ".join([f"error: the worker process {cause}", *last_words]))

    def close(self) -> None:
        with self.log, self.connection, self.process:
            self.process.kill()

    def _receive(self, timeout: float) -> Outcome:
        if not self.connection.poll(timeout):
            raise TimeoutError
        return self.connection.recv()  # type: ignore[no-any-return]


class Pool:
    """Starts a Worker whenever a thread finds none idle."""

    def __init__(self) -> None:
        self.idle: list[Worker] = []
        self.busy: set[Worker] = set()

    def perform(self, job: Job, timeout: float) -> Outcome:
        try:
            worker = self.idle.pop()
        except IndexError:
            worker = Worker()
        self.busy.add(worker)
        outcome = worker.run(job, timeout)
        self.busy.remove(worker)
        if worker.process.poll() is None and worker.jobs < _JOBS_PER_PROCESS:
            self.idle.append(worker)
        else:
            worker.close()
        return outcome


class LocalRunner(contextlib.AbstractContextManager["LocalRunner"]):
    def __init__(self, processes: int, timeout: float) -> None:
        self.pool, self.threads = Pool(), ThreadPoolExecutor(processes)
        self.window, self.timeout = 2 * processes, timeout

    def run(self, jobs: Iterable[tuple[Tag, Job]]) -> Iterator[tuple[Tag, Outcome]]:
        return stream(self.threads, functools.partial(self.pool.perform, timeout=self.timeout), jobs, self.window)

    def __exit__(self, *exception: object) -> None:
        self.threads.shutdown(wait=False, cancel_futures=True)
        for worker in list(self.pool.busy):
            worker.process.kill()
        self.threads.shutdown()
        for worker in self.pool.idle:
            worker.close()


def stream(
    executor: Executor, function: Callable[[Job], Outcome], jobs: Iterable[tuple[Tag, Job]], window: int
) -> Iterator[tuple[Tag, Outcome]]:
    """Keeps only `window` jobs under way, so that memory does not grow with the build."""
    waiting = iter(jobs)
    running: dict[Future[Outcome], Tag] = {}
    while True:
        for tag, job in itertools.islice(waiting, window - len(running)):
            running[executor.submit(function, job)] = tag
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            try:
                outcome = future.result()
            except Exception as error:
                outcome = Failure(f"error: no worker could run it: {type(error).__name__}: {error}")
            yield running.pop(future), outcome


def _serve(connection: Connection) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)  # nothing is ever written, so this returns when the parent is gone
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    connection.send(None)  # ready: the time for a job starts now
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            connection.send(perform(connection.recv()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
