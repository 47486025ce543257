"""An akg operator as one of MindSpore's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from akg.runtime.operators import Operator


def custom(operator: Operator, /, *positional: Any, **named: Any) -> Any:
    """An `ops.Custom` that runs the operator, compiled for these arguments' types, shapes and attributes.

    It takes the tensors alone, in the order of their declaration, has a gradient, and works in graph mode too.
    """
    from akg.ms.libraries import custom_library

    library = custom_library(operator, *positional, **named)
    from akg.ms.primitives import gradient_rule, primitive_of

    return primitive_of(library, gradient_rule(operator, library, operator.named_arguments(positional, named)))
