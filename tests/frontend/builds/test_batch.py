import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import plugins
import pytest

import akg
from akg.builds import batch
from akg.compiler.settings import Settings

PLUS = "op %s(x: f32[N]) -> (y: f32[N]) { y = x + %d }\n"
GATHER = 'import "../a.akg"\nop 取(x: f32[N], at: i32[M]) -> (y: f32[M]) { z = one(x); y[i] = z[at[i]] }\n'
FLAKY = """
def compile(self, program, target, options, symbol):
    match program.interface.name:
        case "crash": os.write(2, b"last words"); os.kill(os.getpid(), 9)
        case "hang": time.sleep(1000)
        case "bug": raise KeyError("oops")
    return super().compile(program, target, options, symbol)
def target(self, name):
    return super().target(name).model_copy(update={"types": ("f32",)})
def bundle(self, artifacts, target):
    return {"all.txt": " ".join(artifact.symbol for artifact in artifacts).encode()}
"""
# On a busy machine any job may take longer than the timeout.
ONLY_THE_HANG_IS_TIMED = """
from akg.builds.workers import Worker
from akg.cli import main
run = Worker.run
hangs = lambda job: getattr(job, "kernel", "") == "hang" and job.levels[0].name == "flaky"
Worker.run = lambda self, job, timeout: run(self, job, timeout if hangs(job) else 3600)
main()
"""


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("src/deep").mkdir(parents=True)
    Path("src/a.akg").write_text(PLUS % ("one", 1))
    Path("src/deep/b.akg").write_text(GATHER)
    Path("src/c.akg").write_text(PLUS % ("three", 3))


def build(**options):
    return batch.build([Path("src")], Path("out"), ["reference"], Settings(**options), processes=1, timeout=3600)


def command(line, program=("-m", "akg"), **environment):
    words = [sys.executable, *program, "build", "--json", *line.split()]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    return report


def contents(directory):
    return {str(p.relative_to(directory)): p.read_bytes() for p in Path(directory).rglob("*") if p.is_file()}


def test_only_what_changed_is_built_again():
    def counts(**options):
        report = build(**options)
        return report.built, report.unchanged, report.removed

    assert counts() == (3, 0, 0)
    Path("src/c.akg").touch()
    assert counts() == (0, 3, 0)
    Path("src/a.akg").write_text(PLUS % ("one", 10))
    assert counts() == (2, 1, 2)
    assert akg.load_built("out")["取"]([1, 2], [1]) == 12
    next(Path("out").rglob("akg_three.*")).write_text("damaged")
    with pytest.raises(akg.Error, match="checksum"):
        akg.load_built("out").three([0])
    assert counts() == (1, 2, 0)
    assert counts(fuse=False) == (3, 0, 0)


def test_outputs_do_not_depend_on_seed_jobs_or_path():
    shutil.copytree("src", "else/where")
    assert command("src -t reference -o first -j 1", PYTHONHASHSEED="1")["built"] == 3
    assert command(f"{Path.cwd()}/else/where -t reference -o second -j 2", PYTHONHASHSEED="2")["built"] == 3
    assert contents("first") == contents("second")


def test_stale_files_go_and_foreign_ones_stay():
    build()
    foreign = ["notes.txt", "reference/kernels/akg_mine.0123456789ab.json"]
    for name in [*foreign, "reference/.akg-partial-0"]:
        Path("out", name).write_text("something")
    Path("src/c.akg").unlink()
    assert build().removed == 2
    assert sorted(akg.load_built("out")) == ["one", "取"]
    assert set(foreign) < contents("out").keys() and len(contents("out")) == 5


def test_a_foreign_manifest_is_never_replaced():
    Path("out").mkdir()
    Path("out/manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(akg.Error, match="not a manifest that akg wrote"):
        build()
    assert contents("out") == {"manifest.json": b'{"name": "a web app"}'}


def test_a_bad_file_fails_alone_and_keeps_its_last_good_kernel():
    build()
    Path("src/c.akg").write_text("op three(")
    Path("src/d.akg").write_text(PLUS % ("one", 5) + PLUS % ("four", 4))
    report = build()
    assert [(problem.source, problem.kernel) for problem in report.failures] == [
        ("src/c.akg", None),
        ("src/d.akg", "one"),
    ]
    assert (report.built, report.unchanged, report.outdated) == (1, 2, 1)
    built = akg.load_built("out")
    assert [built[name]([0]) for name in ("one", "three", "four")] == [1, 3, 4]
    assert json.loads(Path("out/manifest.json").read_text())["targets"]["reference"]["kernels"]["three"]["outdated"]


def test_a_full_disk_leaves_the_previous_build(monkeypatch):
    build()
    Path("src/a.akg").write_text(PLUS % ("one", 10))
    write = Path.write_bytes

    def full_at_the_manifest(path, data):
        write(path, data[:9] if b"akg-build" in data else data)
        if b"akg-build" in data:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(akg.Error, match="No space left"):
        patch.setattr(Path, "write_bytes", full_at_the_manifest)
        build()
    assert akg.load_built("out").one([0]) == 1
    Path("src/a.akg").write_text(PLUS % ("one", 1))
    report = build()
    assert (report.unchanged, report.removed, len(contents("out"))) == (3, 2, 4)


def test_a_crash_a_hang_and_a_refusal_each_fail_alone():
    plugins.install(Path("site"), "flaky", plugins.backend("flaky", FLAKY))
    Path("src/c.akg").write_text("".join(PLUS % (name, 0) for name in ("crash", "hang", "bug", "after")))
    line, site = "src -t flaky -t reference -j 2", str(Path("site").absolute())
    report = command(f"{line} --timeout 1", ("-c", ONLY_THE_HANG_IS_TIMED), PYTHONPATH=site)
    messages = {failure["kernel"]: failure["message"] for failure in report["failures"]}
    assert (report["built"], {failure["target"] for failure in report["failures"]}) == (8, {"flaky"})
    assert "crashed (Killed" in messages["crash"] and "last words" in messages["crash"]
    assert "stopped after 1 s" in messages["hang"]
    assert "KeyError: 'oops'" in messages["bug"]
    assert "at is i32, which the target flaky does not have" in messages["取"]
    assert Path("out/flaky/all.txt").read_text() == "akg_after akg_one"


def test_a_new_version_of_a_plugin_builds_only_its_target_again():
    for version, built in [("1.0", 2), ("1.1", 1)]:
        plugins.install(Path("site"), "other", plugins.backend("other"), version=version)
        assert command("src/a.akg -t other -t reference -j 1", PYTHONPATH="site")["built"] == built
    with pytest.raises(akg.Error, match="built for other, reference, not for cpu"):
        akg.load_built("out")
