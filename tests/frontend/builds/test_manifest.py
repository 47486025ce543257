"""`version1/` is a build as the first release wrote it. It must keep loading, so never regenerate it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import akg
from akg.backends.api import Lacks
from akg.backends.reference import Reference

VERSION_1 = Path(__file__).parent / "version1"


def test_a_version_1_build_still_runs():
    gather, calls = akg.load_built(VERSION_1).gather, np.array(0)
    y, half = gather([1, 2, 3, 4, 5, 6], [5, 0], calls)
    assert (y.tolist(), half.tolist(), calls) == ([6, 1], [1, 2], 1)
    for size in (2, 400):
        with pytest.raises(akg.CallError, match="H is out of range"):
            gather([0] * size, [0], calls)
    with pytest.raises(akg.BoundsError, match=r"gather\.akg:3:\d+: error: index 4"):
        gather([1, 2, 3, 4], [4], calls)


def edited(directory, change):
    shutil.copytree(VERSION_1, directory, dirs_exist_ok=True)
    manifest = json.loads((directory / "manifest.json").read_text())
    change(manifest, manifest["targets"]["reference"]["kernels"]["gather"])
    (directory / "manifest.json").write_text(json.dumps(manifest))
    return directory


def test_fields_from_the_future_are_ignored(tmp_path):
    build = edited(tmp_path, lambda *parts: [part.update(new=1) for part in parts])
    assert akg.load_built(build).gather([1, 2, 3, 4], [3], np.array(0))[0] == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, kernel: manifest.update(version=2), "upgrade akg"),
        (lambda manifest, kernel: manifest.pop("format"), "not a manifest"),
        (lambda manifest, kernel: kernel.pop("symbol"), "damaged: targets.reference.kernels.gather.symbol"),
        (lambda manifest, kernel: kernel["signature"].pop("sizes"), "signature of akg_gather is unreadable"),
        (lambda manifest, kernel: kernel["files"]["akg_gather.json"].update(path="../x"), "must lie inside"),
        (lambda manifest, kernel: kernel["files"]["akg_gather.json"].update(path="gone"), "cannot read"),
    ],
)
def test_a_damaged_build_is_explained(tmp_path, change, message):
    with pytest.raises(akg.Error, match=message):
        akg.load_built(edited(tmp_path, change))["gather"]


def test_a_build_for_features_that_this_machine_lacks_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(Reference, "lacks", lambda self, target: Lacks(to_run=target.features))
    build = edited(tmp_path, lambda manifest, kernel: manifest["targets"]["reference"].update(features=["warp"]))
    with pytest.raises(akg.Error, match="this machine lacks warp"):
        akg.load_built(build)


def test_options_that_need_a_compile_are_refused():
    with pytest.raises(akg.CallError, match="only the options target and threads"):
        akg.load_built(VERSION_1, fuse=False)


def test_an_outdated_kernel_runs_with_a_warning(tmp_path):
    kernels = akg.load_built(edited(tmp_path, lambda _, kernel: kernel.update(outdated=True)))
    with pytest.warns(UserWarning, match="from an earlier build"):
        assert kernels.gather([1, 2, 3, 4], [3], np.array(0))[0] == 4


@pytest.mark.parametrize("text", ["[" * 100_000, '{"format": "akg-build", "version": NaN}', '{"format": "akg-b'])
def test_a_manifest_that_is_not_json_is_refused(tmp_path, text):
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(akg.Error, match="is not JSON"):
        akg.load_built(tmp_path)
