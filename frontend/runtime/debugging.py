"""`check="finite"` and `operator.locals`. Both run the statements as they are written, in the reference."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.backends.api import Executable, Fault
from akg.compiler.shapes import inputs_of, shape_of, solve_sizes
from akg.dsl.errors import CallError, Diagnostic, NonFiniteError
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.program import Assign, Program, assignments
from akg.dsl.literals import convert_literal
from akg.dsl.reference import OutOfBounds
from akg.dsl.reference.finite import check_finite
from akg.dsl.reference.statements import Memory, run_in
from akg.runtime.plans import Failure
from akg.runtime.weights import Weight


class FiniteCheck(Executable):
    """Checks a call on copies of its arguments, and then the results of the compiled code, which keep their bits."""

    def __init__(self, executable: Executable, program: Program, weights: Mapping[str, Weight]) -> None:
        self._executable, self._program, self._weights = executable, program, weights

    def run(self, arrays: Sequence[Any], sizes: Sequence[int], threads: int) -> Fault | None:
        copies, own_sizes = _copied_arguments(self._program, self._weights, arrays)
        try:
            check_finite(self._program, copies, own_sizes)
        except OutOfBounds:  # the compiled code reports that, if a result depends on it
            return self._executable.run(arrays, sizes, threads)
        if fault := self._executable.run(arrays, sizes, threads):
            return fault
        pairs = zip(self._program.interface.parameters, copies, strict=True)
        unbound = [(p, copy) for p, copy in pairs if p.tensor.name not in self._weights]
        for (parameter, expected), found in zip(unbound, arrays, strict=False):
            if parameter.role != "in" and parameter.tensor.type.is_float and isinstance(found, np.ndarray):
                self._check_result(parameter.tensor, expected, found)
        return None

    def _check_result(self, tensor: Tensor, expected: NDArray[Any], found: NDArray[Any]) -> None:
        """The compiled code rounds in other places than the reference, so it can make a NaN of its own."""
        if len(made := np.argwhere(np.isfinite(expected) & ~np.isfinite(found))):
            at = tuple(made[0].tolist())
            origins = [s.origin for s in assignments(self._program.body) if s.target.tensor is tensor]
            cause = (
                f"{tensor.name}{list(at) if at else ''} is {float(found[at])} in the compiled code, "
                f"but {float(expected[at]):g} as the statements are written"
            )
            note = "the compiler fuses multiplications with additions and reorders sums, so this value or one that "
            note += "it reads is rounded differently"
            fix = "keep operands away from the edge of their range, as in `sqrt(max(d, 0))`"
            span = origins[-1].users_span or origins[-1].span if origins else None
            raise NonFiniteError(str(Diagnostic(span, cause, fix, (note,))))

    def allocate_beside(self, arrays: Sequence[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return self._executable.allocate_beside(arrays, shape, dtype)


def locals_of(program: Program, weights: Mapping[str, Weight], inputs: Sequence[Any]) -> dict[str, NDArray[Any]]:
    """The last value of each tensor that the operator's own statements assign, in the order of the source."""
    memory = Memory(*Memory.contents(program, *_copied_arguments(program, weights, inputs)))
    try:
        run_in(memory, program)
    except OutOfBounds as fault:
        Failure(program.interface)(program.interface.sites.index(fault.site), fault.index, fault.size)
    named = [(_name_in_source(statement), statement.target.tensor) for statement in assignments(program.body)]
    found = {name: memory[tensor] for name, tensor in named if name and tensor in memory}
    return found | {p.tensor.name: memory[p.tensor] for p in program.interface.parameters if p.role != "in"}


def _name_in_source(statement: Assign) -> str | None:
    """None for a step within an expression, and for a local of another operator."""
    span, name = statement.origin.span, statement.target.tensor.name.partition(".")[0]
    targets = span.source.partition("=")[0]
    return name if not statement.origin.calls and re.search(rf"\b{re.escape(name)}\b", targets) else None


def _copied_arguments(
    program: Program, weights: Mapping[str, Weight], arrays: Sequence[Any]
) -> tuple[list[NDArray[Any]], list[int]]:
    """An array for each parameter, and the sizes. `arrays` starts with the inputs that are not bound."""
    interface, given = program.interface, iter(arrays)
    inputs = []
    for tensor in inputs_of(interface):
        weight = weights.get(tensor.name)
        array = weight.array if weight else next(given)
        if not isinstance(array, np.ndarray):
            raise CallError(f"{interface.name}: {tensor.name} is on a device, but debugging needs it in host memory")
        array = convert_literal(tensor.name, array, tensor.type) if weight and weight.is_literal else array
        inputs.append(np.array(array, DTYPES[tensor.type], order="C"))
    sizes = solve_sizes(interface, [array.shape for array in inputs])
    outputs = [parameter.tensor for parameter in interface.parameters if parameter.role == "out"]
    blanks = [np.zeros(shape_of(tensor, sizes), DTYPES[tensor.type]) for tensor in outputs]
    return inputs + blanks, [sizes[symbol] for symbol in interface.sizes]
