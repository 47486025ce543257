"""The rules that conftest.py sets for every test."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

TESTS = """
import signal, subprocess, sys
import pytest

def test_lacks_a_gpu(): pytest.skip("missing hardware: a GPU")
def test_lacks_a_program(): pytest.skip("no qemu")
@pytest.mark.skipif(True, reason="slow")
def test_is_marked(): pass
def test_interrupts_a_child():
    child = subprocess.run([sys.executable, "-c", "import signal; signal.raise_signal(signal.SIGINT)"])
    assert child.returncode == -signal.SIGINT
"""


def test_only_missing_hardware_skips_and_an_ignored_sigint_is_not_inherited(tmp_path):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_a.py").write_text(TESTS)
    (tmp_path / "test_b.py").write_text("import pytest\npytest.importorskip('no_such_package')")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
    )
    assert "1 failed, 1 passed, 1 skipped, 2 errors" in done.stdout
