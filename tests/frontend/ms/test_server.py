"""MindSpore's side of the protocol and of the C interface, played by ctypes."""

import ctypes
import hashlib
import json
import os
import signal
import threading
import time

import numpy as np
import pytest
from infos import Info, centre_and_update

import akg.ms
from akg.ms import server
from akg.ms.bundled import bundled_compiler
from akg.ms.fused import FusedKernel

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

TASK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_void_p)
LAUNCH = ctypes.CFUNCTYPE(ctypes.c_int, TASK, ctypes.c_void_p, ctypes.c_int)
X = np.random.default_rng(0).integers(-9, 9, (4001, 130)).astype("f4")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setenv("MS_COMPILER_CACHE_PATH", str(tmp_path))
    monkeypatch.setattr(server, "_durations", [])
    monkeypatch.setattr(server, "SECONDS_FOR_A_KERNEL", 3600)
    monkeypatch.setattr(server, "SECONDS_FOR_A_PROCESS", 3600)
    return tmp_path / "akg_kernel_meta"


def kernel_text():
    info, outputs = centre_and_update(X)
    return info.text(*outputs)


def call(function, arrays, count):
    """Gives the number of launches, each on `count` threads."""
    launches, libc = [], ctypes.CDLL(None)

    @LAUNCH
    def launch(task, data, _):
        launches.append([threading.Thread(target=task, args=(number, count, data)) for number in range(count)])
        for thread in launches[-1]:
            thread.start()
        for thread in launches[-1]:
            thread.join()
        return 0

    table = (ctypes.c_void_p * 4)(*(ctypes.cast(f, ctypes.c_void_p) for f in (launch, libc.malloc, libc.free)), None)
    function((ctypes.c_void_p * (1 + len(arrays)))(ctypes.addressof(table), *(array.ctypes.data for array in arrays)))
    return len(launches)


@pytest.mark.parametrize("threads", [1, 2, 3, 9])
def test_a_kernel_runs_on_the_callers_threads(folder, threads):
    assert akg.ms.compilewithjson(kernel_text(), "{}") is True
    library = folder / "Fused_ReduceSum_Sub_Assign_7.so"
    description = json.loads(library.with_suffix(".json").read_text())
    assert description["kernelName"] == "Fused_ReduceSum_Sub_Assign_7_kernel"
    assert description["sha256"] == hashlib.sha256(library.read_bytes()).hexdigest()
    running, centred, dummy = np.ones(130, "f4"), np.full_like(X, np.nan), np.full(130, 7, "f4")
    launches = call(ctypes.CDLL(str(library))[description["kernelName"]], [X, running, centred, dummy], threads)
    assert launches
    np.testing.assert_array_equal(centred, X - X.sum(0))
    np.testing.assert_array_equal([running, dummy], [1 + X.sum(0), np.full(130, 7)])


def single(name="Fused_1", primitive="Neg", process="cpu"):
    info = Info(name)
    info.data["process"] = process
    return info.text(info.op(primitive, [info.input(X[0])]))


def assert_falls_back(text, reason, folder, caplog):
    assert akg.ms.compilewithjson(text, None) is True
    assert reason in caplog.text
    assert not list(folder.parent.rglob("*.*"))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{", "not JSON"),
        (single(primitive="Frobnicate"), "there is no primitive Frobnicate"),
        (single(process="cuda"), "only MindSpore's CPU"),
        (single(name="a/b"), "cannot name a C function"),
    ],
    ids=range(4),
)
def test_what_cannot_be_compiled_is_left_to_mindspore(folder, caplog, text, reason):
    assert_falls_back(text, reason, folder, caplog)


def test_so_is_everything_without_a_linker(folder, caplog, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert_falls_back(single(), "needs cc", folder, caplog)


def test_so_is_a_kernel_that_crashes_the_compiler(folder, caplog, monkeypatch):
    monkeypatch.setattr(FusedKernel, "write", lambda *_: signal.raise_signal(signal.SIGKILL))
    assert_falls_back(single(), "crashed on Fused_1", folder, caplog)


def test_so_is_one_that_takes_too_long_and_then_the_rest_of_its_batch(folder, caplog, monkeypatch):
    monkeypatch.setattr(FusedKernel, "write", lambda *_: time.sleep(600))
    monkeypatch.setattr(server, "SECONDS_FOR_A_KERNEL", 0.05)
    assert_falls_back(single(), "took more than 0.05 s", folder, caplog)
    monkeypatch.setattr(server, "SECONDS_FOR_A_PROCESS", 0.05)
    assert_falls_back(single(), "has run out", folder, caplog)


# Stands in for MindSpore's own `akg.ms`, and does what a kernel's name asks.
BUNDLED = """
import json, os, pathlib, time

def compilewithjson(text, attrs):
    match name := json.loads(text)["op"]:
        case "crash": os._exit(1)
        case "hang": time.sleep(1000)
        case "refuse": return False
    pathlib.Path(os.environ["MS_COMPILER_CACHE_PATH"], f"{name}.so").write_text(f"{attrs} {os.getpid()}")
    return True
"""


@pytest.fixture
def bundled(tmp_path_factory, monkeypatch):
    site = tmp_path_factory.mktemp("site")
    (package := site / "mindspore/_akg/akg").mkdir(parents=True)
    (site / "mindspore/__init__.py").touch()
    (package / "__init__.py").touch()
    (package / "ms.py").write_text(BUNDLED)
    monkeypatch.syspath_prepend(site)
    yield
    bundled_compiler.stop()


def test_what_akg_refuses_goes_to_one_process_of_the_bundled_compiler(folder, bundled, caplog):
    for text in single("a", "Custom"), single("b", process="cuda"), single("ours"):
        assert akg.ms.compilewithjson(text, "attributes") is True
    first, second = (library.read_text() for library in folder.parent.glob("*.so"))
    assert first == second and first.startswith("attributes")
    assert (folder / "ours.so").exists() and not caplog.text


@pytest.mark.parametrize(("name", "reason"), [("crash", "it crashed"), ("refuse", "it refuses"), ("hang", "it took")])
def test_the_bundled_compiler_may_fail_too(folder, bundled, caplog, monkeypatch, name, reason):
    if name == "hang":
        monkeypatch.setattr(server, "SECONDS_FOR_A_KERNEL", 0.05)
    assert_falls_back(single(name, "Frobnicate"), reason, folder, caplog)
    assert akg.ms.compilewithjson(single("next", "Custom")) is True
    assert (folder.parent / "next.so").exists()


def test_a_custom_operator_that_nobody_compiles_is_a_failure(folder, bundled, caplog):
    assert akg.ms.compilewithjson(single("refuse", "Custom")) is False
    assert "akg cannot compile a kernel" in caplog.text
