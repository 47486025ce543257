"""MindSpore's side of a custom operator: the primitive that calls its library, and its gradient."""

from __future__ import annotations

from typing import Any

import mindspore

from akg.dsl.errors import CallError, CompileError
from akg.ms.libraries import CustomLibrary, backward_library
from akg.runtime.operators import Operator


def primitive_of(library: CustomLibrary, bprop: Any = None) -> Any:
    shapes = tuple(shape for _, shape in library.outputs)
    types = tuple(getattr(mindspore, type) for type, _ in library.outputs)
    described = (shapes, types) if len(shapes) > 1 else (shapes[0], types[0])
    return mindspore.ops.Custom(f"{library.path}:{library.function}", *described, "aot", bprop=bprop)


def gradient_rule(operator: Operator, forward: CustomLibrary, arguments: dict[str, Any]) -> Any:
    """MindSpore compiles this function itself, so it is written in the Python that graph mode reads."""
    try:
        library, wanted, seeded = backward_library(operator, forward, arguments)
    except (CallError, CompileError) as error:
        reason = str(error)

        def refuse(*given: Any) -> Any:
            raise RuntimeError(reason)

        return refuse
    backward, has_one_output, has_one_gradient = primitive_of(library), len(seeded) == 1, sum(wanted) == 1
    places = tuple(sum(wanted[:position]) if is_wanted else -1 for position, is_wanted in enumerate(wanted))
    seeds = tuple(position for position, is_seeded in enumerate(seeded) if is_seeded)
    zeros_like = mindspore.ops.zeros_like

    def gradients(*given):  # type: ignore[no-untyped-def]
        """It takes the inputs, the outputs and the outputs' gradients."""
        arrived = (given[-1],) if has_one_output else given[-1]
        found = backward(*(given[:-2] + tuple([arrived[position] for position in seeds])))
        found = (found,) if has_one_gradient else found
        return tuple([found[places[n]] if places[n] >= 0 else zeros_like(given[n]) for n in range(len(places))])

    return gradients
