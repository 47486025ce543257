"""Every operator of the library that takes and gives floats has the gradient that finite differences give."""

import numpy as np
import pytest
from differences import check_gradients, is_float

import akg
from akg.dsl.check import load_library
from akg.runtime.verification import named_results

from .table.rows import Random
from .test_operators import ROWS

FIRST_ROWS = {row.name: row for row in reversed(ROWS)}
ONLY_FOR_FRACTIONS = ("log10", "logit", "xlogy")  # their rows also try what is outside their domains
QUANTISING = ("dynamic_conv2d_int8", "dynamic_linear_int8")  # they round their input, and scale it in f32
operators = akg.ops(target="reference")


def arguments_of(row):
    """In f64 where the operator allows it, finite, and moved off the ties and kinks that the rows seek out."""
    rng, operator = np.random.default_rng(0), operators[row.name]
    arguments = {}
    for name, value in operator.named_arguments(row.arguments, row.named).items():
        value = value.draw(rng) if isinstance(value, Random) else value
        if is_float(value) and operator.types[name][0] not in ("f16", "bf16", "f32"):
            value = np.where(np.abs(value) < 20, value, 0.37).astype(np.float64)
            value = np.asarray(value * rng.uniform(0.9, 0.99, value.shape) + rng.uniform(0.001, 0.002, value.shape))
            value = rng.uniform(0.1, 0.9, value.shape) if row.name in ONLY_FOR_FRACTIONS else value
        arguments[name] = value
    return arguments


def is_differentiable(name):
    """Whether a type variable lets it take and give f64."""
    declared = load_library().operators[name].syntax
    variables = {generic.name for generic in declared.generics if generic.kind != "int"}
    outputs = [*declared.outputs, *(parameter for parameter in declared.parameters if parameter.inout)]
    takes = any(parameter.annotation.name in variables for parameter in declared.parameters)
    return takes and any(not output.annotation or output.annotation.name in variables for output in outputs)


@pytest.mark.parametrize("name", sorted(filter(is_differentiable, FIRST_ROWS.keys() - QUANTISING)))
def test_the_gradient_matches_finite_differences(name):
    operator, arguments = operators[name], arguments_of(FIRST_ROWS[name])
    inputs = [key for key, value in arguments.items() if is_float(value) and value.dtype == np.float64]
    if not (inputs and any(map(is_float, named_results(operator, arguments).values()))):
        with pytest.raises(akg.CallError, match="no gradient"):
            operator.vjp()(**arguments, **dict.fromkeys(operator.vjp().trailing, 1.0))
        return
    check_gradients(operator, arguments, inputs)
