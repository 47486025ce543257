"""The backend behind `torch.compile(model, backend="akg")`, and `akg.optimize`."""

from akg.dsl.errors import Error

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise Error("this needs PyTorch: pip install 'akg[torch]'") from error

from akg.importers.pytorch.backend import backend, optimize
from akg.importers.pytorch.report import FallbackWarning, Report

__all__ = ["FallbackWarning", "Report", "backend", "optimize"]
