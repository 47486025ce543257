import json
import re
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from pygments.token import Error, Keyword, Name

from akg.editor import vocabulary

ROOT = Path(__file__).parents[3]
EXTENSION = ROOT / "frontend/editor/vscode"


@pytest.fixture
def lexer():
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pygments.lexers"]
    return EntryPoint("akg", points["akg"], "pygments.lexers").load()()


def test_the_lexer_reads_the_whole_library(lexer):
    kinds = {kind for path in (ROOT / "opdefs").glob("*.akg") for kind, _ in lexer.get_tokens(path.read_text())}
    assert Error not in kinds and {Keyword, Keyword.Declaration, Keyword.Type, Name.Builtin} <= kinds


def test_a_contextual_keyword_is_a_name_elsewhere(lexer):
    tokens = [(kind, text) for kind, text in lexer.get_tokens("op f(kernel: ints) { when = kernel if op else 0 }")]
    assert [text for kind, text in tokens if kind in Keyword] == ["op", "ints", "if", "else"]


def test_the_textmate_grammar_knows_each_word_of_the_language():
    [grammar] = json.loads((EXTENSION / "package.json").read_text())["contributes"]["grammars"]
    patterns = json.loads((EXTENSION / grammar["path"]).read_text())["patterns"]

    def scope(text):
        rule = next(rule for rule in patterns if re.match(rule["match"], text))
        return rule.get("name") or rule["captures"]["1"]["name"]

    words = [*vocabulary.DECLARATIONS, *vocabulary.KEYWORDS, *vocabulary.LITERALS, *vocabulary.TYPES]
    assert {"op", "for", "when", "require", "inf", "bf16"} <= set(words)
    assert [word for word in words if scope(f"{word} x").startswith("variable")] == []
    assert scope("kernel = 1") == scope("format") == "variable.other.akg"
