"""The chain rule within one expression: from its gradient to a contribution for each element that it reads."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from akg.dsl.autodiff.activity import carriers, sources
from akg.dsl.autodiff.formulas import Formula
from akg.dsl.autodiff.guards import Guarded, negated, total
from akg.dsl.autodiff.rules import RULES
from akg.dsl.errors import CompileError
from akg.dsl.ir import marks
from akg.dsl.ir.expression import (
    TRUE,
    Apply,
    Axis,
    Cast,
    Expression,
    Kind,
    Load,
    Reduction,
    Select,
    Tensor,
    both,
    cast,
)
from akg.dsl.ir.program import Origin
from akg.dsl.ir.traversal import Replacement, tree_size, walk
from akg.dsl.sema.values import compute_type

_LARGEST_REPEATED = 12  # nodes


@dataclass(frozen=True)
class Contribution:
    """At each point of the axes, the gradient of `element` grows by `amount`. An extent may depend on earlier axes."""

    element: Load
    axes: tuple[Axis, ...]
    amount: Guarded
    origin: Origin


Store = Callable[[str, tuple[Axis, ...], Guarded], Expression]
"""Computes a value once for each point of the axes if it can, and gives what to read in its place."""


@dataclass(frozen=True)
class ChainRule:
    active: Collection[Tensor]
    store: Store
    origin: Origin
    shared_axes: tuple[Axis, ...] | None = None  # over which a long gradient is stored if it is needed several times

    def contributions(
        self, root: Expression, gradient: Guarded, axes: tuple[Axis, ...], result: Expression | None = None
    ) -> Iterator[Contribution]:
        """`result` is a cheaper way to get the root's value, if there is one."""
        arrived = {root: [gradient]}
        for node in reversed(list(walk(root))):
            if not isinstance(node, Expression) or node not in arrived or sources(node).isdisjoint(self.active):
                continue
            here = total(arrived.pop(node))
            if not node.type.is_float:
                fix = "put `stop_gradient` around the value, or declare the operator's own backward"
                raise CompileError.at(self.origin.span, "there is no gradient through the bits of a float", fix)
            if isinstance(node, Load):
                yield Contribution(node, axes, here, self.origin)
            elif isinstance(node, Reduction):
                yield from self.contributions(node.value, self._of_terms(node, here, axes), axes + node.axes)
            else:
                if axes == self.shared_axes and self._forks(node) and tree_size(here.value) > _LARGEST_REPEATED:
                    here = replace(here, value=self.store("shared", axes, here))
                for operand, part in _of_operands(node, here, result if result and node is root else node):
                    arrived.setdefault(operand, []).append(part)

    def _forks(self, node: Expression) -> bool:
        """Whether its operands pass the gradient on to different tensors, so that several statements need it."""
        return len({reached for each in carriers(node) if (reached := sources(each).intersection(self.active))}) > 1

    def _of_terms(self, reduction: Reduction, gradient: Guarded, axes: tuple[Axis, ...]) -> Guarded:
        """The gradient of each term."""

        def stored(role: str, value: Expression) -> Formula:
            return Formula(self.store(role, axes, Guarded(gradient.guard, value)))

        def over(kind: Kind, value: Expression, condition: Expression = TRUE) -> Expression:
            return Reduction(kind, reduction.axes, value, both(reduction.where, condition))

        def count(condition: Expression) -> Expression:
            return over("sum", cast(condition, reduction.type))

        term = Formula(reduction.value)
        if reduction.kind == "sum":
            slope = stored("sum", gradient.value)
        elif reduction.kind == "prod":
            is_zero = term.test("eq", 0)
            rest = Formula(over("prod", term.unless(is_zero, 1).value))
            scale, number = stored("rest", (Formula(gradient.value) * rest).value), stored("count", count(is_zero))
            # These are 0 or 1, but they are written in terms of the zeros so that second derivatives are right too.
            all_zeros = stored("zeros", over("prod", term.value, is_zero))
            other_zero = stored("zero", over("sum", term.value, is_zero)) - term
            other_zeros = other_zero.unless(number.test("ne", 2)).unless(number.test("eq", 1), 1)
            slope = (scale * all_zeros / term).unless(is_zero, scale * other_zeros)
        else:
            # Computed anew, since a term that is recomputed may differ in its last bit from the forward's.
            wins = term.test("eq", stored("best", reduction))
            share = stored("share", (Formula(gradient.value) / Formula(count(wins))).value)
            slope = share * Formula(cast(wins, reduction.type))
        return Guarded(gradient.guard, slope.value).under(reduction.where)


def _of_operands(node: Expression, gradient: Guarded, result: Expression) -> Iterator[tuple[Expression, Guarded]]:
    match node:
        case Select(condition, then, otherwise):
            yield then, gradient.under(condition)
            yield otherwise, gradient.under(negated(condition))
        case Cast(value):
            wide = compute_type(value.type) if value.type.is_float else gradient.value.type
            yield value, replace(gradient, value=cast(gradient.value, wide))
        case Apply(marks.OWN_RULE, [_, seed, *pairs]):
            seeded = Replacement(lambda part: gradient.value if part is seed else part)
            for operand, formula in zip(pairs[::2], pairs[1::2], strict=True):
                yield operand, replace(gradient, value=seeded(formula))
        case Apply(operation, operands) if operation in RULES:
            slopes = RULES[operation](*map(Formula, (gradient.value, result, *operands)))
            yield from ((x, replace(gradient, value=slope.value)) for x, slope in zip(operands, slopes, strict=True))
        case _:  # a bitcast, whose integer operand is refused in its turn
            yield from ((operand, gradient) for operand in carriers(node))
