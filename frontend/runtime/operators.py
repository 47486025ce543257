"""Operators, which compile an instance for the arguments that they meet, and kernels, which are one instance."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from akg.backends.api import Backend
from akg.compiler.compilation import Compilation
from akg.compiler.dynamic_sizes import Dimension, declared_shapes, generalise, requested_patterns, sizes_in
from akg.compiler.lock import compiling
from akg.compiler.settings import Settings
from akg.compiler.shapes import Pattern, Shape
from akg.compiler.sources import Source
from akg.compiler.specialisations import Specialisation, specialisation_of
from akg.dsl.errors import CallError, CompileError
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.types import Type
from akg.runtime.arrays import element_type
from akg.runtime.calls import Arguments, Function, Slot
from akg.runtime.plans import Instance, Plan
from akg.runtime.scope import Scope
from akg.runtime.weights import Weight

if TYPE_CHECKING:
    from akg.dsl.check import DeclaredOperator as Declaration
    from akg.explain.explanation import Explanation


@dataclass
class Family:
    """The instances for one choice of element types, ranks and attributes."""

    key: str
    history: list[tuple[Shape, ...]] = field(default_factory=list)  # the calls that needed a compile
    static: dict[tuple[Shape, ...], Instance] = field(default_factory=dict)
    dynamic: dict[tuple[Pattern, ...], Instance | None] = field(default_factory=dict)  # None: it does not compile


class Operator(Function):
    """An `op`. A call compiles it for the arguments' types and sizes, unless that was done before."""

    _weights: Mapping[str, Weight] = {}
    derivation: tuple[tuple[str, ...], ...] = ()  # the steps from the declared operator to this, such as ("vjp", "x")

    def __init__(self, scope: Scope, name: str) -> None:
        self.scope = scope
        described = self._describe(name)
        super().__init__(name, {name: Slot(*slot) for name, slot in described["slots"]}, scope.provider.backend)
        self.signature: str = described["signature"]
        self.outputs: list[str] = described["outputs"]
        self.dimensions = {name: [Dimension(*each) for each in shape] for name, shape in described["shapes"].items()}
        self.__doc__ = f"{self.signature}\n\n{described['doc']}".strip()
        self.types: dict[str, tuple[str, str] | None] = described["types"]  # as declared, each with its class
        self._families: dict[str, Family] = {}
        self._derived: dict[tuple[str, ...], Operator] = {}

    @property
    def declared(self) -> Operator | None:
        """The operator of a source that `derivation` starts from. None if that alone would not give this one."""
        return self

    def __repr__(self) -> str:
        return f"<akg operator {self.signature}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds where the source is and the options, and no code."""
        return _reopened, (self.scope.source, self.scope.settings, self.name)

    def compilation(self, /, *positional: Any, **named: Any) -> Compilation:
        """What a call with these arguments compiles, with every size static."""
        return self.scope.compilation(self._static_specialisation(self._bind(positional, named)))

    def explain(self, /, *positional: Any, **named: Any) -> Explanation:
        """What such a call fuses and how it is tiled, and why. Nothing is run."""
        from akg.explain.explanation import Explanation

        specialisation = self._static_specialisation(self._bind(positional, named))
        return Explanation(specialisation, self.scope.compilation(specialisation), {})

    def locals(self, /, *positional: Any, **named: Any) -> dict[str, Any]:
        """Every local and result of such a call by name, as NumPy arrays. It is slow, and updates no `inout`."""
        from akg.runtime.debugging import locals_of

        arguments = self._bind(positional, named)
        specialisation = self._static_specialisation(arguments)
        program = specialisation.as_written or specialisation.program
        literals = {name: Weight(arguments.tensors.pop(name), is_literal=True) for name in arguments.literals}
        return locals_of(program, {**self._weights, **literals}, list(arguments.tensors.values()))

    def instance_for(self, /, *positional: Any, **named: Any) -> Instance:
        """What a call with these arguments runs."""
        return self.plan_for(*positional, **named).instance

    def plan_for(self, /, *positional: Any, **named: Any) -> Plan:
        return self._cached_plan(self._bind(positional, named))

    def bind(self, /, **values: Any) -> Operator:
        """The operator without these parameters. Tensors are copied now, and are folded and packed once."""
        for name in values:
            if name in self.parameters and self.parameters[name].inout:
                raise CallError(f"{self.name}: {name} is updated in place, so it cannot be bound")
        given = self._bind((), values, is_partial=True)
        if devices := [name for name, array in given.tensors.items() if not hasattr(array, "__array__")]:
            raise CallError(f"{self.name}: {devices[0]} cannot be bound: it is on a device that it cannot be read from")
        weights = {
            name: Weight(np.array(array, DTYPES[element_type(name, array)], order="C"), True, name in given.literals)
            for name, array in given.tensors.items()
        }
        return BoundOperator(self, weights, {name: given.attributes.get(name) for name in values.keys() - weights})

    def vjp(self, /, *inputs: str) -> Operator:
        """The operator that gives the gradients of these inputs; with no names, of all the required float inputs.

        It takes this operator's arguments, and after them a gradient for each float result, where None stands for 0.
        """
        if not all(isinstance(name, str) for name in inputs):
            raise CallError(f'{self.name}: vjp takes each name as an argument of its own, as in vjp("x", "w")')
        required = [name for name, slot in self.parameters.items() if slot.is_tensor and not slot.optional]
        return self.derive("vjp", *(inputs or filter(self.may_be_float, required)))

    def derive(self, /, *step: str) -> Operator:
        """With one more step of `derivation`: "vjp", "train" or "vmap", and the names of the inputs that it is for."""
        if step not in self._derived:
            self._derived.setdefault(step, self._new_derived(step[0], step[1:]))
        return self._derived[step]

    def may_be_float(self, tensor: str) -> bool:
        declared = self.types.get(tensor)
        return declared is None or declared[1] not in ("int", "bool")

    def _new_derived(self, kind: str, inputs: Sequence[str]) -> Operator:
        from akg.runtime.derived import BatchedOperator, GradientOperator, TrainingOperator

        if kind == "vmap":
            return BatchedOperator(self, inputs)
        return GradientOperator(self, inputs) if kind == "vjp" else TrainingOperator(GradientOperator(self, inputs))

    def with_weights(self, weights: Mapping[str, Weight]) -> Operator:
        """Like `bind`, for arrays that other operators may share."""
        return BoundOperator(self, weights, {}) if weights else self

    def _describe(self, name: str) -> dict[str, Any]:
        return dict(self.scope.cached(name, "declaration", lambda: _description(self.scope.declaration(name))))

    def _dynamic_sizes(self) -> Collection[str]:
        """The sizes that are dynamic from the first call."""
        if isinstance(chosen := self.scope.settings.dynamic, tuple):
            return chosen
        return sizes_in(self.dimensions.values()) if chosen else ()

    def _static_specialisation(self, arguments: Arguments) -> Specialisation:
        return self._specialise(arguments, [array.shape for array in arguments.tensors.values()])

    def _plan(self, arguments: Arguments) -> Plan:
        tensors = arguments.tensors
        kinds = [(name, str(element_type(name, array)), len(array.shape)) for name, array in tensors.items()]
        key = repr((kinds, arguments.literals, arguments.attributes))
        shapes = tuple(tuple(array.shape) for array in tensors.values())
        with compiling(self.name):  # its lock also guards the families
            family = self._families.setdefault(key, Family(key))
            if shapes not in family.static:
                if plan := self._dynamic_plan(family, arguments, shapes):
                    return plan
                # This also gives the verdict on whatever a dynamic instance would not take.
                family.static[shapes] = self._instance(family, arguments, shapes)
                family.history.append(shapes)
            return Plan(family.static[shapes], shapes, self.scope.threads)

    def _dynamic_plan(self, family: Family, arguments: Arguments, shapes: tuple[Shape, ...]) -> Plan | None:
        for instance in family.dynamic.values():
            if plan := self._try(instance, shapes):
                return plan
        named_shapes = dict(zip(arguments.tensors, shapes, strict=True))
        requested = requested_patterns(self.dimensions, named_shapes, self._dynamic_sizes())
        learnt = shapes if self.scope.settings.dynamic is False else generalise([*family.history, shapes])
        for patterns in (requested, learnt):
            if patterns == shapes or patterns in family.dynamic:
                continue
            try:
                family.dynamic[patterns] = self._instance(family, arguments, patterns)
            except (CallError, CompileError):
                family.dynamic[patterns] = None
            if plan := self._try(family.dynamic[patterns], shapes):
                family.history.append(shapes)
                return plan
        return None

    def _try(self, instance: Instance | None, shapes: Sequence[Shape]) -> Plan | None:
        with contextlib.suppress(CallError):
            return Plan(instance, shapes, self.scope.threads) if instance else None
        return None

    def _instance(self, family: Family, arguments: Arguments, patterns: Sequence[Pattern]) -> Instance:
        key = f"{family.key} {patterns} {self.derivation}"
        return self.scope.instance(self.name, key, lambda: self._specialise(arguments, patterns))

    def _specialise(self, arguments: Arguments, patterns: Sequence[Pattern], marked: bool = False) -> Specialisation:
        """A `marked` Program is for differentiating: it has `stop_gradient` and the declared backwards."""
        with compiling(self.name):
            from akg.dsl.check import TensorSpec, convert_literals

            operator, arrays = self.scope.declaration(self.name), arguments.tensors
            if arguments.literals:
                specs = {name: TensorSpec(element_type(name, a), tuple(a.shape)) for name, a in arrays.items()}
                arrays = arrays | convert_literals(operator, specs | {n: arrays[n] for n in arguments.literals})
            specs = {
                name: TensorSpec(element_type(name, array), tuple(pattern), name in arguments.constants)
                for (name, array), pattern in zip(arrays.items(), patterns, strict=True)
            }
            chosen = dict.fromkeys(size for pattern in patterns for size in pattern if isinstance(size, str))
            return specialisation_of(operator, specs | arguments.attributes, guarded=tuple(chosen), marked=marked)


