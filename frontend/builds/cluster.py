"""Runs a build's jobs on a Dask cluster. The jobs carry their sources, so no disk is shared."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator

from akg.builds.jobs import Job, Outcome
from akg.builds.workers import Pool, Tag, stream
from akg.dsl.errors import Error

_PATIENCE_SECONDS = 30  # for the scheduler to answer, and then for it to have a worker
_pool = Pool()  # on a Dask worker: its children, which do the compiling and end when it does


def _perform(job: Job, timeout: float) -> Outcome:
    return _pool.perform(job, timeout)


class ClusterRunner(contextlib.AbstractContextManager["ClusterRunner"]):
    """Dask itself gives the jobs of a worker that dies to another."""

    def __init__(self, address: str, timeout: float) -> None:
        try:
            import distributed
        except ImportError:
            raise Error("--scheduler needs Dask: pip install 'akg[cluster]'") from None
        self.timeout = timeout
        try:
            distributed.comm.get_address_host_port(address)  # a Client with a malformed address is slow to give up
            self.client = distributed.Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise Error(f"cannot reach the Dask scheduler at {address}: {error}") from None
        try:
            self.client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except TimeoutError:
            self.client.close()
            raise Error(f"the Dask scheduler at {address} has no worker: start one with `dask worker`") from None

    def run(self, jobs: Iterable[tuple[Tag, Job]]) -> Iterator[tuple[Tag, Outcome]]:
        window = 4 * max(4, sum(self.client.nthreads().values()))
        perform = functools.partial(_perform, timeout=self.timeout)
        return stream(self.client.get_executor(pure=False), perform, jobs, window)

    def __exit__(self, *exception: object) -> None:
        self.client.close()
