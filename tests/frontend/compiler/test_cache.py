import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import akg
from akg.compiler import cache
from akg.compiler.files import digest

SOURCE = "op f(x: f32[N]) -> (y: f32[N]) { y = x + 1 }"


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("AKG_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def run(source=SOURCE, **options):
    return akg.loads(source, target="reference", **options).f([1]).tolist()


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: b"", lambda data: data.replace(b"f", b"g")])
def test_a_damaged_entry_is_a_miss_and_is_replaced(directory, damage):
    run()
    sound = {path: path.read_bytes() for path in directory.glob("*/*")}
    for path, data in sound.items():
        path.write_bytes(damage(data))
    assert run() == [2]
    assert len(sound) == 3 and {path: path.read_bytes() for path in sound} == sound


def test_an_unusable_directory_only_costs_time(directory):
    directory.write_text("a file is in the way")
    assert run() == [2]


def test_a_full_disk_leaves_nothing_behind(directory, monkeypatch):
    def fill(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("akg.compiler.files._write", fill)
    assert run() == [2]
    assert not list(directory.glob("*/*"))


def test_only_what_changes_an_artifact_compiles_again(monkeypatch, tmp_path, compilations):
    run(), run(), run(threads=1)
    assert len(compilations) == 1
    for count, text in enumerate(["split a: exp -> add", "split a: exp -> mul"], 2):
        (tmp_path / "rules.akg").write_text(text)
        run(rules=tmp_path / "rules.akg")
        assert len(compilations) == count
    run(fuse=False), run(memory_limit=99), run(SOURCE + " ")
    monkeypatch.setattr("akg.compiler.sources.environment_digest", lambda: "another compiler")
    run()
    assert len(compilations) == 7


def test_the_least_recently_used_go_when_it_is_full(directory, monkeypatch):
    monkeypatch.setenv("AKG_CACHE_MB", "4")
    keys = [f"0{number:063}" for number in range(4)]
    for age, key in enumerate(keys[:3]):
        cache.put(key, "x" * 20_000)
        os.utime(directory / "0" / f"{key}.entry", (age, age))
    cache.get(keys[0])
    cache.put(keys[3], "x" * 20_000)
    assert [cache.get(key) is not None for key in keys] == [True, False, True, True]


def test_readers_never_see_half_an_entry():
    key, values = digest("shared"), [[number] * 20_000 for number in range(4)]
    cache.put(key, values[0])
    with ThreadPoolExecutor(4) as threads:
        seen = list(threads.map(lambda value: cache.put(key, value) or cache.get(key), values * 10))
    assert all(value in values for value in seen)


def test_clearing_spares_foreign_files(directory):
    run()
    notes = next(directory.iterdir()) / "notes.txt"
    notes.write_text("mine")
    cache.clear()
    assert list(directory.glob("*/*")) == [notes]
