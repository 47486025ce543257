"""A window that is guarded at the edges, in a product or a pooling, reads a padded copy.

The reduction then has no condition, so it can be computed in register tiles, which read their windows in place.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from akg.dsl.analysis.contractions import contractions_in
from akg.dsl.budget import answer
from akg.dsl.ir.expression import (
    TRUE,
    Apply,
    Axis,
    Constant,
    Expression,
    Load,
    Reduction,
    Select,
    apply,
    both,
    compare,
    constant,
    identity,
    select,
)
from akg.dsl.ir.index import Symbol, volume
from akg.dsl.ir.program import Assign, Branch, Program, Statement
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Names, cannot_fault, define, reads, reduction_of
from akg.dsl.ir.traversal import loads
from akg.dsl.polyhedra import Polyhedra
from akg.dsl.sema.bounds import extreme, not_negative
from akg.dsl.transforms.arithmetic import LARGEST_UNROLLED_WINDOW
from akg.dsl.transforms.normalise import simplify


def pad_windows(program: Program) -> Program:
    names = Names(program)
    body = [new for old in program.body for new in (isinstance(old, Assign) and _padded(old, names)) or [old]]
    return replace(program, body=tuple(body))


def _padded(statement: Assign, names: Names) -> list[Statement]:
    reduction = reduction_of(statement)
    if not reduction or statement.combine or statement.target.tensor in reads(statement):
        return []
    match reduction:
        case Reduction("sum", _, Apply("mul") as product):
            return _padded_product(statement, reduction, product, names)
        case Reduction("sum" | "max" | "min", _, Load() as load, where) if where is not TRUE:
            return _padded_pooling(statement, reduction, load, names)
    return []


def _padded_pooling(statement: Assign, reduction: Reduction, load: Load, names: Names) -> list[Statement]:
    axes, points = statement.axes + reduction.axes, volume(axis.extent for axis in reduction.axes).known or 0
    if points <= LARGEST_UNROLLED_WINDOW or not _is_window(load, reduction.where, axes):
        return []
    for axis in axes:  # a long stride or a diagonal would make the copy larger than the work
        steps = [at.slope(axis.symbol) for at in load.subscripts if axis.symbol in at.symbols]
        if len(steps) > 1 or any(step is None or abs(step) > points for step in steps):
            return []
    copy, element = _padded_copy(load, identity(reduction.kind, load.type), axes, names, statement)
    return [copy, replace(statement, value=Reduction(reduction.kind, reduction.axes, element, TRUE))]


def _padded_product(statement: Assign, reduction: Reduction, product: Apply, names: Names) -> list[Statement]:
    axes = statement.axes + reduction.axes
    for window, other in (product.operands, product.operands[::-1]):
        match window:
            case Select(condition, Load() as load, Constant(0)) if reduction.where is TRUE:
                pass
            case Load() as load if (condition := reduction.where) is not TRUE:
                pass
            case _:
                continue
        if not (_is_window(load, condition, axes) and cannot_fault(other, Ranges(axes))):
            continue
        copy, element = _padded_copy(load, constant(0, load.type), axes, names, statement)
        plain = Reduction("sum", reduction.axes, apply("mul", element, other), TRUE)
        if any(contractions_in(statement.axes, plain)):
            is_exact = reduction.where is TRUE or not other.type.is_float
            return [
                copy,
                replace(statement, value=plain),
                *([] if is_exact else _unless_finite(other, axes, statement, names)),
            ]
    return []


def _inside(load: Load) -> Expression:
    sides = zip(load.subscripts, load.tensor.shape, strict=True)
    return reduce(both, (both(compare("le", 0, at), compare("lt", at, size)) for at, size in sides))


def _is_window(load: Load, condition: Expression, axes: tuple[Axis, ...]) -> bool:
    """Whether the load slides along some dimension, and the condition holds exactly where it is in range."""
    symbols = {axis.symbol for axis in axes}
    is_linear = all(isinstance(atom, Symbol) for at in load.subscripts for atom in at.atoms)
    if loads(condition) or not is_linear or all(len(at.symbols & symbols) < 2 for at in load.subscripts):
        return False
    if any(extreme(at, axes, side) is None for at in load.subscripts for side in (-1, 1)):
        return False

    def are_equal() -> bool:
        polyhedra = Polyhedra(symbols)
        texts = [polyhedra.condition(each, unknown="?") for each in (condition, _inside(load))]
        if any("?" in text for text in texts):
            return False
        first, second = (polyhedra.set([a.symbol for a in axes], [*polyhedra.within(axes), text]) for text in texts)
        return bool(first.is_equal(second))

    return answer(are_equal, False)


def _padded_copy(
    load: Load, fill: Constant, axes: tuple[Axis, ...], names: Names, statement: Assign
) -> tuple[Assign, Load]:
    """The copy covers all that the load reaches. Also gives the element of it that stands for the load."""
    own, lows = [], []
    for position, at in enumerate(load.subscripts):
        low, high = extreme(at, axes, -1), extreme(at, axes, 1)
        assert low is not None and high is not None
        own.append(Axis(Symbol(f"@{position}"), not_negative(high - low + 1)))
        lows.append(low)
    source = Load(load.tensor, tuple(axis.index + low for axis, low in zip(own, lows, strict=True)))
    value = select(_inside(source), source, fill)
    copy = simplify(define(names.fresh(f"{load.tensor.name}.padded"), own, value, statement.origin), Ranges())
    return copy, Load(copy.target.tensor, tuple(at - low for at, low in zip(load.subscripts, lows, strict=True)))


def _unless_finite(factor: Expression, axes: tuple[Axis, ...], statement: Assign, names: Names) -> list[Statement]:
    """Zero times an infinity is NaN, where the source had no term at all. So then the statement runs as written."""
    used = tuple(axis for axis in axes if axis.symbol in factor.symbols)
    all_finite = Reduction("min", used, apply("isfinite", factor), TRUE)
    check = define(names.fresh(f"{statement.target.tensor.name}.finite"), (), all_finite, statement.origin)
    return [check, Branch(apply("not", check.target), (statement,), ())]
