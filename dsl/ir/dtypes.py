"""NumPy's dtype for each element type, and the reverse."""

from __future__ import annotations

from typing import Any

import numpy as np

from akg.dsl.ir.types import Type


class _Dtypes(dict[Type, np.dtype[Any]]):
    """`ml_dtypes` takes longer to import than all the rest of a warm start, so it waits until `bf16` is needed."""

    def __missing__(self, type: Type) -> np.dtype[Any]:
        import ml_dtypes

        return self.setdefault(type, np.dtype({Type.BF16: ml_dtypes.bfloat16}[type]))


class _Types(dict[np.dtype[Any], Type]):
    """Raises KeyError for a dtype that is no element type, in either byte order."""

    def __missing__(self, dtype: np.dtype[Any]) -> Type:
        if dtype.name == "bfloat16":
            return self.setdefault(dtype, Type.BF16)
        if dtype.isnative:
            raise KeyError(dtype)
        return self[dtype.newbyteorder("=")]


DTYPES = _Dtypes({t: np.dtype("?" if t is Type.BOOL else f"{t[0]}{t.bytes}") for t in Type if t is not Type.BF16})
TYPES = _Types({dtype: type for type, dtype in DTYPES.items()})
