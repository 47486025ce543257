"""Tests a rewrite by running both of its sides on random inputs."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.dsl.elaborate.builder import ProgramBuilder
from akg.dsl.elaborate.frame import CallFrame
from akg.dsl.elaborate.instances import general_arguments, leading_size
from akg.dsl.elaborate.specialise import elaborate
from akg.dsl.elaborate.walker.rewrites import priority_of
from akg.dsl.errors import CompileError, Diagnostic
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.index import volume
from akg.dsl.ir.program import Program
from akg.dsl.ir.types import Type
from akg.dsl.reference import OutOfBounds, run_program
from akg.dsl.sema.diagnostics import FailedPrecondition, kind_of
from akg.dsl.sema.parameters import is_attribute
from akg.dsl.sema.units import DeclaredOperator, SourceUnit
from akg.dsl.sema.values import SourceValue
from akg.dsl.syntax import nodes

TRIALS, ATTEMPTS = 8, 80
MAX_ELEMENTS = 1 << 18  # of a tensor in a trial


def try_rewrite(unit: SourceUnit, rule: nodes.Rewrite) -> None:
    """Raises a CompileError for a rule that is wrong, or with a warning for one that no trial fits."""
    _check_pattern(unit, rule)
    random, passed = np.random.default_rng(0), 0
    first_error: Diagnostic | None = None
    for attempt in range(ATTEMPTS):
        try:
            given = _choices(rule, random, is_late=attempt >= ATTEMPTS // 2)
            left = _side(unit, rule, rule.pattern, given)
        except CompileError as error:
            first_error = (
                first_error if first_error and kind_of(first_error) is not FailedPrecondition else error.diagnostics[0]
            )
            continue
        if all((volume(parameter.tensor.shape).known or 0) <= MAX_ELEMENTS for parameter in left.interface.parameters):
            with suppress(OutOfBounds):
                _compare(rule, left, _side(unit, rule, rule.replacement, given), random)
                passed += 1
        if passed == TRIALS:
            return
    if not passed and first_error and kind_of(first_error) is not FailedPrecondition:
        raise CompileError([first_error])
    if not passed and not _holds_without_guard(unit, rule):
        raise CompileError(
            [Diagnostic(rule.span, f"`{rule.name}` is untested: no trial input met its guard", severity="warning")]
        )


def _holds_without_guard(unit: SourceUnit, rule: nodes.Rewrite) -> bool:
    """A guard that only large sizes meet is often about speed alone, and the sides then agree on small ones too."""
    if rule.guard is None:
        return False
    try:
        try_rewrite(unit, replace(rule, guard=None))
    except CompileError:
        return False
    return True


def _side(unit: SourceUnit, rule: nodes.Rewrite, side: nodes.Node, given: dict[str, SourceValue]) -> Program:
    """One side as an operator of its own, which requires the guard."""
    output = nodes.Parameter(side.span, "result.", False, None, None)
    guard = [nodes.Require(rule.guard.span, rule.guard, None)] if rule.guard else []
    body = (*guard, nodes.Assignment(side.span, (nodes.Name(side.span, output.name),), None, side))
    operator = DeclaredOperator(
        nodes.Operator(rule.span, rule.name, rule.generics, rule.parameters, (output,), body), "", unit
    )
    frame = CallFrame(ProgramBuilder(rule.span), unit)
    frame.builder.constants = None
    return elaborate(operator, general_arguments(unit, rule, given) or {}, frame)


def _blank(program: Program, position: int) -> NDArray[Any]:
    tensor = program.interface.parameters[position].tensor
    return np.zeros([size.constant for size in tensor.shape], DTYPES[tensor.type])


def _run(program: Program, inputs: list[NDArray[Any]]) -> NDArray[Any]:
    run_program(program, [*inputs, result := _blank(program, -1)])
    return result


def _close(wanted: NDArray[Any], got: NDArray[Any]) -> bool:
    if wanted.dtype.kind in "biu":
        return bool(np.array_equal(wanted, got))
    tolerance = {2: 2e-2, 4: 1e-4, 8: 1e-9}[wanted.itemsize]
    scale = np.abs(wanted.astype(float)[np.isfinite(wanted)]).max(initial=1)
    return bool(np.allclose(wanted.astype(float), got.astype(float), tolerance, tolerance * scale, equal_nan=True))


def _check_pattern(unit: SourceUnit, rule: nodes.Rewrite) -> None:
    priority_of(unit, rule.priority)
    if not isinstance(rule.pattern, nodes.Call | nodes.Operation):
        raise CompileError.at(rule.pattern.span, "a pattern must be a call or a sign with its operands")
    for part in nodes.walk(rule.pattern):
        if isinstance(part, nodes.Generator | nodes.Slice):
            raise CompileError.at(part.span, "a pattern is made of calls and signs, with no slices or generators")
    for parameter in rule.parameters:
        if parameter.name not in nodes.names_in(rule.pattern) and not parameter.default:
            raise CompileError.at(
                parameter.span, f"`{parameter.name}` is not in the pattern, so nothing gives it a value"
            )


def _choices(rule: nodes.Rewrite, random: np.random.Generator, is_late: bool) -> dict[str, SourceValue]:
    """Random sizes, attributes and types. Late attempts use larger sizes, for guards that small ones do not meet."""

    def size() -> int:
        return int(2 ** random.integers(13) + random.integers(2) if is_late else random.integers(1, 6))

    dots = [leading_size(part.name, 0) for part in nodes.walk(*rule.parameters) if isinstance(part, nodes.Dots)]
    given: dict[str, SourceValue] = {name: size() for name in [*nodes.names_in(*rule.parameters), *dots]}
    texts = [part.value for part in nodes.walk(rule) if isinstance(part, nodes.Literal) and isinstance(part.value, str)]
    for parameter in rule.parameters:
        if parameter.annotation and is_attribute(parameter) and parameter.name in nodes.names_in(rule.pattern):
            options: dict[str, list[SourceValue]] = {"int": [size(), -1, 0], "ints": [size(), 0], "bool": [True, False]}
            options |= {"float": [float(random.normal()), float(random.random())], "str": [*texts] or [""]}
            values = options[parameter.annotation.name]
            given[parameter.name] = values[random.integers(len(values))]
    return given | {g.name: Type.I32 for g in rule.generics if g.kind in ("number", "any") and random.integers(2)}


def _compare(rule: nodes.Rewrite, left: Program, right: Program, random: np.random.Generator) -> None:
    inputs = {parameter.tensor.name: _blank(left, n) for n, parameter in enumerate(left.interface.parameters[:-1])}
    for array in inputs.values():
        if array.dtype.kind in "biu":
            array[...] = random.integers(
                -3 if array.dtype.kind == "i" else 0, 2 if array.dtype == bool else 4, array.shape
            )
        else:
            array[...] = random.normal(scale=random.choice([1, 3]), size=array.shape)
    wanted, got = _run(left, list(inputs.values())), _run(right, list(inputs.values()))
    if (wanted.dtype, wanted.shape) != (got.dtype, got.shape) or not _close(wanted, got):
        shown = inputs | {"the left side": wanted, "the right side": got}
        notes = [
            f"{name} = {' '.join(np.array2string(a, threshold=30, separator=', ').split())} ({a.dtype})"
            for name, a in shown.items()
        ]
        raise CompileError([Diagnostic(rule.span, f"the two sides of `{rule.name}` differ", notes=tuple(notes))])
