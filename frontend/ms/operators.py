"""An akg operator as one of MindSpore's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from akg.runtime.operators import Operator


def custom(operator: Operator, /, *positional: Any, **named: Any) -> Any:
    """An `ops.Custom` that runs the operator, compiled for these arguments' types, shapes and attributes.

    It takes the tensors alone, in the order of their declaration, and works in graph mode too.
    """
    import mindspore

    from akg.ms.libraries import custom_library

    library = custom_library(operator, *positional, **named)
    shapes = tuple(shape for _, shape in library.outputs)
    types = tuple(getattr(mindspore, type) for type, _ in library.outputs)
    described = (shapes, types) if len(shapes) > 1 else (shapes[0], types[0])
    return mindspore.ops.Custom(f"{library.path}:{library.function}", *described, "aot")
