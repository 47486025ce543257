"""The names in scope within one use of an operator."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Final, TypeAlias

from akg.dsl.elaborate.builder import ProgramBuilder
from akg.dsl.elaborate.lifting import Anchor
from akg.dsl.errors import Span, suggestion
from akg.dsl.ir.expression import Load
from akg.dsl.ir.index import Site
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import AlreadyReported, SourceError
from akg.dsl.sema.rewrite_rules import RewriteRule
from akg.dsl.sema.units import DeclaredOperator, SourceUnit
from akg.dsl.sema.values import Shape, SourceValue, TensorVariable
from akg.dsl.syntax import nodes


class Failed(Enum):
    """What a name is bound to if its definition had an error, so that its uses report no further errors."""

    FAILED = auto()


class NeedsStatements(Exception):
    """An operator that is applied to single elements has a loop that cannot be unrolled into one expression."""


FAILED: Final = Failed.FAILED
Binding: TypeAlias = "SourceValue | TensorVariable | Failed"
_GLOBALS: dict[str, SourceValue] = {"pi": math.pi, **{type.value: type for type in Type}}


@dataclass(frozen=True)
class CallFrame:
    builder: ProgramBuilder
    unit: SourceUnit  # where operators are looked up
    names: ChainMap[str, Binding] = field(default_factory=ChainMap)
    stack: tuple[DeclaredOperator, ...] = ()
    rules: tuple[RewriteRule, ...] = ()
    on_rewrite: Callable[[str, Span], None] | None = None
    on_value: Callable[[nodes.Node, Binding], None] | None = None  # for an editor; a callee's frame has none
    is_elementwise: bool = False  # within an element statement or a reduction
    is_inlined: bool = False  # within an operator that is applied to single elements, and so becomes one expression
    dots: Shape = ()  # the multi-index that `...` stands for
    outputs: tuple[str, ...] = ()
    running: Load | None = None  # the flag that a `break` clears, if the innermost loop has one
    anchor: Anchor | None = None  # of the element statement or reduction around this

    def lookup(self, name: str) -> SourceValue | TensorVariable:
        if name not in self.names and name not in _GLOBALS:
            close = suggestion(name, [*self.names, *_GLOBALS, "inf", "nan", "None", "true", "false"])
            if self.is_elementwise:
                hint = f"if it is an index, put it in the target or reduce it: `sum(... for {name})`"
                raise SourceError(f"`{name}` is not defined", f"{close} Or, {hint}" if close else hint)
            raise SourceError(f"`{name}` is not defined", close)
        if (value := self.names.get(name, _GLOBALS.get(name))) is FAILED:
            raise AlreadyReported
        return value

    def site(self, span: Span, tensor: str, dimension: int) -> Site:
        """Where a run-time check is reported. For a check in the library, that is the user's line that leads to it."""
        if self.stack and self.builder.calls and (first := self.builder.calls[0].span) and not first.line:
            return Site(first, f"{tensor} in {self.stack[0].name}", dimension)  # a node of a Graph made the call
        own = [n for n, operator in enumerate(self.stack) if not operator.unit.is_library]
        if not own or own[-1] == len(self.stack) - 1:
            return Site(span, tensor, dimension)
        caller, callee = self.stack[own[-1] : own[-1] + 2]
        lines = [call.span for call in self.builder.calls if call.span and call.span.file == caller.span.file]
        return Site(lines[-1] if lines else span, f"{tensor} in {callee.name}", dimension)

    def nested(self) -> CallFrame:
        return replace(self, names=self.names.new_child())

    def for_elements(self) -> CallFrame:
        """The frame of an element statement or a reduction that starts here."""
        anchor = self.anchor or Anchor(self.builder.statements, self.builder.domain)
        return replace(self.nested(), is_elementwise=True, anchor=anchor)

    def rebind(self, name: str, value: Binding) -> None:
        """Changes a name in the scope that defines it."""
        next((scope for scope in self.names.maps if name in scope), self.names)[name] = value
