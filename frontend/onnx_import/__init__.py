"""ONNX models as `.akg` operators that call the library."""

from akg.dsl.errors import Error

try:
    from akg.onnx_import.models import Model, from_onnx
    from akg.onnx_import.reading import read
    from akg.onnx_import.translation import translate
except ModuleNotFoundError as error:
    raise Error(f"ONNX models need the package {error.name}: pip install 'akg[onnx]'") from None

__all__ = ["Model", "from_onnx", "read", "translate"]
