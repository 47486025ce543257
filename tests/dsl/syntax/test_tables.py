"""The parser's tables are built once for each grammar."""

import sys

import lark
import pytest

from akg.dsl.syntax import tables


class Count(lark.Transformer):
    def start(self, children):
        return len(children)


@pytest.fixture(autouse=True)
def bytecode(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "pycache_prefix", None)
    monkeypatch.setattr(tables, "__file__", str(tmp_path / "tables.py"))
    (tmp_path / "__pycache__").mkdir()
    return tmp_path / "__pycache__"


def count(letter):
    return tables.load_parser(f'start: LETTER+\nLETTER: "{letter}"', Count()).parse(letter * 3)


def test_kept_tables_serve_only_their_own_grammar(monkeypatch):
    assert (count("a"), count("b")) == (3, 3)
    monkeypatch.setattr(lark.Lark, "__init__", None)
    assert (count("a"), count("b")) == (3, 3)


def test_tables_that_are_damaged_or_cannot_be_kept_are_built_again(bytecode):
    count("a")
    [path] = bytecode.iterdir()
    path.write_text(path.read_text()[:-9])
    assert count("a") == 3
    path.unlink()
    bytecode.rmdir()
    assert count("a") == 3
