import pytest

from akg.importers.onnx import variants


@pytest.fixture
def translations(monkeypatch):
    """The shapes for which each translation was made."""
    shapes, translate = [], variants.translate
    monkeypatch.setattr(variants, "translate", lambda *a, **k: shapes.append(a[1]) or translate(*a, **k))
    return shapes
