"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import torch
from commands import command
from elaborated import findings
from shipping import build_in_process

import akg
from akg.tuning.benchmark import Benchmark

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:Save this as `(?P<file>[\w.]+)`:\n\n)?```(?P<kind>\w+)\n(?P<text>.*?)```", re.DOTALL)


def blocks(page):
    return list(BLOCK.finditer((ROOT / page).read_text(encoding="utf-8")))


def follow(page, names, edits=None):
    """Saves the page's files, and runs its Python and its `akg` commands. Gives the number of steps.

    `edits` replaces what would take too long, and leaves out the blocks that hold a text which it maps to None.
    """
    steps, edits = 0, edits or {}
    for block in blocks(page):
        if any(new is None and old in block["text"] for old, new in edits.items()):
            continue
        if block["file"]:
            Path(block["file"]).write_text(block["text"])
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


def test_the_readme(capsys):
    follow("README.md", names := {})
    np.testing.assert_allclose(names["p"], np.full((64, 10), 0.1), rtol=1e-6)
    assert "kernel" in capsys.readouterr().out.lower()


def test_the_tutorial():
    follow("docs/tutorial.md", {})
    assert {"classify.html", "out"} <= {path.name for path in Path().iterdir()}


@pytest.fixture
def tutorial():
    """Its source file, and the names that it leaves."""
    Path("layers.akg").write_text(blocks("docs/tutorial.md")[0]["text"])
    np.save("x.npy", x := np.ones((2, 3), np.float32))
    return {"akg": akg, "np": np, "x": x, "gain": x[0]}


EDITS = {"gpu": {"opdefs": "layers.akg"}, "tuning": {"--budget 120": "--budget 0"}}


@pytest.mark.parametrize("page", ["python", "cli", "fusion", "gpu", "npu", "tuning"])
def test_a_page_that_goes_on_from_the_tutorial(page, tutorial):
    assert follow(f"docs/{page}.md", tutorial, EDITS.get(page))


def test_the_page_on_builds(tutorial):
    Path("kernels").mkdir()
    Path("kernels/a.akg").write_text("kernel softmax_f32 = softmax(x: f32[M, N])")
    follow("docs/builds.md", tutorial, {"--scheduler": None})
    np.testing.assert_allclose(tutorial["y"], np.full((2, 3), 1 / 3), rtol=1e-6)


def test_the_page_on_pytorch():
    Path("mine.akg").write_text("split apart: contraction -> relu")
    model, x = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.ReLU()), torch.ones(2, 3)
    names = {"akg": akg, "torch": torch, "model": model, "x": x, "example_input": x}
    follow("docs/pytorch.md", names)
    torch.testing.assert_close(names["fast"](x), model(x))
    assert names["report"].share == 1 and names["report"].ours


def test_the_page_on_onnx(tutorial):
    def save(path, graph):
        onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {graph}'), path)

    inputs = ", ".join(f"int64[2] {name}" for name in ("input_ids", "attention_mask", "token_type_ids"))
    save("minilm.onnx", f"({inputs}) => (int64[2] y) {{ y = Mul(input_ids, attention_mask) }}")
    save("net.onnx", "(float[2] x) => (float[2] y) <float[2] w = {3, 4}> { y = Mul(x, w) }")
    command("import", "net.onnx", "-o", "net.akg")
    names = tutorial | {"tokens": [5, 6], "mask": [1, 0], "kinds": [0, 0], "image": [1, 2]}
    follow("docs/onnx.md", names)
    assert (names["hidden"].tolist(), names["y"].tolist()) == ([5, 0], [3, 8])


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
