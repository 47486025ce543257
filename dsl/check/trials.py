"""Tests a rewrite by running both of its sides on random inputs."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.dsl.check.builder import Builder
from akg.dsl.check.frame import Frame
from akg.dsl.check.instances import general_arguments
from akg.dsl.check.literals import numpy_type
from akg.dsl.check.operator import Operator, is_attribute
from akg.dsl.check.specialise import elaborate
from akg.dsl.check.unit import Unit
from akg.dsl.errors import CallError, CompileError, Diagnostic
from akg.dsl.ir.program import Program
from akg.dsl.reference import OutOfBounds, run_program
from akg.dsl.syntax import nodes

TRIALS, ATTEMPTS = 4, 60


def try_rewrite(unit: Unit, rule: nodes.Rewrite) -> None:
    random, passed = np.random.default_rng(0), 0
    names = [*nodes.names_in(*rule.parameters), "batch"]
    names += [p.name for p in rule.parameters if is_attribute(p) and not p.default]
    refusal = "its guard never held"
    for attempt in range(ATTEMPTS):
        is_late = attempt >= ATTEMPTS // 2  # Small sizes have not met the guard, so larger ones get a turn.
        sizes = {name: int(2 ** random.integers(8) if is_late else random.integers(1, 6)) for name in names}
        try:
            left, right = (_side(unit, rule, side, sizes) for side in (rule.pattern, rule.replacement))
            inputs = [_blank(left, n) for n in range(len(left.interface.parameters) - 1)]
            for array in inputs:
                array[...] = (
                    random.normal(size=array.shape) if array.dtype.kind in "fV" else random.integers(-3, 4, array.shape)
                )
            wanted, got = _run(left, inputs), _run(right, inputs)
        except (CallError, OutOfBounds) as error:
            refusal = str(error)
            continue
        if (wanted.dtype, wanted.shape) != (got.dtype, got.shape) or not _close(wanted, got):
            shown = [
                *zip((p.tensor.name for p in left.interface.parameters), inputs, strict=False),
                ("left", wanted),
                ("right", got),
            ]
            notes = tuple(f"{name} = {np.array2string(array, threshold=30)} ({array.dtype})" for name, array in shown)
            raise CompileError([Diagnostic(rule.span, f"the two sides of `{rule.name}` differ", notes=notes)])
        if (passed := passed + 1) == TRIALS:
            return
    if not passed:
        raise CompileError([Diagnostic(rule.span, f"`{rule.name}` could not be tested: {refusal}", severity="warning")])


def _side(unit: Unit, rule: nodes.Rewrite, side: nodes.Node, sizes: dict[str, int]) -> Program:
    output = nodes.Parameter(side.span, "result.", False, None, None)
    guard = [nodes.Require(rule.guard.span, rule.guard, None)] if rule.guard else []
    body = (*guard, nodes.Assignment(side.span, (nodes.Name(side.span, output.name),), None, side))
    operator = Operator(nodes.Operator(rule.span, rule.name, rule.generics, rule.parameters, (output,), body), "", unit)
    frame = Frame(Builder(rule.span), unit, stack=(operator,))
    return elaborate(frame, general_arguments(unit, rule, sizes) or {}, rule.name)


def _blank(program: Program, position: int) -> NDArray[Any]:
    tensor = program.interface.parameters[position].tensor
    return np.zeros([size.constant for size in tensor.shape], numpy_type(tensor.type))


def _run(program: Program, inputs: list[NDArray[Any]]) -> NDArray[Any]:
    run_program(program, [*inputs, result := _blank(program, -1)])
    return result


def _close(wanted: NDArray[Any], got: NDArray[Any]) -> bool:
    if wanted.dtype.kind in "biu":
        return bool(np.array_equal(wanted, got))
    tolerance = 2e-2 if wanted.itemsize == 2 else 1e-4
    return bool(np.allclose(wanted.astype(float), got.astype(float), tolerance, tolerance, equal_nan=True))
