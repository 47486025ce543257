"""The example backend, and its copy from `akg new-backend`, installed as a stranger would install them."""

import ast
import re
import shutil
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
from commands import command

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/akg-c"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs the Python of a new environment, which borrows this one's packages and has both plugins installed."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "borrowed.pth").write_text(
        "".join(f"import site; site.addsitedir({p!r})\n" for p in site.getsitepackages())
    )

    def run(*arguments):
        done = subprocess.run([folder / "bin/python", *arguments], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    source = shutil.copytree(EXAMPLE, folder / "source")  # since building leaves files behind
    run("-m", "akg", "new-backend", "my_chip")
    run("-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", source, "./akg-my-chip")
    return run


def test_a_new_backend_passes_the_conformance_kit_as_it_stands(python):
    assert re.search(r"^\d{3} passed", python("-m", "pytest", "-q", "akg-my-chip"), re.MULTILINE)


@pytest.mark.parametrize(("target", "package"), [("c", "akg-c"), ("my_chip", "akg-my-chip")])
def test_installing_it_adds_the_target(python, target, package):
    assert re.search(rf"^{target} +{package} ", listing := python("-m", "akg", "backends"), re.MULTILINE), listing
    assert python("-c", f"import akg; print(akg.ops(target='{target}').softmax([0.0, 0.0]))") == "[0.5 0.5]\n"


def test_a_new_backend_keeps_nothing_of_the_examples_name(tmp_path):
    files = command("new-backend", "tpu2", "-o", tmp_path, "--json")["files"]
    text = "".join(name + (tmp_path / name).read_text() for name in files)
    assert "akg_tpu2/running.py" in files and "class Tpu2Backend" in text
    assert not re.search(r'akg.c\b|PortableC|target `?c\b|-t c\b|name = "c"', text)


@pytest.mark.parametrize(
    ("name", "folder", "message"),
    [
        ("my-chip", "new", "as in my_chip"),
        ("../up", "new", "cannot name a target"),
        ("gpu", "new", "there is a target gpu already"),
        ("mine", ".", "is not empty"),
        ("mine", "notes", "cannot write"),
    ],
)
def test_a_bad_name_or_folder_is_refused_and_nothing_is_written(tmp_path, name, folder, message):
    (notes := tmp_path / "notes").write_text("kept")
    assert message in command("new-backend", name, "-o", tmp_path / folder, status=1)
    assert list(tmp_path.iterdir()) == [notes] and notes.read_text() == "kept"


def test_it_imports_only_what_the_manual_calls_public():
    public = set(
        re.findall(r"`(akg\.[\w.]+)`", (ROOT / "docs/plugins.md").read_text().partition("## Public modules")[2])
    )
    nodes = [node for path in EXAMPLE.glob("*/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("akg.")]
    assert imports
    for node in imports:
        assert node.module in public or all(f"{node.module}.{name.name}" in public for name in node.names)
