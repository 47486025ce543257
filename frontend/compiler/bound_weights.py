"""Specialising with some parameters bound to arrays, when there is no call to give the other arguments."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from akg.compiler.lock import compiling
from akg.compiler.settings import Settings
from akg.compiler.specialisations import Specialisation, kernel_specialisation
from akg.dsl.errors import CompileError
from akg.dsl.ir.dtypes import TYPES
from akg.dsl.ir.index import Index, Symbol, index, symbol
from akg.dsl.ir.traversal import substitute
from akg.dsl.target import Target

if TYPE_CHECKING:
    from akg.dsl.check import KernelInstance


def with_prepared_weights(
    specialise: Callable[[Collection[str]], Specialisation],
    weights: Collection[str],
    settings: Settings,
    target: Target,
) -> Specialisation:
    """`specialise` takes the names of the inputs that rewrites may treat as constants."""
    from akg.dsl.pipeline import prepare_weights

    rewrites_weights = settings.rewrite_weights and target.matrix and target.matrix.packs
    specialisation = specialise(list(weights) if rewrites_weights else [])
    if not weights:
        return specialisation
    with compiling(specialisation.program.interface.name):
        program, recipes = prepare_weights(specialisation.program, weights, target)
    return replace(specialisation, program=program, recipes=recipes)


def tensors_of(kernel: KernelInstance) -> list[str]:
    from akg.dsl.check import TensorSpec

    return [name for name, argument in kernel.arguments.items() if isinstance(argument, TensorSpec)]


def bound_kernel(
    kernel: KernelInstance, arrays: Mapping[str, Any], settings: Settings, target: Target
) -> Specialisation:
    """The kernel with these of its tensors bound. The sizes that stand alone in their shapes become constants."""
    specs: dict[str, Any] = {name: kernel.arguments[name] for name in tensors_of(kernel)}
    shapes = {name: [symbol(n) if isinstance(n, str) else index(n) for n in spec.shape] for name, spec in specs.items()}
    sizes: dict[Symbol, Index] = {}
    for name, array in arrays.items():
        for size, actual in zip(shapes[name], array.shape, strict=False):
            if isinstance(size.atom, Symbol):
                sizes.setdefault(size.atom, index(actual))
    shapes = {name: [substitute(size, sizes) for size in shape] for name, shape in shapes.items()}

    for name, array in arrays.items():
        if any(parameter.name == name and parameter.inout for parameter in kernel.operator.parameters):
            raise CompileError.at(kernel.span, f"{kernel.name}: {name} is updated in place, so it cannot be bound")
        type = TYPES.get(array.dtype.newbyteorder("="), array.dtype)
        if (type, list(map(index, array.shape))) != (specs[name].type, shapes[name]):
            wanted = f"{specs[name].type}{shapes[name]}"
            cause = f"{kernel.name}: {name} is {wanted}, but its weights are {type}{list(array.shape)}"
            raise CompileError.at(kernel.span, cause)

    def specialise(constants: Collection[str]) -> Specialisation:
        fixed = {
            name: replace(spec, shape=tuple(shapes[name]), is_constant=name in constants and kernel.backward is None)
            for name, spec in specs.items()
        }
        return kernel_specialisation(replace(kernel, arguments={**kernel.arguments, **fixed}), target)

    return with_prepared_weights(specialise, arrays, settings, target)
