"""Runs `.akg` text through the checker and the reference, with no API or cache between."""

import numpy as np

from akg.dsl.check import TensorSpec, check, load_text, specialise
from akg.dsl.errors import CallError
from akg.dsl.ir.dtypes import DTYPES, TYPES
from akg.dsl.ir.index import Symbol, evaluate
from akg.dsl.reference import evaluate_on_sizes, run_program


def findings(text):
    return "\n".join(map(str, check(load_text(text))))


def run(text, *arrays, dynamic=False, on_rewrite=None, **attributes):
    """The outputs (or else the `inout`s) of `f`. With `dynamic`, each size above 1 is compiled as a dynamic one."""
    unit = load_text(text)
    assert [str(found) for found in check(unit) if found.severity == "error"] == []
    operator, arrays = unit.operators["f"], [np.array(array) for array in arrays]
    values = {f"n{size}": size for array in arrays for size in array.shape if dynamic and size > 1}
    specs = [TensorSpec(TYPES[a.dtype], tuple(f"n{n}" if f"n{n}" in values else n for n in a.shape)) for a in arrays]
    program = specialise(operator, operator.bind(specs, attributes), guarded=values, on_rewrite=on_rewrite)
    interface, sizes = program.interface, {Symbol(name): size for name, size in values.items()}
    for requirement in interface.requirements:
        if not evaluate_on_sizes(requirement.condition, sizes):
            raise CallError(requirement.message)
    made = [parameter.tensor for parameter in interface.parameters if parameter.role == "out"]
    outputs = [np.zeros([evaluate(size, sizes) for size in tensor.shape], DTYPES[tensor.type]) for tensor in made]
    run_program(program, arrays + outputs, [sizes[size] for size in interface.sizes])
    results = outputs or [a for a, p in zip(arrays, interface.parameters, strict=True) if p.role == "inout"]
    return results[0] if len(results) == 1 else results
