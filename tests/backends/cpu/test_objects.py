import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import akg
from akg.backends.cpu import machine

SOURCE = """
op f(a: f32[A], b: f32[B], c: f32[C], d: f32[D], at: i64[2]) -> (w: f32[A], x: f32[B], y: f32[C], z: f32[2]) {
    w = a + 1
    x = b * 2
    y = c - 3
    z[i] = d[at[i]]
}
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AKG_CACHE_DIR", str(tmp_path))


@pytest.fixture
def compiled_tasks(monkeypatch):
    """The text of each task function that goes to LLVM alone."""
    seen, compile_unchecked = [], machine.compile_unchecked

    def watched(unit, *rest):
        seen.extend([unit] if "define  void @task." in str(unit) else [])
        return compile_unchecked(unit, *rest)

    monkeypatch.setattr(machine, "compile_unchecked", watched)
    return seen


def arguments(last=8, at=(3, 1)):
    return *(np.arange(size, dtype=np.float32) for size in (5, 6, 7, last)), np.array(at)


def assert_right(a, b, c, d, at):
    for got, want in zip(akg.loads(SOURCE).f(a, b, c, d, at), (a + 1, b * 2, c - 3, d[at]), strict=True):
        np.testing.assert_array_equal(got, want)


def test_another_instance_compiles_only_the_kernels_that_differ(compiled_tasks):
    assert_right(*arguments())
    assert len(compiled_tasks) == 4
    assert_right(*arguments(last=9))
    assert len(compiled_tasks) == 5


def test_a_task_in_its_own_object_reports_its_fault():
    with pytest.raises(akg.BoundsError, match="8"):
        akg.loads(SOURCE).f(*arguments(at=(0, 8)))


def test_the_objects_depend_neither_on_the_cache_nor_on_threads(monkeypatch):
    operator = akg.loads(SOURCE).f
    compilation = operator.compilation(*arguments()).for_loading(operator.scope.provider)
    interval, cold, warm = sys.getswitchinterval(), compilation.run().files, compilation.run().files
    assert sys.getswitchinterval() == interval

    def refuse(*_):
        raise RuntimeError("can't start new thread")

    akg.compiler.cache.clear()
    monkeypatch.setattr(ThreadPoolExecutor, "submit", refuse)
    assert len(cold) == 5 and list(cold.items()) == list(warm.items()) == list(compilation.run().files.items())


def test_a_build_gets_one_object():
    assert list(akg.loads(SOURCE).f.compilation(*arguments()).run().files) == ["akg_f.o"]
