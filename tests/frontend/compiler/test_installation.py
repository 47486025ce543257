"""A change to anything that code is generated from changes the keys of the cache."""

import shutil
from pathlib import Path

import pytest

import akg.backends
from akg.compiler.installation import environment_digest


@pytest.mark.parametrize("name", ["gpu/codegen/numbers.cuh", "cpu/abi.py"])
def test_an_edit_to_a_backend_is_noticed(name, tmp_path, monkeypatch):
    copy = Path(shutil.copytree(akg.backends.__path__[0], tmp_path / "backends"))
    monkeypatch.setattr(akg.backends, "__path__", [str(copy)])
    before = environment_digest.__wrapped__()
    (copy / name).write_text("")
    assert environment_digest.__wrapped__() != before
