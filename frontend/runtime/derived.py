"""Operators that are made from another: its gradient, its training step, and its form for a batch of calls."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from akg.compiler.dynamic_sizes import Dimension
from akg.compiler.gradients import derivative_of, gradient_names
from akg.compiler.lock import compiling
from akg.compiler.shapes import Pattern
from akg.compiler.specialisations import Specialisation
from akg.dsl.errors import CallError, with_suggestion
from akg.dsl.ir.index import index, symbol
from akg.runtime.arrays import element_type
from akg.runtime.calls import Arguments
from akg.runtime.operators import Family, KernelFunction, Operator
from akg.runtime.plans import Instance


class _Derived(Operator):
    def __init__(self, base: Operator, suffix: str, step: tuple[str, ...]) -> None:
        self.base, self.derivation = base, (*base.derivation, step)
        super().__init__(base.scope, f"{base.name}_{suffix}")

    @property
    def declared(self) -> Operator | None:
        return self.base.declared

    def __reduce__(self) -> tuple[Any, ...]:
        return self.base.derive, self.derivation[-1]

    def _dynamic_sizes(self) -> Collection[str]:
        return self.base._dynamic_sizes()


class GradientOperator(_Derived):
    """From the base's arguments and the gradients of its results, to the gradients of some inputs."""

    def __init__(self, base: Operator, inputs: Sequence[str]) -> None:
        tensors = [name for name, slot in base.parameters.items() if slot.is_tensor]
        for name in inputs:
            if name not in tensors:
                raise CallError(with_suggestion(f"{base.name} has no tensor parameter {name}", str(name), tensors))
            if not base.may_be_float(name):
                raise CallError(f"{base.name}: {name} is no float tensor, so it has no gradient")
        if not inputs or len(set(inputs)) < len(inputs):
            raise CallError(f"{base.name}: vjp takes the names of one or more float tensors, each once")
        results = [name for name, slot in base.parameters.items() if slot.inout] + base.outputs
        taken = set(base.parameters)
        self.gradients = gradient_names(inputs, taken)
        self.seeds = gradient_names(filter(base.may_be_float, results), taken)
        if not self.seeds:
            raise CallError(f"{base.name} has no float result, so it has no gradient")
        super().__init__(base, "backward", ("vjp", *inputs))
        self.trailing = (*base.trailing, *self.seeds.values())

    def _describe(self, name: str) -> dict[str, Any]:
        described, renamed = self.base._describe(self.base.name), [*self.seeds.items(), *self.gradients.items()]
        slots: list[Any] = [[old, [is_tensor, False, optional]] for old, (is_tensor, _, optional) in described["slots"]]
        slots += [[new, [True, False, True]] for new in self.seeds.values()]
        return {
            "slots": slots,
            "shapes": described["shapes"] | {new: described["shapes"].get(old, []) for old, new in renamed},
            "types": described["types"] | {new: described["types"].get(old) for old, new in renamed},
            "outputs": list(self.gradients.values()),
            "signature": f"{name}({', '.join(slot[0] for slot in slots)}) -> ({', '.join(self.gradients.values())})",
            "doc": f"The gradients of {described['signature']}",
        }

    def _specialise(self, arguments: Arguments, patterns: Sequence[Pattern], marked: bool = False) -> Specialisation:
        own = dict(zip(arguments.tensors, patterns, strict=True))
        given = {result: seed for result, seed in self.seeds.items() if seed in own}
        tensors = {name: array for name, array in arguments.tensors.items() if name not in given.values()}
        literals = [name for name in arguments.literals if name in tensors]
        inner = replace(arguments, tensors=tensors, literals=literals, constants=[])
        forward = self.base._specialise(inner, [own[name] for name in tensors], marked=True)
        derivative = derivative_of(forward.program, self.gradients, given)
        with compiling(self.name):
            program = derivative.differentiable() if marked else derivative.program(self.scope.provider.target)
        for parameter in derivative.seeds:
            name, wanted = parameter.tensor.name, parameter.tensor.type
            if name not in arguments.literals and (type := element_type(name, arguments.tensors[name])) is not wanted:
                raise CallError(f"{self.name}: {name} must be {wanted}, not {type}")
        return Specialisation(program, f"{forward.label}.vjp({', '.join(self.gradients)})", forward.rewrites)


class TrainingOperator(_Derived):
    """The base's outputs, and after them what the backward for some inputs would otherwise compute again.

    Each instance has a `backward`. It takes the inputs, the outputs that it needs, and the results' gradients.
    """

    def __init__(self, gradient: GradientOperator) -> None:
        self.gradient = gradient
        super().__init__(gradient.base, "forward", ("train", *gradient.gradients))
        self.trailing = self.base.trailing

    def _describe(self, name: str) -> dict[str, Any]:
        return self.base._describe(self.base.name)

    def _specialise(self, arguments: Arguments, patterns: Sequence[Pattern], marked: bool = False) -> Specialisation:
        return self._halves(arguments, patterns)[0]

    def _halves(self, arguments: Arguments, patterns: Sequence[Pattern]) -> list[Specialisation]:
        forward = self.base._specialise(arguments, patterns, marked=True)
        floats = {each.tensor.name for each in forward.program.interface.parameters if each.tensor.type.is_float}
        seeds = {result: seed for result, seed in self.gradient.seeds.items() if result in floats}
        with compiling(self.name):
            halves = derivative_of(forward.program, self.gradient.gradients, seeds).training_pair(
                self.scope.provider.target
            )
        inputs = ", ".join(self.gradient.gradients)
        return [
            Specialisation(program, f"{forward.label}.{half}({inputs})", forward.rewrites)
            for half, program in zip(("forward", "backward"), halves, strict=True)
        ]

    def _instance(self, family: Family, arguments: Arguments, patterns: Sequence[Pattern]) -> Instance:
        halves, scope = functools.cache(lambda: self._halves(arguments, patterns)), self.scope
        key = f"{family.key} {patterns} {self.derivation}"
        forward = scope.instance(self.name, key, lambda: halves()[0])
        backward = scope.instance(self.gradient.name, key, lambda: halves()[1])
        forward.backward = KernelFunction(backward, scope.provider.backend, scope.threads)
        return forward


class BatchedOperator(_Derived):
    """The base for each of a batch. The named inputs and all outputs have the batch as their first dimension."""

    def __init__(self, base: Operator, inputs: Sequence[str]) -> None:
        self.inputs = inputs
        super().__init__(base, "batched", ("vmap", *inputs))
        self.trailing = base.trailing

    def _describe(self, name: str) -> dict[str, Any]:
        described, batch = self.base._describe(self.base.name), Dimension(name, [], is_variadic=False)
        grown = {*self.inputs, *described["outputs"]}
        return described | {"shapes": {n: [batch] * (n in grown) + list(s) for n, s in described["shapes"].items()}}

    def _specialise(self, arguments: Arguments, patterns: Sequence[Pattern], marked: bool = False) -> Specialisation:
        from akg.dsl.transforms.batching import batched

        own = dict(zip(arguments.tensors, patterns, strict=True))
        inner = self.base._specialise(arguments, [own[name][name in self.inputs :] for name in own], marked)
        size = own[self.inputs[0]][0]
        program = batched(inner.program, self.inputs, symbol(size) if isinstance(size, str) else index(size))
        return replace(inner, program=program, label=f"{inner.label}.vmap({', '.join(self.inputs)}: {size})")
