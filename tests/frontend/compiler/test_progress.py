import io
import sys

import numpy as np
import pytest

import akg
from akg.compiler import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "quiet_seconds", "is_shown"), [(Terminal, 0, True), (Terminal, 1e9, False), (io.StringIO, 0, False)]
)
def test_only_a_long_compile_on_a_terminal_shows_progress(
    stream, quiet_seconds, is_shown, monkeypatch, tmp_path, capsys
):
    monkeypatch.setenv("AKG_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr := stream())
        result = akg.loads("op twice(x: f32[N]) -> (y: f32[N]) { y = 2 * x }").twice(np.float32([1, 2]))
    assert result.tolist() == [2, 4] and not capsys.readouterr().out
    if is_shown:
        assert "akg is compiling twice: tiling" in stderr.getvalue()
        assert stderr.getvalue().endswith("\x1b[2K")  # the line is erased
    else:
        assert not stderr.getvalue()
