"""Finds the terms of a reduction that a condition on indices makes zero, as under a causal mask.

Tiles then skip the parts of the reduced axes that hold only such terms, and so do their producers.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from akg.dsl.analysis.contractions import contractions_in
from akg.dsl.budget import answer
from akg.dsl.ir.expression import TRUE, Apply, Cast, Constant, Expression, Load, Select, Tensor, apply, identity
from akg.dsl.ir.index import Symbol
from akg.dsl.ir.program import Assign, Program, assignments
from akg.dsl.ir.statements import is_definition, iteration_axes, reduction_of
from akg.dsl.ir.traversal import loads, substitute
from akg.dsl.polyhedra import Polyhedra

_SHORTEST = 32  # axis that is worth shortening; a small window is better unrolled whole


@dataclass(frozen=True)
class _Mask:
    """Outside `support`, a value is `fill`. If `fragile`, that assumes a finite value for its whole row."""

    support: Expression
    fill: float
    fragile: bool = False


def find_supports(program: Program) -> dict[Tensor, Expression]:
    """By the tensor that a reduction sets, a condition outside which its terms may be dropped."""
    writers = Counter(each.target.tensor for each in assignments(program.body))
    masked: dict[Tensor, tuple[Load, _Mask]] = {}
    supports = {}
    for statement in program.body:
        if not (isinstance(statement, Assign) and writers[statement.target.tensor] == 1):
            continue
        tensor, reduction = statement.target.tensor, reduction_of(statement)
        if reduction and reduction.where is not TRUE and any(contractions_in(statement.axes, reduction, filtered=True)):
            supports[tensor] = reduction.where
        mask = _Masks(masked).of(reduction.value if reduction else statement.value)
        if mask and not reduction and is_definition(statement):
            masked[tensor] = statement.target, mask
        elif mask and reduction and reduction.kind in ("sum", "max", "min") and reduction.where is TRUE:
            # A row that is not finite spoils the terms that are kept too, provided that there is one.
            harmless = not mask.fragile or answer(partial(_has_terms_everywhere, statement, mask.support), False)
            long = any(
                a.symbol in mask.support.symbols and a.extent.known not in range(_SHORTEST) for a in reduction.axes
            )
            if long and harmless and mask.fill == identity(reduction.kind, reduction.type).value:
                supports[tensor] = mask.support
    return supports


class _Masks:
    def __init__(self, masked: dict[Tensor, tuple[Load, _Mask]]) -> None:
        self.masked = masked
        self.found: dict[Expression, _Mask | None] = {}

    def of(self, value: Expression) -> _Mask | None:
        if value not in self.found:
            self.found[value] = self._find(value) if value.type.is_float else None
        return self.found[value]

    def _find(self, value: Expression) -> _Mask | None:
        match value:
            case Select(condition, _, Constant(fill)) if not loads(condition):
                return _Mask(condition, fill)
            case Select(condition, Constant(fill), _) if not loads(condition):
                return _Mask(apply("not", condition), fill)
            case Load(tensor, subscripts) if tensor in self.masked and not loads(*subscripts):
                element, mask = self.masked[tensor]
                pairs = zip(element.subscripts, subscripts, strict=True)
                places = {own.atom: given for own, given in pairs if isinstance(own.atom, Symbol)}
                return replace(mask, support=substitute(mask.support, places))
            case Cast(inner) if (found := self.of(inner)) and found.fill in (0, -math.inf):
                return found
            case Apply("exp" | "exp2", [inner]) if (found := self.of(inner)) and found.fill == -math.inf:
                return replace(found, fill=0)
            case Apply("mul", [left, right]):
                return self._product(left, right) or self._product(right, left)
            case Apply("sub" | "div" as operation, [left, right]) if found := self.of(left):
                shared = not found.support.symbols <= right.symbols
                if shared and found.fill == (0 if operation == "div" else -math.inf):
                    return replace(found, fragile=True)
        return None

    def _product(self, factor: Expression, other: Expression) -> _Mask | None:
        mask = self.of(factor)
        scaled = isinstance(other, Constant) and 0 < other.value < math.inf
        return mask if mask and (mask.fill == 0 or (mask.fill == -math.inf and scaled)) else None


def _has_terms_everywhere(statement: Assign, support: Expression) -> bool:
    axes, kept = iteration_axes(statement), [axis.symbol for axis in statement.axes]
    polyhedra = Polyhedra(axis.symbol for axis in axes)
    every = polyhedra.set(kept, polyhedra.within(axes))
    return bool(
        every.is_subset(polyhedra.set(kept, [*polyhedra.within(axes), polyhedra.condition(support, unknown="false")]))
    )
