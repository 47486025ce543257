"""A call as text, without its tensors. That is what a framework's traced graph holds in place of an operator."""

from __future__ import annotations

import dataclasses
import json
import os
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from akg.compiler.lock import compiling
from akg.compiler.settings import Settings
from akg.compiler.shapes import Pattern
from akg.compiler.sources import Source
from akg.compiler.specialisations import Specialisation
from akg.dsl.errors import CallError
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.types import Type
from akg.runtime.calls import Function
from akg.runtime.operators import Operator
from akg.runtime.scope import Scope

VERSION = 1  # of the text, which `torch.export.save` stores

_known: dict[str, Operator] = {}  # by their descriptions; a traced graph may outlive every other reference
_descriptions: weakref.WeakKeyDictionary[Operator, str] = weakref.WeakKeyDictionary()


class TensorKind(NamedTuple):
    """What a traced tensor shows of itself."""

    type: Type
    shape: Pattern

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.type]


@dataclass(frozen=True)
class CallSpec:
    """Its results are the new values of the `inout` parameters, and then the outputs."""

    operator: Operator
    tensors: tuple[str, ...]  # the parameters that the framework's tensors are for, in order
    values: Mapping[str, Any]  # the other arguments: attributes, numbers and lists

    @cached_property
    def text(self) -> str:
        described = {"version": VERSION, "operator": json.loads(_description(self.operator))}
        return json.dumps(described | {"tensors": self.tensors, "values": self.values}, default=_plain)

    @cached_property
    def updated(self) -> list[str]:
        return [name for name, slot in self.operator.parameters.items() if slot.inout]

    def arguments(self, tensors: Sequence[Any]) -> dict[str, Any]:
        return dict.fromkeys(self.operator.trailing) | dict(self.values) | dict(zip(self.tensors, tensors, strict=True))

    def gradient(self, wanted: Sequence[bool], seeded: Sequence[bool]) -> CallSpec:
        """For some of the tensors. It takes them all, and then the gradient of each result that is `seeded`."""
        operator = self.operator.vjp(*(name for name, is_wanted in zip(self.tensors, wanted, strict=True) if is_wanted))
        results = self.updated + self.operator.outputs
        with_seeds = filter(self.operator.may_be_float, results)
        seeds = dict(zip(with_seeds, operator.trailing[len(self.operator.trailing) :], strict=True))
        given = [seeds[result] for result, is_seeded in zip(results, seeded, strict=True) if is_seeded]
        return CallSpec(operator, (*self.tensors, *given), self.values)

    def batched(self, mapped: Sequence[bool]) -> CallSpec:
        """For a batch of calls, in which some of the tensors differ. Every `inout` must be among those."""
        names = [name for name, is_mapped in zip(self.tensors, mapped, strict=True) if is_mapped]
        return replace(self, operator=self.operator.derive("vmap", *names))

    def varying_results(self, kinds: Sequence[TensorKind], varying: Sequence[bool]) -> list[bool]:
        """For each result, whether it has a gradient with respect to any of the `varying` tensors."""
        from akg.dsl.autodiff.activity import active_tensors

        program, names = self.specialisation(kinds, marked=True).program, set(compress(self.tensors, varying))
        inputs = [each.tensor for each in program.interface.parameters if each.tensor.name in names]
        results = [each.tensor for each in program.interface.parameters if each.role != "in"]
        active = active_tensors(program.body, inputs, results, ())
        return [result in active for result in results]

    def specialisation(self, kinds: Sequence[TensorKind], marked: bool = False) -> Specialisation:
        """The Program for tensors of these kinds, from which the results' types and shapes follow."""
        placeholders = [np.broadcast_to(np.zeros((), kind.dtype), [1] * len(kind.shape)) for kind in kinds]
        arguments, given = (
            self.operator._bind((), self.arguments(placeholders)),
            dict(zip(self.tensors, kinds, strict=True)),
        )
        arguments.tensors |= given
        with compiling(self.operator.name):
            return self.operator._specialise(arguments, [tensor.shape for tensor in arguments.tensors.values()], marked)


def is_recordable(function: Function, named: Mapping[str, Any]) -> bool:
    """A kernel has no source to derive from, and `out=` writes behind a framework's back."""
    return isinstance(function, Operator) and ("out" not in named or "out" in function.parameters)


def sorted_arguments(
    operator: Operator, positional: Sequence[Any], named: Mapping[str, Any], kinds: tuple[type, ...]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays of these kinds, and the other values, each in the order of the parameters."""
    given, tensors, values = operator.named_arguments(positional, named), {}, {}
    for name, slot in operator.parameters.items():
        if slot.is_tensor and isinstance(given.get(name), kinds):
            tensors[name] = given[name]
        elif name in given:
            values[name] = given[name]
    return tensors, values


def attribute_error(operator: Operator, name: str, reason: str) -> CallError:
    cause = f"{name} is an attribute, which is fixed when the operator is compiled, but its value {reason}"
    return CallError(f"{operator.name}: {cause}; declare it as a tensor, such as `{name}: f32`")


@lru_cache(1024)
def spec_from(text: str) -> CallSpec:
    stored = json.loads(text)
    if stored.get("version") != VERSION:
        raise CallError(f"this graph holds an akg call of version {stored.get('version')}, but akg reads {VERSION}")
    description = json.dumps(stored["operator"])
    if description not in _known:
        _known[description] = _loaded(stored["operator"])
    return CallSpec(_known[description], tuple(stored["tensors"]), stored["values"])


def _description(operator: Operator) -> str:
    if operator not in _descriptions:
        scope, declared = operator.scope, operator.declared
        described = {
            "name": declared.name if declared else operator.name,
            "derivation": operator.derivation,
            "source": dataclasses.asdict(scope.source),
            "fingerprint": scope.index.fingerprint,  # so that a framework's own cache sees an edit
            "options": {k: v for k, v in dataclasses.asdict(scope.settings).items() if v != getattr(Settings, k)},
            "in_memory": None if declared else [os.getpid(), id(operator)],
        }
        _known.setdefault(description := json.dumps(described), operator)
        _descriptions[operator] = description
    return _descriptions[operator]


def _loaded(described: Mapping[str, Any]) -> Operator:
    """An operator that another process traced."""
    if described["in_memory"]:
        raise CallError(
            f"{described['name']} had bound weights when it was traced, and a saved graph holds none of them"
        )
    path, text, rules = (described["source"][field.name] for field in dataclasses.fields(Source))
    scope = Scope(Source(path, text, tuple(rules)), Settings().updated(**described["options"]))
    return reduce(lambda base, step: base.derive(*step), described["derivation"], Operator(scope, described["name"]))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | range):
        return list(value) if isinstance(value, range) else value.item()
    raise CallError(f"an argument must be a tensor, a list or a number, not {type(value).__name__}")
