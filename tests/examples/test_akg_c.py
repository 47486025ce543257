"""The example backend, installed as a stranger would install it."""

import ast
import re
import shutil
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/akg-c"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs the Python of a new environment, which borrows this one's packages and has the example installed."""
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
    run("-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", source)
    return run


def test_it_passes_the_conformance_kit(python):
    assert re.search(r"^\d{3} passed", python("-m", "pytest", "-q", "source/tests"), re.MULTILINE)


def test_installing_it_adds_the_target(python):
    assert "akg-c" in python("-m", "akg", "backends")
    assert python("-c", "import akg; print(akg.ops(target='c').softmax([0.0, 0.0]))") == "[0.5 0.5]\n"


def test_it_imports_only_what_the_manual_calls_public():
    public = set(
        re.findall(r"`(akg\.[\w.]+)`", (ROOT / "docs/plugins.md").read_text().partition("## Public modules")[2])
    )
    nodes = [node for path in EXAMPLE.glob("*/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("akg.")]
    assert imports
    for node in imports:
        assert node.module in public or all(f"{node.module}.{name.name}" in public for name in node.names)
