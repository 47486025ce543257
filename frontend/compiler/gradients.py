"""The backward of an instance, and the names of its parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from akg.compiler.lock import compiling
from akg.dsl.errors import CallError
from akg.dsl.ir.program import Program

if TYPE_CHECKING:
    from akg.dsl.autodiff.gradients import Derivative


def gradient_names(tensors: Iterable[str], taken: set[str]) -> dict[str, str]:
    """`grad_x` for `x`, with a number after it if that name is taken. The new names are then taken too."""
    names: dict[str, str] = {}
    for tensor in tensors:
        candidates = [f"grad_{tensor}", *(f"grad_{tensor}_{n}" for n in range(2, len(taken) + 3))]
        taken.add(names.setdefault(tensor, next(name for name in candidates if name not in taken)))
    return names


def derivative_of(marked: Program, gradients: Mapping[str, str], seeds: Mapping[str, str]) -> Derivative:
    """`gradients` names the gradient of each chosen input, and `seeds` that of each result."""
    from akg.dsl.autodiff.gradients import Derivative, Request

    interface = marked.interface
    if absent := gradients.keys() - {parameter.tensor.name for parameter in interface.parameters}:
        raise CallError(f"{interface.name}: {min(absent)} was left out, so it has no gradient")
    with compiling(interface.name):
        return Derivative(marked, Request(gradients, seeds))


def derivative_for(marked: Program, inputs: Sequence[str] = ()) -> Derivative:
    """From all the float results to these inputs, or with none, to all the float inputs."""
    name, parameters = marked.interface.name, marked.interface.parameters
    floats = [parameter for parameter in parameters if parameter.tensor.type.is_float]
    taken = {parameter.tensor.name for parameter in parameters if parameter.role != "out"}
    gradients = gradient_names(inputs or [each.tensor.name for each in floats if each.role != "out"], taken)
    seeds = gradient_names([each.tensor.name for each in floats if each.role != "in"], taken)
    if not (gradients and seeds):
        raise CallError(f"{name} has no float {'result' if gradients else 'input'}, so it has no gradient")
    return derivative_of(marked, gradients, seeds)