class BoundOperator(Operator):
    """An operator with some parameters fixed: tensors as Weights, and the others as attributes, or None if absent."""

    def __init__(self, operator: Operator, weights: Mapping[str, Weight], attributes: Mapping[str, Any]) -> None:
        self._operator, self._weights, self._attributes = operator, dict(weights), dict(attributes)
        super().__init__(operator.scope, operator.name)
        self.derivation, self.trailing = operator.derivation, operator.trailing
        unit = self.scope.provider.target.matrix
        self._rewrites_weights = self.scope.settings.rewrite_weights and bool(unit and unit.packs)

    def bind(self, /, **values: Any) -> Operator:
        more = super().bind(**values)
        assert isinstance(more, BoundOperator)
        return BoundOperator(self._operator, {**self._weights, **more._weights}, self._attributes | more._attributes)

    @property
    def declared(self) -> None:
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        weights = {name: Weight(np.asarray(each.array), True, each.is_literal) for name, each in self._weights.items()}
        return BoundOperator, (self._operator, weights, self._attributes)

    def _new_derived(self, kind: str, inputs: Sequence[str]) -> Operator:
        if bound := self._weights.keys() & inputs:
            raise CallError(f"{self.name}: {min(bound)} is bound, so it has no gradient")
        return BoundOperator(self._operator.derive(kind, *inputs), self._weights, self._attributes)

    def _describe(self, name: str) -> dict[str, Any]:
        described, bound = self._operator._describe(name), {**self._weights, **self._attributes}
        return described | {
            "slots": [slot for slot in described["slots"] if slot[0] not in bound],
            "doc": f"Bound: {', '.join(bound)}.\n\n{described['doc']}",
        }

    def _dynamic_sizes(self) -> Collection[str]:
        """A weight fixes the sizes that stand alone in its shape."""
        shapes = [self.dimensions[name] for name in self._weights]
        fixed = {each.sizes[0] for shape in shapes for each in shape if len(each.sizes) == 1 and each.text != "..."}
        return set(self._operator._dynamic_sizes()) - fixed

    def _instance(self, family: Family, arguments: Arguments, patterns: Sequence[Pattern]) -> Instance:
        bound = [(name, w.array.dtype.name, w.array.shape, w.is_literal) for name, w in sorted(self._weights.items())]
        key = f"{family.key} {patterns} {bound} {sorted(self._attributes.items())} {self._rewrites_weights}"
        key += f" {self.derivation}"
        return self.scope.instance(self.name, key, lambda: self._specialise(arguments, patterns), self._weights)

    def _specialise(self, arguments: Arguments, patterns: Sequence[Pattern], marked: bool = False) -> Specialisation:
        from akg.dsl.pipeline import prepare_weights

        arrays = arguments.tensors | {name: weight.array for name, weight in self._weights.items()}
        shapes = {name: array.shape for name, array in arrays.items()} | dict(
            zip(arguments.tensors, patterns, strict=True)
        )
        names = [name for name in self._operator.parameters if name in arrays]
        whole = Arguments(
            {name: arrays[name] for name in names},
            arguments.literals + [name for name, weight in self._weights.items() if weight.is_literal],
            arguments.attributes | self._attributes,
            list(self._weights) if self._rewrites_weights else [],
        )
        try:
            specialisation = self._operator._specialise(whole, [shapes[name] for name in names])
        except CallError as error:
            if not any(f"`{name}: " in str(error) for name in self._weights):
                raise
            given = ", ".join(
                f"{name}: {element_type(name, a)}{list(a.shape)}" for name, a in arguments.tensors.items()
            )
            raise CallError(f"{error}; that parameter is bound, and this call gives {given}") from None
        with compiling(self.name):
            program, recipes = prepare_weights(specialisation.program, self._weights, self.scope.provider.target)
        return replace(specialisation, program=program, recipes=recipes, as_written=specialisation.program)


