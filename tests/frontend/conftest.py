import pytest

from akg.compiler.compilation import Compilation


@pytest.fixture
def compilations(monkeypatch):
    """Each Compilation that runs during the test."""
    seen, run = [], Compilation.run
    monkeypatch.setattr(Compilation, "run", lambda self: seen.append(self) or run(self))
    return seen
