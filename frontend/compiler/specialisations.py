"""One instance of an operator, as it leaves the checker."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from akg.compiler.gradients import derivative_for
from akg.compiler.lock import compiling
from akg.dsl.errors import CallError, CompileError, Span, suggestion
from akg.dsl.ir.program import Program
from akg.dsl.target import Target
from akg.dsl.weights.recipes import Recipe

if TYPE_CHECKING:
    from akg.dsl.check import Argument, DeclaredOperator, KernelInstance, SourceUnit


@dataclass(frozen=True)
class Specialisation:
    program: Program
    label: str  # the operator and its arguments, as a `kernel` line gives them; tuning files store this
    rewrites: tuple[tuple[str, Span], ...]  # the name of each rule that fired, and where
    recipes: tuple[Recipe, ...] = ()  # for the first inputs of the program, if weights were bound
    as_written: Program | None = None  # the program before that
    unused_rewrites: tuple[tuple[str, Span, str], ...] = ()  # each of the user's that never fired: name, place and why


class RewriteLog:
    """Hears what the rewrites do while one Program is made."""

    def __init__(self) -> None:
        self._fired: list[tuple[str, Span]] = []
        self._misses: dict[str, str] = {}

    def fired(self, rule: str, span: Span) -> None:
        self._fired.append((rule, span))

    def missed(self, rule: str, span: Span, reason: str) -> None:
        self._misses.setdefault(rule, f"it matches at {span}, but {reason}")

    def specialisation(self, program: Program, label: str, unit: SourceUnit) -> Specialisation:
        from akg.dsl.elaborate.walker.rewrites import rewrites_of

        used = {name for name, _ in self._fired}
        rules = [rule.syntax for rule in rewrites_of(unit) if not rule.unit.is_library and rule.syntax.name not in used]
        unused = [
            (rule.name, rule.span, self._misses.get(rule.name, f"nothing has the form `{rule.pattern.span.source}`"))
            for rule in rules
        ]
        return Specialisation(program, label, tuple(self._fired), unused_rewrites=tuple(unused))


def specialisation_of(
    operator: DeclaredOperator,
    arguments: Mapping[str, Argument],
    guarded: Collection[str] = (),
    name: str | None = None,
    marked: bool = False,
) -> Specialisation:
    from akg.dsl.check import specialise

    log = RewriteLog()
    given = [_spelt(p.name, arguments[p.name]) for p in operator.parameters if arguments.get(p.name) is not None]
    with compiling(name or operator.name):
        program = specialise(
            operator, arguments, guarded=guarded, name=name, on_rewrite=log.fired, on_miss=log.missed, marked=marked
        )
        return log.specialisation(program, f"{operator.name}({', '.join(given)})", operator.unit)


def _spelt(name: str, argument: Argument) -> str:
    from akg.dsl.check import TensorSpec

    if isinstance(argument, TensorSpec):
        return f"{name}: {argument.type}[{', '.join(map(str, argument.shape))}]"
    return f"{name} = {json.dumps(argument, ensure_ascii=False, default=str)}"


def kernel_specialisation(kernel: KernelInstance, target: Target) -> Specialisation:
    """The target's costs decide what a backward computes again."""
    is_backward = kernel.backward is not None
    forward = specialisation_of(kernel.operator, kernel.arguments, name=kernel.name, marked=is_backward)
    if kernel.backward is None:
        return forward
    with compiling(kernel.name):
        program = derivative_for(forward.program, kernel.backward).program(target)
    program = replace(program, interface=replace(program.interface, name=kernel.name))
    return replace(forward, program=program, label=f"{forward.label}.vjp({', '.join(kernel.backward)})")


def named_specialisation(unit: SourceUnit, name: str, target: Target) -> Specialisation:
    """The kernel of this name; or else the operator, at its first kernel or example, be that in another file."""
    with compiling(name):
        return kernel_specialisation(_named_instance(unit, name, is_general=False), target)


def differentiable_instance(unit: SourceUnit, name: str) -> tuple[Specialisation, list[str]]:
    """The kernel or the operator of this name, with its marks, and the inputs that a backward kernel names.

    An operator's sizes stay symbolic, unless it needs a kernel or an example for the value of an attribute.
    """
    with compiling(name):
        instance = _named_instance(unit, name, is_general=True)
        return specialisation_of(instance.operator, instance.arguments, name=name, marked=True), instance.backward or []


def _named_instance(unit: SourceUnit, name: str, is_general: bool) -> KernelInstance:
    from akg.dsl.check import KernelInstance, examples_of, kernels_of, specialise
    from akg.dsl.check.checker import general_instances

    if kernel := next((kernel for kernel in kernels_of(unit) if kernel.name == name), None):
        return kernel
    if (operator := unit.find(name)) is None:
        hint = suggestion(name, [*(kernel.name for kernel in kernels_of(unit)), *unit.operators], quote="")
        raise CompileError.at(None, f"there is no operator or kernel {name} in {unit.name}", hint)
    needs_values = any(each.kind != "tensor" and not each.optional for each in operator.parameters)
    for arguments in general_instances(operator) if is_general and not needs_values else ():
        with suppress(CallError, CompileError):
            specialise(operator, arguments)
            return KernelInstance(name, operator, arguments, operator.span)
    for home in (unit, operator.unit):
        if kernel := next((kernel for kernel in kernels_of(home) if kernel.operator is operator), None):
            return replace(kernel, name=kernel.name if kernel.backward is None else name, backward=None)
        if example := next((example for example in examples_of(home) if example.operator is operator), None):
            return KernelInstance(operator.name, operator, example.specs, example.span)
    fix = f"add a line such as `kernel {name}_f32 = {name}(...)`"
    raise CompileError.at(operator.span, f"no kernel or example gives types and sizes for {name}", fix)
