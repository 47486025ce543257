"""Compares an operator's `backward` block with the gradient that follows from its body."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.compiler.gradients import derivative_for
from akg.compiler.samples import likelier_to_pass, random_arguments, random_sizes
from akg.compiler.shapes import shape_of
from akg.compiler.specialisations import specialisation_of
from akg.dsl.check import Argument, DeclaredOperator, SourceUnit, TensorSpec, examples_of, kernels_of
from akg.dsl.check.checker import general_instances
from akg.dsl.ir import marks
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.index import Symbol
from akg.dsl.ir.program import Program
from akg.dsl.ir.types import Type
from akg.dsl.reference import OutOfBounds, run_program
from akg.dsl.syntax import nodes

Arrays = dict[str, NDArray[Any]]

_TYPICAL_SIZE = 6


def declared_backwards(unit: SourceUnit) -> Iterator[tuple[DeclaredOperator, Mapping[str, Argument]]]:
    """Each with an instance's arguments. One whose body calls `stop_gradient` differs on purpose, and is left out."""
    for operator in unit.operators.values():
        body = operator.syntax.body
        is_stopped = any(isinstance(n, nodes.Call) and n.name == marks.STOP_GRADIENT for n in nodes.walk(*body[:-1]))
        if nodes.backward_of(operator.syntax) and not is_stopped:
            instances = [kernel.arguments for kernel in kernels_of(unit) if kernel.operator is operator]
            instances += [example.specs for example in examples_of(unit) if example.operator is operator]
            for arguments in instances or list(general_instances(operator))[:1]:
                if any(isinstance(each, TensorSpec) and each.type.is_float for each in arguments.values()):
                    yield operator, arguments
                    break


def both_gradients(
    operator: DeclaredOperator, arguments: Mapping[str, Argument], seed: int
) -> Iterator[tuple[Arrays, Arrays, Arrays]]:
    """Random arguments, and the declared and the derived gradients there. Half floats become `f32`, to avoid ties."""
    wide = {
        name: replace(each, type=Type.F32) if isinstance(each, TensorSpec) and each.type.is_half else each
        for name, each in arguments.items()
    }
    is_generic = any(generic.kind != "int" for generic in operator.syntax.generics)
    plain = replace(operator, syntax=replace(operator.syntax, body=operator.syntax.body[:-1]))
    forwards = [specialisation_of(each, wide if is_generic else arguments, marked=True) for each in (operator, plain)]
    declared, derived = (marks.without_marks(derivative_for(each.program).differentiable()) for each in forwards)
    rng = np.random.default_rng(seed)
    sizes = random_sizes(declared.interface, rng, _TYPICAL_SIZE)
    given = random_arguments(declared.interface, rng, sizes)
    # With zeros, every subscript from data is the same, which shows an `=` that should have been a `+=`.
    for trial in (given, likelier_to_pass(given)):
        with suppress(OutOfBounds):
            yield trial, _run(declared, trial, sizes), _run(derived, trial, sizes)


def _run(program: Program, inputs: Arrays, sizes: dict[Symbol, int]) -> Arrays:
    tensors = [parameter.tensor for parameter in program.interface.parameters if parameter.role == "out"]
    outputs = {tensor.name: np.empty(shape_of(tensor, sizes), DTYPES[tensor.type]) for tensor in tensors}
    run_program(program, [*inputs.values(), *outputs.values()], [sizes[size] for size in program.interface.sizes])
    return outputs
