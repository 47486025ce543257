"""A `rewrite` declaration, with the unit in which its names are resolved."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from akg.dsl.sema.builtin_names import IS_CONSTANT
from akg.dsl.sema.names import callees_in, reachable_from
from akg.dsl.sema.units import DeclaredOperator, SourceUnit
from akg.dsl.syntax import nodes


@dataclass(frozen=True, eq=False)
class RewriteRule:
    syntax: nodes.Rewrite
    unit: SourceUnit

    @cached_property
    def callees(self) -> frozenset[DeclaredOperator]:
        """Every operator that the right side reaches."""
        return frozenset().union(*(reachable_from(callee) for callee in callees_in(self.unit, self.syntax.replacement)))

    @cached_property
    def matches_one_call(self) -> bool:
        """Whether its pattern looks no further back than the operands of one call."""
        inner = nodes.walk(*nodes.children(self.syntax.pattern))
        return not any(isinstance(node, nodes.Call | nodes.Operation) for node in inner)

    @cached_property
    def is_for_constants(self) -> bool:
        """Whether it is the library's, and its guard asks for a constant."""
        calls = nodes.walk(self.syntax.guard) if self.syntax.guard and self.unit.is_library else ()
        return any(isinstance(node, nodes.Call) and node.name == IS_CONSTANT for node in calls)
