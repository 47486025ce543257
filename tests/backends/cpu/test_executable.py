import os
import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from handmade import tally

from akg.backends.cpu import Cpu
from akg.dsl.errors import Error


@pytest.fixture(scope="module")
def kernel():
    return Cpu().load(tally())


def fail(*fault):
    raise IndexError(*fault)


def workers_of(kernel, count, threads):
    x, total, workers = np.arange(count), np.zeros(count, int), np.empty(count, int)
    assert kernel.run([x, total, workers], [count], threads) is None
    assert np.array_equal(total, x)
    return set(np.unique(workers).tolist())


def gets_help(kernel):
    """Tries for a long stretch of this thread's own processor time. However busy the machine, a helper gets as much."""
    x, total, workers = np.zeros((3, 2_000_000), int)
    end = time.thread_time() + 60
    while not workers.any() and time.thread_time() < end:
        kernel.run([x, total, workers], [len(x)], 2)
    return workers.any()


@pytest.mark.parametrize("count", [0, 1, 2, 3, 63, 65, 1000, 1_000_003])
def test_the_pool_runs_every_task_once_on_workers_below_the_limit(kernel, count):
    for threads in (7, 1, 2, 3):
        assert workers_of(kernel, count, threads) <= set(range(threads))


def test_helpers_wake_from_sleep(kernel):
    assert gets_help(kernel)
    time.sleep(0.05)
    assert gets_help(kernel)


def test_many_threads_call_at_once(kernel):
    def count(size):
        x, total = np.ones(size, int), np.zeros(size, int)
        call = kernel.fast_path([size], 2 + size % 3, fail)
        for _ in range(2000):
            assert call(x, total).max() < 2 + size % 3
        return set(total.tolist())

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(count, [2, 7, 300, 2000])) == [{2000}] * 4


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_pool_restarts_after_fork(kernel):
    assert gets_help(kernel)
    if (child := os.fork()) == 0:
        status = 1
        try:
            status = 0 if gets_help(kernel) else 1
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_both_paths_report_a_fault(kernel):
    x, total = np.array([-5, 0]), np.zeros(2, int)
    assert kernel.run([x, total, total.copy()], [2], 1) == (0, -5, 2)
    with pytest.raises(IndexError, match=r"\(0, -5, 2\)"):
        kernel.fast_path([2], 1, fail)(x, total)


def test_a_workspace_too_large_is_a_memory_error():
    with pytest.raises(MemoryError, match="there is no memory for the workspace"):
        Cpu().load(tally(workspace=1 << 60)).fast_path([1], 1, fail)(np.ones(1, int), np.ones(1, int))


@pytest.mark.parametrize("size", [3, 50_000])
@pytest.mark.parametrize(("outputs", "kind"), [(0, type(None)), (1, np.ndarray), (2, tuple)])
def test_the_fast_path_returns_none_an_array_or_a_tuple(outputs, kind, size):
    x, total = pickle.loads(pickle.dumps(np.arange(size))), np.ones(size, int)
    result = Cpu().load(tally(outputs)).fast_path([size], 1, fail)(x, total)
    assert type(result) is kind
    assert np.array_equal(total, x + 1)
    if outputs:
        assert np.array_equal(np.reshape(result, (outputs, size)), np.zeros((outputs, size)))
        assert sys.getrefcount(result) == sys.getrefcount(total)


def test_the_fast_path_declines_what_it_cannot_take_as_it_is(kernel):
    call, good, wide = kernel.fast_path([4], 1, fail), np.ones(4, int), np.ones(8, int)
    unaligned = np.zeros(33, np.uint8)[1:].view(int)
    for x in ([1] * 4, None, wide, wide[::2], good[None], good.astype(float), good.astype(">i8"), good):
        assert call(x, good) is NotImplemented
    assert call(good, unaligned) is NotImplemented
    assert call(np.ma.array(good.copy()), good) is NotImplemented
    assert call(good) is call(good, good, good) is call(wide[:4], wide[3:7]) is NotImplemented
    assert call(good, np.frombuffer(bytes(32), int)) is NotImplemented
    assert good.tolist() == [1] * 4
    assert call(wide[:4], wide[4:]) is not NotImplemented


def test_an_unaligned_input_is_read_in_place(kernel):
    total, unaligned = np.ones(4, int), np.zeros(33, np.uint8)[1:].view(int)
    unaligned[:] = [1, 2, 3, 4]
    assert kernel.fast_path([4], 1, fail)(unaligned, total) is not NotImplemented
    assert total.tolist() == [2, 3, 4, 5]


def test_an_artifact_for_another_processor_is_refused():
    other = "cpu:x86-64-v3" if "neon" in Cpu().target("cpu").features else "cpu:aarch64"
    assert Cpu().lacks(Cpu().target(other)).to_run
    with pytest.raises(Error, match="which this one lacks"):
        Cpu().load(tally(target=other))


def test_damaged_code_is_refused():
    with pytest.raises(Error, match="build it again"):
        Cpu().load(replace(tally(), files={"akg_tally.o": b"not an object"}))
