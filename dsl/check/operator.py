"""An operator as it is declared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from akg.dsl.check.faults import Misfit
from akg.dsl.errors import CallError, Span, suggestion
from akg.dsl.ir.types import Type
from akg.dsl.syntax import nodes

if TYPE_CHECKING:
    from akg.dsl.check.unit import Unit

CLASSES: dict[str, Callable[[Type], bool]] = {
    "float": lambda type: type.is_float,
    "int": lambda type: type.is_integer,
    "number": lambda type: type is not Type.BOOL,
    "any": lambda type: True,
}


def default_type(kind: str) -> Type:
    return Type.I64 if kind == "int" else Type.F32


def is_attribute(parameter: nodes.Parameter) -> bool:
    if not (annotation := parameter.annotation):
        return False
    return annotation.name == "ints" or (
        annotation.name in ("int", "float", "bool", "str") and annotation.shape is None
    )


def has_dots(operator: nodes.Operator) -> bool:
    return any(isinstance(part, nodes.Dots) for part in nodes.walk(*operator.parameters))


def name_arguments(names: Sequence[str], positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    if len(positional) > len(names):
        raise Misfit(f"there are {len(positional)} arguments, but the parameters are ({', '.join(names)})")
    for name in named:
        if name not in names:
            raise Misfit(f"there is no parameter `{name}`", suggestion(name, names))
        if names.index(name) < len(positional):
            raise Misfit(f"`{name}` is given twice")
    return {**dict(zip(names, positional, strict=False)), **named}


@dataclass(frozen=True)
class Declared:
    """A parameter or an output."""

    name: str
    kind: Literal["tensor", "attribute"]
    inout: bool
    optional: bool
    text: str


def _declared(parameter: nodes.Parameter) -> Declared:
    kind: Literal["tensor", "attribute"] = "attribute" if is_attribute(parameter) else "tensor"
    text = "inout " * parameter.inout + nodes.text_of(parameter)
    return Declared(parameter.name, kind, parameter.inout, parameter.default is not None, text)


@dataclass(frozen=True, eq=False)
class Operator:
    syntax: nodes.Operator
    doc: str
    unit: Unit

    @property
    def name(self) -> str:
        return self.syntax.name

    @property
    def span(self) -> Span:
        return self.syntax.span

    @cached_property
    def parameters(self) -> tuple[Declared, ...]:
        return tuple(map(_declared, self.syntax.parameters))

    @cached_property
    def outputs(self) -> tuple[Declared, ...]:
        return tuple(map(_declared, self.syntax.outputs))

    @property
    def signature(self) -> str:
        generics = ", ".join(f"{generic.name}: {generic.kind}" for generic in self.syntax.generics)
        inputs, outputs = (", ".join(each.text for each in side) for side in (self.parameters, self.outputs))
        return f"{self.name}{generics and f'[{generics}]'}({inputs}){outputs and f' -> ({outputs})'}"

    def bind(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a call by name, in the order of the parameters."""
        try:
            given = name_arguments([parameter.name for parameter in self.parameters], positional, named)
            for parameter in self.parameters:
                if parameter.name not in given and not parameter.optional:
                    raise Misfit(f"the argument `{parameter.text}` is missing")
        except Misfit as misfit:
            raise self.refusal(misfit) from None
        return {parameter.name: given[parameter.name] for parameter in self.parameters if parameter.name in given}

    def refusal(self, misfit: Misfit) -> CallError:
        return CallError(f"{self.name}: {misfit.cause}" + (f"; {misfit.fix}" if misfit.fix else ""))

    @cached_property
    def reassigned(self) -> frozenset[str]:
        """The names that the body writes in more than one place."""
        writes = Counter(target.name for target in nodes.writes_in(*self.syntax.body))
        return frozenset(name for name, count in writes.items() if count > 1)

    @cached_property
    def callees(self) -> tuple[Operator, ...]:
        from akg.dsl.check.names import callees_in

        return tuple(dict.fromkeys(callees_in(self.unit, self.syntax)))

    @cached_property
    def reached(self) -> dict[Operator, None]:
        """Itself, and every operator that it calls, however indirectly."""
        found = {self: None}
        pending = [self]
        while pending:
            new = [callee for callee in pending.pop().callees if callee not in found]
            found |= dict.fromkeys(new)
            pending += new
        return found
