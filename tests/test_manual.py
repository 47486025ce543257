"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from elaborated import findings
from typer.testing import CliRunner

import akg
from akg.cli import app

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:Save this as `(?P<file>[\w.]+)`:\n\n)?```(?P<kind>\w+)\n(?P<text>.*?)```", re.DOTALL)


def blocks(page):
    return list(BLOCK.finditer((ROOT / page).read_text(encoding="utf-8")))


def follow(page, names):
    """Saves the page's files, and runs its Python and its `akg` commands. Gives the number of steps."""
    steps = 0
    for block in blocks(page):
        if block["file"]:
            Path(block["file"]).write_text(block["text"])
        elif block["kind"] == "python":
            exec(block["text"], names)
            steps += 1
        elif block["kind"] == "akg":
            akg.loads(block["text"])
            steps += 1
        for line in re.findall(r"^akg (.*)", block["text"], re.MULTILINE) if block["kind"] == "sh" else ():
            result = CliRunner().invoke(app, shlex.split(line, comments=True))
            assert result.exit_code == 0, f"{line}\n{result.output}"
            steps += 1
    return steps


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readme(capsys):
    follow("README.md", names := {})
    np.testing.assert_allclose(names["p"], np.full((64, 10), 0.1), rtol=1e-6)
    assert "kernel" in capsys.readouterr().out.lower()


def test_the_tutorial():
    follow("docs/tutorial.md", {})
    assert {"classify.html", "out"} <= {path.name for path in Path().iterdir()}


@pytest.mark.parametrize("page", ["python", "cli", "fusion", "npu"])
def test_a_page_that_goes_on_from_the_tutorial(page):
    Path("layers.akg").write_text(blocks("docs/tutorial.md")[0]["text"])
    np.save("x.npy", x := np.ones((2, 3), np.float32))
    assert follow(f"docs/{page}.md", {"x": x, "gain": x[0]})


def test_the_languages_programs_are_clean():
    programs = [block["text"] for block in blocks("docs/language.md") if block["kind"] == "akg"]
    assert programs
    assert [findings(program) for program in programs] == [""] * len(programs)


def test_every_link_leads_to_a_file():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+\.\w+)[)#]", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
