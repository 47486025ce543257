"""The manual's examples run, and its links lead somewhere."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import command
from elaborated import findings
from IPython.core.interactiveshell import InteractiveShell
from shipping import build_in_process
from traitlets.config import Config
from typer.testing import CliRunner

import akg
from akg.cli import app
from akg.tuning.benchmark import Benchmark

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:Save this as `(?P<file>[\w./]+)`:\n\n)?```(?P<kind>\w+)\n(?P<text>.*?)```", re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def blocks(page):
    return list(BLOCK.finditer((ROOT / page).read_text(encoding="utf-8")))


def check_console(text):
    """Each command prints what stands under it, where `...` is any text."""
    for line, shown in COMMAND.findall(text):
        program, *words = shlex.split(line)
        if program == "akg":
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            assert result.exit_code == ("error:" in shown), result.output
            printed = result.stderr + result.stdout
        else:
            printed = subprocess.check_output(line, shell=True, text=True)
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def check_session(text, names):
    session = doctest.DocTestParser().get_doctest(text, {}, "the manual", None, 0)
    session.globs = names
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session, clear_globs=False).failed


def follow(page, names, edits=None):
    """Saves the page's files, and runs its Python and its commands, and checks what they print.

    Gives the number of steps.
    `edits` replaces what would take too long, and leaves out the blocks that hold a text which it maps to None.
    """
    steps, edits = 0, edits or {}
    for block in blocks(page):
        if any(new is None and old in block["text"] for old, new in edits.items()):
            continue
        if block["file"]:
            Path(block["file"]).parent.mkdir(exist_ok=True)
            Path(block["file"]).write_text(block["text"])
        elif block["kind"] == "pycon":
            check_session(block["text"], names)
            steps += 1
        elif block["kind"] == "console":
            check_console(block["text"])
            steps += 1
        elif block["kind"] == "python":
            exec(block["text"], names)
            steps += 1
        elif block["kind"] == "akg":
            akg.loads(block["text"])
            steps += 1
        for line in re.findall(r"^akg (.*)", block["text"], re.MULTILINE) if block["kind"] == "sh" else ():
            for old in filter(edits.get, edits):
                line = line.replace(old, edits[old])
            command(*shlex.split(line, comments=True))
            steps += 1
    return steps


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readme():
    follow("README.md", names := {})
    np.testing.assert_array_equal(names["y"], names["w"] + names["w"][0])
    assert Path("out/cpu/akg.h").exists() and Path("akg-my-chip/pyproject.toml").exists()


def test_the_tutorial():
    follow("docs/tutorial.md", {})
    assert {"classify.html", "out"} <= {path.name for path in Path().iterdir()}


@pytest.fixture
def tutorial():
    """Its source file, and the names that it leaves."""
    Path("layers.akg").write_text(blocks("docs/tutorial.md")[0]["text"])
    np.save("x.npy", x := np.ones((2, 3), np.float32))
    return {"akg": akg, "np": np, "x": x, "gain": x[0]}


EDITS = {"gpu": {"opdefs": "layers.akg"}, "tuning": {"--budget 120": "--budget 0"}, "builds": {"--scheduler": None}}


@pytest.mark.parametrize("page", ["gpu", "npu"])
def test_a_page_that_goes_on_from_the_tutorial(page, tutorial):
    assert follow(f"docs/{page}.md", tutorial, EDITS.get(page))


@pytest.mark.parametrize(
    "page",
    [
        *("architecture", "builds", "cli", "compatibility", "cpu", "debugging", "explain", "fusion", "language"),
        *("onnx", "operators", "python", "quantisation", "training", "tuning"),
    ],
)
def test_a_page_that_stands_alone(page):
    assert follow(f"docs/{page}.md", {}, EDITS.get(page))


def test_the_page_on_pytorch():
    follow("docs/pytorch.md", names := {})
    assert names["report"].share == 1 and names["report"].ours


def test_the_page_on_plugins_quotes_the_example():
    """tests/examples installs and runs the plugin."""
    folder = ROOT / "examples/akg-c"
    source = "".join(path.read_text() for path in [folder / "pyproject.toml", *folder.glob("*/*.py")])
    quoted = [block["text"] for block in blocks("docs/plugins.md") if block["kind"] in ("python", "toml")]
    lines = [line for text in quoted for line in text.splitlines() if not line.startswith("from ")]
    assert lines and [line for line in lines if line not in source] == []


def test_the_page_on_notebooks(tmp_path):
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}), ipython_dir=str(tmp_path))
    cells = [shell.run_cell(block["text"]) for block in blocks("docs/editors.md") if block["kind"] == "ipython"]
    assert all(cell.success for cell in cells)
    assert cells[2].result.tolist() == [[-1, 1]] and cells[3].result.facts.kernels


def test_the_page_on_shipping(monkeypatch):
    build_in_process(monkeypatch)
    monkeypatch.setattr(Benchmark, "bandwidth_for", lambda self, touched: 1e9)
    monkeypatch.setattr(Benchmark, "peak_for", lambda self, program: 1e9)
    follow("docs/shipping.md", names := {})
    wanted = names["net"](torch.tensor([[1.0, 2, 3, 4]])).detach()
    np.testing.assert_allclose(names["y"], wanted, atol=1e-6)
    commands = re.findall(r"^cc .*", "\n".join(block["text"] for block in blocks("docs/shipping.md")), re.MULTILINE)
    printed = subprocess.check_output(" && ".join(commands), shell=True)
    np.testing.assert_allclose(np.float64(printed.split()), wanted[0], atol=2e-6)
    assert akg.load_built("bound").dense([[1, 2, 3, 4]]).tolist() == [[10, 10]]


def test_the_languages_programs_are_clean():
    programs = [block["text"] for block in blocks("docs/language.md") if block["kind"] == "akg"]
    assert programs
    assert [findings(program) for program in programs] == [""] * len(programs)


def test_every_link_leads_to_a_file():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+\.\w+)[)#]", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_navigation_and_the_readme_list_every_page():
    pages = {path.name for path in (ROOT / "docs").glob("*.md")}
    assert set(re.findall(r": (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)) == {"index.md", *pages}
    assert set(re.findall(r"\(docs/(\S+?\.md)\)", (ROOT / "README.md").read_text().partition("## Manual")[2])) == pages


def test_the_site_builds_with_no_broken_link_or_anchor(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "-d", tmp_path], cwd=ROOT, check=True)
    page = (tmp_path / "index.html").read_text("utf-8")
    assert 'href="tutorial.html"' in page and '<span class="kd">op</span>' in page
