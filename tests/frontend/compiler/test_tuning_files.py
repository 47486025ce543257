import json
from pathlib import Path

import numpy as np
import pytest

import akg
from akg.builds.batch import build
from akg.compiler import tuning_files as tuning
from akg.compiler.settings import Settings
from akg.dsl.options import Options, Tile

VERSION_1 = Path(__file__).with_name("version1.tuning.json").read_text(encoding="utf-8")
SOURCE = """
op scale(x: f32[M, N], by: float) -> (y: f32[M, N]) { y[i, j] = x[i, j] * by + j }
kernel doubled = scale(x: f32[64, 96], by = 2.0)
"""
X = np.arange(64 * 96, dtype=np.float32).reshape(64, 96)
BESIDE = Path("a.tuning.json")


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.akg").write_text(SOURCE)


def tuned_tile(**options):
    operator = akg.load("a.akg", **options).scale
    np.testing.assert_array_equal(operator(X, 2.0), 2 * X + np.arange(96))
    kernel = operator.explain(X, 2.0).facts.kernels[0]
    return kernel.tile if kernel.is_tuned else None


def test_a_version_1_file_is_used_from_beside_the_source_or_where_the_option_says():
    Path("other.json").write_text(VERSION_1)
    assert tuned_tile() is None
    assert tuned_tile(tuning=Path("other.json")) == {"i": 5, "j": 32}
    BESIDE.write_text(VERSION_1, "utf-8-sig")
    assert tuned_tile() == {"i": 5, "j": 32}
    assert tuned_tile(memory_limit=1 << 20) is None


def test_a_whole_number_matches_however_it_is_spelt():
    BESIDE.write_text(VERSION_1.replace("2.0", "2"))
    assert tuned_tile() == {"i": 5, "j": 32}


def test_an_entry_outlives_a_change_in_what_the_compiler_chooses():
    options = Options(tiles={"z, y over i < 64, j < 96": (tile := Tile((5, 32), (2, 1)))})
    assert options.tile_for("y, z over i < 64, j < 96") == options.tile_for("z, y over i0 < 64, i1 < 96") == tile
    assert options.tile_for("z over i0 < 64, i1 < 96") is options.tile_for("z, y over i0 < 96, i1 < 64") is None


@pytest.mark.parametrize(
    ("old", "new"),
    [("2.0", "3.0"), ('"cpu"', '"npu"'), ("j < 96", "k < 96"), ("[5, 32]", "[5]"), ("[5, 32]", "[500, 32]")],
)
def test_a_stale_entry_is_ignored(old, new):
    BESIDE.write_text(VERSION_1.replace(old, new))
    assert tuned_tile() is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (VERSION_1[:-9], "it is not JSON"),
        ("[]", "does not hold a JSON object"),
        ('{"version": 2}', "version 2.*\n.*upgrade akg"),
        ('{"entries": []}', "version: Field required"),
        (VERSION_1.replace("[5, 32]", "[5, 0]"), r"entries\.1\.tiles.*sizes\.1: Input should be greater than 0"),
        (VERSION_1.replace('"options"', '"option"'), r"entries\.0\.option: Extra"),
        (json.dumps({"version": 1, "entries": json.loads(VERSION_1)["entries"] * 2}), "two entries for gone"),
    ],
    ids=range(7),
)
def test_a_malformed_file_is_refused_and_never_overwritten(text, cause):
    BESIDE.write_text(text)
    with pytest.raises(akg.CompileError, match=rf"tuning file .*a\.tuning\.json: .*{cause}"):
        akg.load("a.akg")
    with pytest.raises(akg.CompileError):
        tuning.store(BESIDE, "f()", Settings(), "cpu", {"y": Tile((1,), (1,))})
    assert BESIDE.read_text() == text


def test_a_file_that_the_option_names_must_exist():
    with pytest.raises(akg.CompileError, match=r"tuning file none\.json: No such file"):
        akg.load("a.akg", tuning="none.json")


def test_storing_changes_one_entry_and_no_other_line():
    BESIDE.write_text(VERSION_1)
    tiles = {"y over i < 64, j < 96": Tile((8, 32), (2, 1))}
    tuning.store(BESIDE, "scale(x: f32[64, 96], by = 2.0)", Settings(), "cpu", tiles)
    assert BESIDE.read_text() == (changed := VERSION_1.replace("[5, 32]", "[8, 32]"))
    tuning.store(BESIDE, "scale(x: f32[64, 96], by = 2.0)", Settings(fuse=False), "cpu", tiles)
    assert len(json.loads(BESIDE.read_text())["entries"]) == 3
    tuning.store(BESIDE, "scale(x: f32[64, 96], by = 2.0)", Settings(fuse=False), "cpu", {})
    assert BESIDE.read_text() == changed


def test_a_change_of_tuning_misses_the_cache(compilations):
    akg.load("a.akg").doubled(X)
    compilations.clear()
    BESIDE.write_text(VERSION_1)
    for _ in range(2):
        akg.load("a.akg").doubled(X)
    assert [dict(each.options.tiles) for each in compilations] == [{"y over i < 64, j < 96": Tile((5, 32), (2, 1))}]


def test_a_build_follows_its_tuning_file():
    def built():
        report = build([Path("a.akg")], Path("out"), ["cpu"], Settings(), processes=1, timeout=600)
        return report, [path.read_bytes() for path in Path("out").rglob("akg_doubled*.o")]

    _, plain = built()
    BESIDE.write_text(VERSION_1)
    report, tuned = built()
    assert (report.built, len(tuned)) == (1, 1) and tuned != plain
    np.testing.assert_array_equal(akg.load_built("out").doubled(X), 2 * X + np.arange(96))
    BESIDE.write_text("{")
    report, kept = built()
    assert "it is not JSON" in report.failures[0].message and kept == tuned
