"""Other libraries' arrays in host memory, as NumPy arrays."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

_HOST_DEVICES = (1, 3)  # DLPack's kDLCPU and kDLCUDAHost


def host_array(value: Any) -> NDArray[Any]:
    """A view of an object that has `__dlpack__`. NumPy's own import knows no bfloat16, so that goes another way."""
    if value.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise BufferError("it is not in host memory")
    is_bfloat16 = str(getattr(value, "dtype", "")).endswith("bfloat16")
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        value = detached(value).resolve_neg()
        if is_bfloat16:
            import ml_dtypes

            bits: NDArray[Any] = np.from_dlpack(value.view(torch.int16))
            return np.asarray(bits.view(ml_dtypes.bfloat16))
    return np.asarray(value) if is_bfloat16 else np.from_dlpack(value)


def detached(tensor: Any) -> Any:
    """One of PyTorch's tensors, unless its caller would lose a gradient by that."""
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise BufferError("it requires a gradient, which akg does not record: detach it, or use torch.no_grad()")
    return tensor.detach()
