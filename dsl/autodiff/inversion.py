"""Inverts an access with isl: from an element to the points that read it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import islpy as isl

from akg.dsl.budget import answer
from akg.dsl.ir.expression import Axis, Expression, compare
from akg.dsl.ir.index import Index, Symbol
from akg.dsl.ir.traversal import substitute
from akg.dsl.polyhedra import Polyhedra, Set


@dataclass(frozen=True)
class Inverse:
    """At each point of the `free` axes where the conditions hold, the other axes take the values in `solved`."""

    solved: dict[Symbol, Index]
    free: tuple[Axis, ...]
    conditions: list[Expression]


def invert(subscripts: Sequence[Index], axes: Sequence[Axis], element: Sequence[Axis]) -> Inverse | None:
    """Solves `subscripts == element` for as many of the axes as it determines. None if that is not affine."""
    if not all(subscript.is_pure for subscript in subscripts):
        return None
    own = {axis.index: axis for axis in axes}
    solved: dict[Symbol, Index] = {}
    equations = []
    for subscript, wanted in zip(subscripts, element, strict=True):
        if (axis := own.get(subscript)) and axis.symbol not in solved:
            solved[axis.symbol] = wanted.index
        elif wanted.extent.known != 1:
            equations.append(subscript - wanted.index)
    equations = [substitute(equation, solved) for equation in equations]
    others = [Axis(axis.symbol, substitute(axis.extent, solved)) for axis in axes if axis.symbol not in solved]
    unknowns = [axis for axis in others if any(axis.symbol in equation.symbols for equation in equations)]
    if unknowns:
        found = answer(lambda: _solve(equations, unknowns, element), None)
    else:
        found = Inverse({}, (), [compare("eq", equation, 0) for equation in equations])
    if found is None:
        return None
    in_range = [compare("lt", solved[axis.symbol], axis.extent) for axis in axes if axis.symbol in solved]
    solved |= found.solved
    free = [Axis(axis.symbol, substitute(axis.extent, solved)) for axis in others if axis.symbol not in solved]
    for position, axis in enumerate(free):
        if any(later.symbol in axis.extent.symbols for later in free[position:]):
            return None
    return Inverse(solved, tuple(free), found.conditions + [substitute(each, solved) for each in in_range])


def _solve(equations: list[Index], unknowns: list[Axis], element: Sequence[Axis]) -> Inverse | None:
    """The longest axes are solved for first, which leaves a window's short axes to be summed over."""
    affine = Polyhedra(axis.symbol for axis in (*unknowns, *element)).affine
    if not all(map(affine, [*equations, *(axis.extent for axis in unknowns)])):
        return None
    polyhedra = Polyhedra()
    constraints = [f"{polyhedra.affine(equation)} = 0" for equation in equations]
    constraints += polyhedra.within([*element, *unknowns])

    def points(chosen: list[Axis]) -> Set:
        return polyhedra.set([axis.symbol for axis in chosen], constraints)

    chosen: list[Axis] = []
    for axis in sorted(unknowns, key=lambda axis: (axis.extent.known is not None, -(axis.extent.known or 0))):
        if points([*chosen, axis]).is_singleton():
            chosen.append(axis)
    solutions = points(chosen)
    if not chosen or solutions.is_empty():
        return None
    given = [*element, *(axis for axis in unknowns if axis not in chosen)]
    if any(axis.symbol in other.extent.symbols for axis in chosen for other in given):
        return None
    context = polyhedra.set([], polyhedra.within(given)).params().align_params(solutions.params().get_space())
    build, solution = isl.AstBuild.from_context(solutions.params()), solutions.lexmin_pw_multi_aff()
    values = [polyhedra.read_index(build.expr_from_pw_aff(solution.get_pw_aff(n))) for n in range(len(chosen))]
    condition = polyhedra.read_set(solutions.params().compute_divs().gist(context).coalesce())
    return Inverse({axis.symbol: value for axis, value in zip(chosen, values, strict=True)}, (), [condition])
