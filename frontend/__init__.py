"""An automatic kernel generator for deep learning.

    ops = akg.load("layers.akg")
    y = ops.rms_scale(x, gain, eps=1e-5)
    p = akg.ops.softmax(y, axis=1)

Importing this loads neither NumPy nor the compiler: each name is imported when it is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

from akg.dsl.errors import BoundsError, CallError, CompileError, Error, InternalError, NonFiniteError

if TYPE_CHECKING:
    from akg import ms
    from akg.builds.loading import load_built
    from akg.importers.onnx.loading import from_onnx
    from akg.ms.composites import from_composite
    from akg.pytorch import optimize
    from akg.runtime.loading import Operators, load, loads, ops
    from akg.runtime.operators import Operator
    from akg.runtime.weights import Weight

__all__ = [
    "BoundsError",
    "CallError",
    "CompileError",
    "Error",
    "InternalError",
    "NonFiniteError",
    "Operator",
    "Operators",
    "Weight",
    "from_composite",
    "from_onnx",
    "load",
    "load_built",
    "loads",
    "ms",
    "ops",
    "optimize",
]

_HOMES = {
    "Operator": "akg.runtime.operators",
    "Operators": "akg.runtime.loading",
    "Weight": "akg.runtime.weights",
    "from_composite": "akg.ms.composites",
    "from_onnx": "akg.importers.onnx.loading",
    "load": "akg.runtime.loading",
    "load_built": "akg.builds.loading",
    "loads": "akg.runtime.loading",
    "ops": "akg.runtime.loading",
    "optimize": "akg.pytorch",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("akg")
    if name == "ms":
        return importlib.import_module("akg.ms")
    if name not in _HOMES:
        raise AttributeError(f"module 'akg' has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module(_HOMES[name]), name))


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext akg` calls this, and gets the cell magic `%%akg`."""
    importlib.import_module("akg.editor.notebook").register(shell)


def __dir__() -> list[str]:
    return __all__
