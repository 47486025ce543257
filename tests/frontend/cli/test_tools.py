from pathlib import Path

import pytest
from commands import akg

from akg.dsl.options import Tile
from akg.tuning import tuner

SOURCE = """op shift[T: float](x: T[N]) -> (y: T[N]) { y[i] = exp(x[i]) + 1 }
op halve[T: float](x: T[N]) -> (y: T[N]) { y = x / 2 }
op idle[T: float](x: T[N]) -> (y: T[N]) { y = x }
kernel shift_f32 = shift(x: f32[N])
kernel shift_f64 = shift(x: f64[4096])
example halve([2, 4]) == [1, 2]
"""


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.akg").write_text(SOURCE)


@pytest.mark.parametrize(
    ("name", "instances"),
    [
        ("", ["shift(x: f32[N])", "shift(x: f64[4096])"]),
        ("shift_f64", ["shift(x: f64[4096])"]),
        ("shift", ["shift(x: f32[N])"]),
        ("halve", ["halve(x: f32[2])"]),
    ],
)
def test_explain_takes_a_kernel_an_operator_or_all_kernels(name, instances):
    assert [each["instance"] for each in akg(f"explain a.akg {name} --json")["instances"]] == instances


def test_explain_counts_for_the_given_sizes_and_writes_a_page():
    assert "bytes moved  8.0 KiB" in akg("explain a.akg shift --size N=1024")
    assert akg("explain a.akg halve --stage program").startswith("op halve(in x: f32[2]")
    assert akg("explain a.akg --html a.html") == "wrote a.html\n"
    assert Path("a.html").read_text("utf-8").count("<svg") == 2


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("explain a.akg shfit", 1, "did you mean shift?"),
        ("explain a.akg idle", 1, "no kernel or example gives types and sizes for idle"),
        ("explain .", 1, "is a directory"),
        ("explain a.akg halve --html no/a.html", 1, "cannot write no/a.html"),
        ("bench a.akg --size M=3", 1, "M is not a dynamic size here; there are: N"),
        ("bench a.akg --size N", 2, "NAME=N"),
        ("bench square.akg --size M=999999999999", 1, "too large for any memory"),
        ("tune a.akg --only nothing", 1, "there is no kernel nothing"),
        ("tune a.akg -t reference", 1, "neither fuses nor tiles"),
    ],
)
def test_a_mistake_is_named(line, status, message):
    Path("square.akg").write_text("op grid(x: f32[M, M]) -> (y: f32[M, M]) { y = -x }")
    assert message in akg(line, status)


def test_bench_prints_a_row_for_each_kernel():
    _, heads, row = akg("bench a.akg shift --size N=100 --threads 1").splitlines()
    assert heads.split() == ["kernel", "fused", "unfused", "gain", "GB/s", "ceiling", "GFLOP/s", "ceiling"]
    assert row.startswith("shift_f32 N=100")


def test_tune_with_no_budget_tries_nothing_and_writes_nothing():
    assert "0 candidates, the default stands" in akg("tune . --budget 0 --size N=64")
    assert not Path("a.tuning.json").exists()


@pytest.mark.parametrize("flag", ["", "--tuning all.json"])
def test_what_tune_finds_is_used_from_then_on(monkeypatch, flag):
    winner = tuner.Outcome(1e-3, 1.5, {"y over i < 4096": Tile((48,), (2,))}, tried=7)
    monkeypatch.setattr(tuner, "tune", lambda *arguments, **named: winner)
    assert "7 candidates, 1.50x faster, kept in" in akg(f"tune a.akg --only shift_f64 {flag}")
    assert "i by 48 (tuned)" in akg(f"explain a.akg shift_f64 {flag}")


def test_fmt_checks_or_rewrites_and_goes_on_past_a_bad_file():
    (messy := Path("b.akg")).write_text("example  relu([1])==[1]", "utf-16")
    messy.chmod(0o640)
    assert akg("fmt . --check --json", 1)["changed"] == ["b.akg"]
    assert messy.read_text("utf-16") == "example  relu([1])==[1]"
    Path("0.akg").write_text("op (")
    assert "0.akg:1:" in akg("fmt .", 1)
    assert (messy.read_text(), messy.stat().st_mode & 0o777) == ("example relu([1]) == [1]\n", 0o640)
    assert "2 files: 0 would change" in akg("fmt a.akg b.akg --check")
