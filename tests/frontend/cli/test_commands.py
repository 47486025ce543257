from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from commands import akg

from akg.backends.reference import Interpreted

GOOD = """
op step[T: float](inout p: T[N], g: T[N], lr: T, mode: str = "down") -> (file: T) {
  if mode == "down" { p -= lr * g } else { p += lr * g }
  file = sum(g[i] for i)
}
op look(x: f32[N], at: i64[M]) -> (y: f32[M]) { y[i] = x[2 * at[i]] }
kernel step_f32 = step(p: f32[N])
example step([1, 2], [2, 2], 0.5) == ([0, 1], 4)
example relu([-1, 2]) == [0, 2]
"""


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("good.akg").write_text(GOOD)
    Path("bad.akg").write_text("op f(x: f32[N]) -> (y: f32[N]) { y = rleu(x) }\nop g(x: f32[N]) -> (y: f32[N]) { }")


def test_check_reports_every_error():
    assert "checked 1 file: 0 errors, 0 warnings" in akg("check good.akg")
    assert "bad.akg:1:38: error" in akg("check .", 1)
    assert [found["span"]["line"] for found in akg("check . --json", 1)["diagnostics"]] == [1, 2]


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_run_reads_and_writes_files(dtype):
    np.save("p.npy", np.array([1, 2], dtype))
    akg("run good.akg step p=p.npy g=[2,4] lr=0.5 mode=up -o out.npz -t reference --no-fuse --fuse-only a,b")
    with np.load("out.npz") as saved:
        assert {name: saved[name].view(dtype).tolist() for name in saved} == {"p": [2, 4], "file": 6}


def test_run_takes_several_arguments_from_one_archive():
    np.savez("both.npz", x=np.float32([5, 6, 7]), at=np.array([1]))
    assert akg("run good.akg look both.npz -t reference --json")["results"]["y"]["values"] == [7]


def test_a_source_with_nothing_to_build_or_test_gets_a_warning():
    Path("generic.akg").write_text("op g[T: float](x: T[N]) -> (y) { y = x }")
    assert "warning: there is no kernel" in akg("build generic.akg")
    assert "warning: nothing was tested" in akg("test generic.akg")


def test_run_prints_json():
    results = akg("run good.akg look x=[-inf,0,nan,0,2] at=[0,1,2] -t reference --json")["results"]
    assert results == {"y": {"type": "float32", "shape": [3], "values": ["-inf", "nan", 2]}}


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("check missing.akg", 1, "there is no file or directory missing.akg"),
        ("run good.akg lok", 1, "did you mean look"),
        ("run good.akg look x=no.npy at=[0]", 1, "cannot read no.npy"),
        ("run good.akg look x=[1] at=[1] -t reference", 1, "index 2 is out of range"),
        ("run good.akg look x=[1] at=[0] -t reference -o no/y.npz", 1, "cannot write no/y.npz"),
        ("run good.akg look x", 2, "NAME=VALUE"),
        ("run good.akg look x=[1] x=[2]", 2, "x is given twice"),
        ("run good.akg look x=[1，2] at=[0]", 1, "x=[1，2] is no .npy file"),
        ("run good.akg look x={[1]:2} at=[0]", 1, "is no .npy file"),
        ("run good.akg look missing.npz", 1, "cannot read missing.npz"),
        ("run good.akg look x=[1] at=[0] -o good.akg", 1, "good.akg is a source file"),
        ("explain --html bad.akg good.akg", 1, "bad.akg is a source file"),
        ("explain good.akg --fuse-except relu，sofmax", 0, "warning: fuse_except names sofmax,"),
        ("build good.akg -t reference --fuse-only lok", 0, "warning: fuse_only names lok"),
        ("-h", 0, "Usage"),
        ("build good.akg -t nothing", 1, "there is no target 'nothing'"),
        ("build good.akg -t reference -o bad.akg", 1, "cannot write the build in bad.akg"),
        ("build good.akg -j 0", 2, "Invalid value"),
        ("cache burn", 2, "Invalid value"),
    ],
)
def test_mistakes_get_a_message_and_a_status(line, status, message):
    assert message in akg(line, status)


def test_test_runs_examples_and_kernels():
    assert "reference: 4 passed, 0 failed" in akg("test good.akg -t reference")
    Path("good.akg").write_text(GOOD.replace("[0, 1], 4", "[0, 1.01], 4"))
    report = akg("test . -t reference --json", 1)
    assert report["passed"] == 3
    assert [failure["name"].split()[0] for failure in report["failures"]] == ["bad.akg", "example"]
    assert "p[1] is 1.0, but should be 1.01" in report["failures"][1]["message"]


def test_test_finds_a_kernel_that_differs_from_the_reference(monkeypatch):
    run, calls = Interpreted.run, []

    def wrong_every_other_time(self, arrays, *details):
        calls.append(run(self, arrays, *details))
        arrays[-1] += len(calls) % 2

    monkeypatch.setattr(Interpreted, "run", wrong_every_other_time)
    Path("one.akg").write_text("op f(x: f32[N]) -> (y: f32[N]) { y = x }")
    assert "for random x[" in akg("test one.akg -t reference", 1)


def test_build_prints_a_summary_and_its_failures():
    shown = akg("build . -t reference -j 1", 1)
    assert "out: 2 kernels built, 0 unchanged, 1 failed" in shown and "bad.akg:1:38: error" in shown
    assert akg("build good.akg -t reference --json")["unchanged"] == 2


def test_backends_lists_targets_and_packages():
    targets = {row["target"]: row for row in akg("backends --json")["targets"]}
    assert (targets["reference"]["package"], targets["reference"]["lacks_to_run"]) == ("akg", [])
    assert "cpu:x86-64-v3" in akg("backends")


def test_cache_shows_and_clears(monkeypatch):
    monkeypatch.setenv("AKG_CACHE_DIR", "cache")
    akg("run good.akg look x=[1] at=[0] -t reference")
    assert akg("cache --json")["entries"] == 3
    assert "cache: 0 entries" in akg("cache clear")
