"""Tells the loop nests that isl schedules whole from the loops that stay as they are written."""

from __future__ import annotations

import math

from akg.dsl.analysis.contractions import contractions_in
from akg.dsl.analysis.dependences import is_injective
from akg.dsl.budget import answer
from akg.dsl.ir.expression import Reduction
from akg.dsl.ir.program import Assign, Branch, Loop, Statement, assignments
from akg.dsl.ir.statements import is_box, reduction_of
from akg.dsl.ir.traversal import loads, walk
from akg.dsl.polyhedra import Polyhedra

_MOST_STATEMENTS = 12  # dependence analysis is quadratic in this
_LARGE_MATRIX = 4096  # elements; the time of a product with one dwarfs that of starting its kernel


def is_nest(statement: Statement) -> bool:
    """Whether isl schedules this statement whole. Any other loop stays as it is written, around tiled kernels."""
    if isinstance(statement, Assign):
        return statement.combine is not None or not is_injective(statement.axes, statement.target)
    inner = list(assignments([statement]))
    return (
        isinstance(statement, Loop)
        and len(inner) <= _MOST_STATEMENTS
        and answer(lambda: _is_affine(statement, Polyhedra()), False)
        and not any(has_contraction(each) or _applies_fixed_matrix(each) for each in inner)
    )


def _applies_fixed_matrix(statement: Assign) -> bool:
    """Whether it reduces the same large matrix in every iteration, as a recurrent layer does for a single sequence."""
    if not (statement.axes and (reduction := reduction_of(statement))):
        return False
    axes = (*statement.axes, *reduction.axes)
    own = {axis.symbol for axis in axes if axis.extent.known != 1}
    is_large = math.prod(axis.extent.known or 0 for axis in axes) >= _LARGE_MATRIX
    return is_large and any(load.symbols == own for load in loads(reduction.value))


def _is_affine(statement: Statement, polyhedra: Polyhedra) -> bool:
    match statement:
        case Assign(axes):
            return all(polyhedra.affine(axis.extent) for axis in axes)
        case Loop(axis, body):
            polyhedra.variables.add(axis.symbol)
            return bool(polyhedra.affine(axis.extent)) and all(_is_affine(inner, polyhedra) for inner in body)
    exact = "?" not in polyhedra.condition(statement.condition, unknown="?")
    return exact and all(_is_affine(inner, polyhedra) for inner in statement.then + statement.otherwise)


def follows_data(statement: Statement) -> bool:
    """Whether data decides some loop's extent or some branch in it."""
    match statement:
        case Loop(axis, body):
            return bool(loads(axis.extent)) or any(map(follows_data, body))
        case Branch(condition, then, otherwise):
            return bool(loads(condition)) or any(map(follows_data, then + otherwise))
    return False


def has_contraction(statement: Assign) -> bool:
    reductions = (node for node in walk(statement.value) if isinstance(node, Reduction))
    return any(is_box(node, statement.axes) and any(contractions_in(statement.axes, node)) for node in reductions)
