"""The path of a call from Python: name the arguments, find the Plan for their types and shapes, and run it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from akg.backends.api import Backend
from akg.dsl.errors import CallError, OutOfMemory, with_suggestion
from akg.dsl.literals import convert_literal, literal_array, plain_attribute
from akg.runtime.arrays import NUMPY_VALUES, as_array
from akg.runtime.foreign import (
    announce_writes,
    check_not_narrowed,
    converter_to_kind_of,
    framework_for,
    import_once,
    is_in_dynamo,
    is_torch_tensor,
    untraced,
)
from akg.runtime.plans import Plan

_MOST_PLANS = 1024  # a Plan is quick to make again: the compiled instances are kept elsewhere


class Slot(NamedTuple):
    """A parameter, as far as a caller needs to know it."""

    is_tensor: bool
    inout: bool
    optional: bool


@dataclass(slots=True)
class Arguments:
    """A call's arguments by name, in the order of their declaration."""

    tensors: dict[str, Any] = field(default_factory=dict)
    literals: list[str] = field(default_factory=list)  # those tensors that came as lists or numbers
    attributes: dict[str, Any] = field(default_factory=dict)
    constants: list[str] = field(default_factory=list)  # those tensors that rules may take as constant
    foreign: Any = None  # the first that was another library's array
    updated: list[Any] = field(default_factory=list)  # the `inout`s that are no NumPy arrays, as they came

    @property
    def key(self) -> Hashable:
        # By their text, attributes tell 1 from 1.0 and True, and 0.0 from -0.0.
        tensors = [(name, array.dtype, array.shape) for name, array in self.tensors.items()]
        return *tensors, *self.literals, repr(self.attributes)

    def arrays_for(self, plan: Plan) -> list[Any]:
        if not self.literals:
            return list(self.tensors.values())
        return [
            convert_literal(name, array, tensor.type) if name in self.literals else array
            for (name, array), tensor in zip(self.tensors.items(), plan.inputs, strict=True)
        ]


def _miss(*arguments: Any) -> Any:
    return NotImplemented


class Function(ABC):
    """What operators and kernels share. Several threads may call one at once."""

    outputs: list[str]  # their names
    trailing: tuple[str, ...] = ()  # parameters that take the last positional arguments, whatever is left out before

    def __init__(self, name: str, slots: Mapping[str, Slot], backend: Backend) -> None:
        self.name = self.__name__ = name
        self.parameters, self._backend = slots, backend
        self._plans: dict[Hashable, Plan] = {}
        self._fast: Callable[..., Any] = _miss  # the native path of the latest call that gave only arrays, by position

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        if is_in_dynamo():
            from akg.runtime.torch_operators import call_under_dynamo

            return call_under_dynamo(self, positional, named)
        try:
            if not named and (result := self._fast(*positional)) is not NotImplemented:
                return result
            return untraced(Function._dispatch)(self, positional, named)
        except MemoryError as error:
            raise OutOfMemory(f"{self.name}: {str(error) or 'out of memory'}") from None

    def __deepcopy__(self, memo: dict[int, Any]) -> Function:
        """Like any function, it is shared by the copies of a model that holds it."""
        return self

    @abstractmethod
    def _plan(self, arguments: Arguments) -> Plan:
        """Compiles if need be. Raises CallError if the arguments don't fit."""

    def _dispatch(self, positional: Sequence[Any], named: dict[str, Any]) -> Any:
        framework = framework_for((*positional, *named.values()))
        return framework.call(self, positional, named) if framework else self.run(positional, named)

    def run(self, positional: Sequence[Any], named: dict[str, Any]) -> Any:
        """A call on the arguments' memory, which no framework records."""
        out = None if "out" in self.parameters else named.pop("out", None)
        arguments = self._bind(positional, named)
        plan = self._cached_plan(arguments)
        if plan.fast and not named and not arguments.attributes and len(positional) == len(arguments.tensors):
            self._fast = plan.fast
        outputs = out if isinstance(out, tuple | list) else [] if out is None else [out]
        inputs, destinations = arguments.arrays_for(plan), [self._destination("out=", output) for output in outputs]
        if arguments.updated or outputs:
            announce_writes([*arguments.updated, *outputs])
        if out is not None:
            plan.run(inputs, destinations)
        elif arguments.foreign is None:
            return plan.run(inputs)
        else:
            outputs = self._foreign_results(plan, inputs, arguments.foreign)
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def _cached_plan(self, arguments: Arguments) -> Plan:
        if (plan := self._plans.get(key := arguments.key)) is None:
            plan = self._plan(arguments)
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            self._plans[key] = plan
        return plan

    def _foreign_results(self, plan: Plan, inputs: Sequence[Any], model: Any) -> list[Any]:
        """Runs the plan, and gives its outputs as arrays of the model's library."""
        if is_torch_tensor(model) and all(type(array) is np.ndarray for array in inputs):
            tensors: list[Any] = import_once("akg.runtime.torch_results").run_into_tensors(plan, inputs)
            return tensors
        result = plan.run(inputs)
        results = list(result) if isinstance(result, tuple) else [] if result is None else [result]
        for (tensor, _), array in zip(plan.outputs, results, strict=True):
            check_not_narrowed(f"{self.name}: {tensor.name}", array, model)
        return list(map(convert, results)) if (convert := converter_to_kind_of(model)) else results

    def named_arguments(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        last = [name for name in self.trailing if name not in named]
        first = [name for name in self.parameters if name not in self.trailing]
        if len(positional) > (most := len(first) + len(last)):
            limit = f"{most} argument{'s' * (most != 1)}"
            raise CallError(f"{self._usage()} takes at most {limit}, but was given {len(positional)}")
        if len(positional) < len(last):
            raise CallError(f"{self._usage()} needs a value for {last[-1]}")
        given = dict(zip(first[: len(positional) - len(last)] + last, positional, strict=False))
        for name, value in named.items():
            if name in given:
                raise CallError(f"{self._usage()} was given {name} twice")
            if name not in self.parameters:
                raise CallError(with_suggestion(f"{self._usage()} has no parameter {name}", name, self.parameters))
            given[name] = value
        return given

    def _bind(self, positional: Sequence[Any], named: Mapping[str, Any], is_partial: bool = False) -> Arguments:
        given = self.named_arguments(positional, dict.fromkeys(self.trailing) | dict(named) if is_partial else named)
        arguments = Arguments()
        for name, (is_tensor, inout, optional) in self.parameters.items():
            if name not in given or (is_tensor and given[name] is None):
                if not optional and (name in given or not is_partial):
                    raise CallError(f"{self._usage()} needs a value for {name}")
            elif not is_tensor:
                arguments.attributes[name] = plain_attribute(name, given[name])
            elif type(value := given[name]) is np.ndarray:
                arguments.tensors[name] = value
            elif (array := self._destination(name, value) if inout else as_array(name, value, self._backend)) is None:
                arguments.tensors[name] = literal_array(name, value)
                arguments.literals.append(name)
            else:
                arguments.tensors[name] = array
                arguments.updated += [value] * inout
                if arguments.foreign is None and not isinstance(value, NUMPY_VALUES):
                    arguments.foreign = value
        return arguments

    def _destination(self, name: str, value: Any) -> Any:
        if isinstance(value, np.generic) or (array := as_array(name, value, self._backend, is_written=True)) is None:
            raise CallError(f"{self.name}: {name} is written to, so it must be an array, not {type(value).__name__}")
        return array

    def _usage(self) -> str:
        return f"{self.name}({', '.join(self.parameters)})"
