"""Operators, which compile an instance for the arguments that they meet, and kernels, which are one instance."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from akg.arrays import element_type
from akg.backends.api import Backend
from akg.calls import Arguments, Function, Slot
from akg.compilation import Compilation
from akg.compiler import compiling
from akg.dsl.errors import CallError, CompileError
from akg.plans import Instance, Plan
from akg.scope import Scope
from akg.shapes import Pattern, Shape, generalise
from akg.subjects import Subject, subject_of
from akg.weights import Weight

if TYPE_CHECKING:
    from akg.explain.explanation import Explanation


@dataclass
class _Family:
    """The instances for one choice of element types, ranks and attributes."""

    key: str
    history: list[tuple[Shape, ...]] = field(default_factory=list)  # the calls that needed a compile
    static: dict[tuple[Shape, ...], Instance] = field(default_factory=dict)
    dynamic: dict[tuple[Pattern, ...], Instance | None] = field(default_factory=dict)  # None: it does not compile


class Operator(Function):
    """An `op`. A call compiles it for the arguments' types and sizes, unless that was done before."""

    def __init__(self, scope: Scope, name: str) -> None:
        self.scope = scope
        described = self._describe(name)
        super().__init__(name, {name: Slot(*slot) for name, slot in described["slots"]}, scope.provider.backend)
        self.signature: str = described["signature"]
        self.outputs: list[str] = described["outputs"]
        self.__doc__ = f"{self.signature}\n\n{described['doc']}".strip()
        self._families: dict[str, _Family] = {}

    def __repr__(self) -> str:
        return f"<akg operator {self.signature}>"

    def compilation(self, /, *positional: Any, **named: Any) -> Compilation:
        """What a call with these arguments compiles, with every size static."""
        return self.scope.compilation(self._subject(self._bind(positional, named)))

    def explain(self, /, *positional: Any, **named: Any) -> Explanation:
        """What such a call fuses and how it is tiled, and why. Nothing is run."""
        from akg.explain.explanation import Explanation

        subject = self._subject(self._bind(positional, named))
        return Explanation(subject, self.scope.compilation(subject), {})

    def with_weights(self, weights: Mapping[str, Weight]) -> Callable[..., Any]:
        """The operator without these parameters, which come last."""
        arrays = [weights[name].array for name in self.parameters if name in weights]
        return lambda *arguments: self(*arguments, *arrays)

    def _describe(self, name: str) -> dict[str, Any]:
        def describe() -> dict[str, Any]:
            operator = self.scope.declaration(name)
            return {
                "slots": [[p.name, [p.kind == "tensor", p.inout, p.optional]] for p in operator.parameters],
                "outputs": [output.name for output in operator.outputs],
                "signature": operator.signature,
                "doc": operator.doc,
            }

        return dict(self.scope.remember(name, "declaration", describe))

    def _subject(self, arguments: Arguments) -> Subject:
        return self._specialise(arguments, [array.shape for array in arguments.tensors.values()])

    def _plan(self, arguments: Arguments) -> Plan:
        tensors = arguments.tensors
        kinds = [(name, str(element_type(name, array)), len(array.shape)) for name, array in tensors.items()]
        key = repr((kinds, arguments.literals, arguments.attributes))
        shapes = tuple(tuple(array.shape) for array in tensors.values())
        with compiling(self.name):  # its lock also guards the families
            family = self._families.setdefault(key, _Family(key))
            if shapes not in family.static:
                if plan := self._dynamic_plan(family, arguments, shapes):
                    return plan
                # This also gives the verdict on whatever a dynamic instance would not take.
                family.static[shapes] = self._instance(family, arguments, shapes)
                family.history.append(shapes)
            return Plan(family.static[shapes], shapes, self.scope.threads)

    def _dynamic_plan(self, family: _Family, arguments: Arguments, shapes: tuple[Shape, ...]) -> Plan | None:
        for instance in family.dynamic.values():
            if plan := self._try(instance, shapes):
                return plan
        patterns = generalise([*family.history, shapes])
        if patterns == shapes or patterns in family.dynamic:
            return None
        try:
            family.dynamic[patterns] = self._instance(family, arguments, patterns)
        except (CallError, CompileError):
            family.dynamic[patterns] = None
        if plan := self._try(family.dynamic[patterns], shapes):
            family.history.append(shapes)
        return plan

    def _try(self, instance: Instance | None, shapes: Sequence[Shape]) -> Plan | None:
        with contextlib.suppress(CallError):
            return Plan(instance, shapes, self.scope.threads) if instance else None
        return None

    def _instance(self, family: _Family, arguments: Arguments, patterns: Sequence[Pattern]) -> Instance:
        return self.scope.instance(self.name, f"{family.key} {patterns}", lambda: self._specialise(arguments, patterns))

    def _specialise(self, arguments: Arguments, patterns: Sequence[Pattern]) -> Subject:
        with compiling(self.name):
            from akg.dsl.check import TensorSpec, convert_literals

            operator, arrays = self.scope.declaration(self.name), arguments.tensors
            if arguments.literals:
                specs = {name: TensorSpec(element_type(name, a), tuple(a.shape)) for name, a in arrays.items()}
                arrays = arrays | convert_literals(operator, specs | {n: arrays[n] for n in arguments.literals})
            specs = {
                name: TensorSpec(element_type(name, array), tuple(pattern))
                for (name, array), pattern in zip(arrays.items(), patterns, strict=True)
            }
            chosen = dict.fromkeys(size for pattern in patterns for size in pattern if isinstance(size, str))
            return subject_of(operator, specs | arguments.attributes, guarded=tuple(chosen))


class Kernel(Function):
    """One compiled instance, from a `kernel` line or a build. It takes only its tensors: its attributes are fixed."""

    def __init__(self, instance: Instance, backend: Backend, threads: int) -> None:
        self.interface = instance.interface
        inputs = [parameter for parameter in self.interface.parameters if parameter.role != "out"]
        slots = {p.tensor.name: Slot(is_tensor=True, inout=p.role == "inout", optional=False) for p in inputs}
        super().__init__(self.interface.name, slots, backend)
        self.outputs = [parameter.tensor.name for parameter in self.interface.parameters[len(inputs) :]]
        self._instance, self._threads = instance, threads

    def __repr__(self) -> str:
        return f"<akg kernel {self._usage()}>"

    def _plan(self, arguments: Arguments) -> Plan:
        for parameter, (name, array) in zip(self.interface.parameters, arguments.tensors.items(), strict=False):
            if name not in arguments.literals and (type := element_type(name, array)) is not parameter.tensor.type:
                raise CallError(f"{self.name}: {name} must be {parameter.tensor.type}, not {type}")
        return Plan(self._instance, [tuple(array.shape) for array in arguments.tensors.values()], self._threads)
