"""ONNX models as Graphs that call the library."""

from akg.dsl.errors import Error

try:
    from akg.importers.onnx.export import export
    from akg.importers.onnx.models import Model, from_onnx
    from akg.importers.onnx.reading import read
    from akg.importers.onnx.translation import translate
except ModuleNotFoundError as error:
    raise Error(f"ONNX models need the package {error.name}: pip install 'akg[onnx]'") from None

__all__ = ["Model", "export", "from_onnx", "read", "translate"]