def _reopened(source: Source, settings: Settings, name: str) -> Operator:
    return Operator(Scope(source, settings), name)


def _description(operator: Declaration) -> dict[str, Any]:
    """What calls need to know of a declaration, as JSON, so that a warm start need not parse it."""
    return {
        "slots": [[p.name, [p.kind == "tensor", p.inout, p.optional]] for p in operator.parameters],
        "shapes": declared_shapes(operator),
        "types": _declared_types(operator),
        "outputs": [output.name for output in operator.outputs],
        "signature": operator.signature,
        "doc": operator.doc,
    }


def _declared_types(operator: Declaration) -> dict[str, tuple[str, str]]:
    """For each tensor that has one, its type or type variable, and the class of that, such as "float"."""
    classes = {type.value: "float" if type.is_float else "int" if type.is_integer else "bool" for type in Type}
    classes |= {generic.name: generic.kind for generic in operator.syntax.generics}
    tensors = {each.name for each in operator.parameters + operator.outputs if each.kind == "tensor"}
    declared = [each for each in operator.syntax.parameters + operator.syntax.outputs if each.name in tensors]
    return {each.name: (each.annotation.name, classes[each.annotation.name]) for each in declared if each.annotation}


class KernelFunction(Function):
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

    def bind(self, /, **values: Any) -> NoReturn:
        raise CallError(
            f"{self.name} is a kernel, which is compiled already; bind its operator, or use `akg build --weights`"
        )

    def _plan(self, arguments: Arguments) -> Plan:
        for parameter, (name, array) in zip(self.interface.parameters, arguments.tensors.items(), strict=False):
            if name not in arguments.literals and (type := element_type(name, array)) is not parameter.tensor.type:
                raise CallError(f"{self.name}: {name} must be {parameter.tensor.type}, not {type}")
        return Plan(self._instance, [tuple(array.shape) for array in arguments.tensors.values()], self._threads)
