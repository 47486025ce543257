"""Finds contractions by their accesses, and lays their operands out for a register tile or matrix unit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

from akg.dsl.analysis.panels import panels_of
from akg.dsl.analysis.work import Sizes
from akg.dsl.ir.expression import COMBINE, TRUE, Apply, Axis, Cast, Expression, Load, Reduction
from akg.dsl.ir.index import Symbol, index, total, volume
from akg.dsl.ir.program import Assign
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import cannot_fault, define, iteration_axes, reduction_of
from akg.dsl.ir.traversal import Rewriter, loads
from akg.dsl.ir.words import dots_in
from akg.dsl.target import MatrixUnit

_FEW_COLUMNS = 48  # transposing a strided left operand pays off only above this many columns
_SHARED_LINE = 8  # elements; rows that lie closer than this share cache lines
_NARROW_ROW = 128  # elements; an operand with rows this short already lies much as it would in panels


@dataclass(frozen=True)
class Contraction:
    """`left` lacks the axis `columns`, and `right` lacks `rows`."""

    rows: Axis
    columns: Axis
    left: Expression
    right: Expression


@dataclass(frozen=True)
class Prepared:
    """A contraction, among the statements that pack them and unpack its result."""

    statements: tuple[Assign, ...]
    core: Assign
    contraction: Contraction
    panels: Assign | None  # the packed `right`, to be stored in panels of the unit's width


def contractions_in(axes: tuple[Axis, ...], reduction: Reduction, filtered: bool = False) -> Iterator[Contraction]:
    """Every way to see the reduction as a contraction of two operands.

    With `filtered`, it may have a condition on indices that is the same for all columns.
    """
    if reduction.kind not in COMBINE or not (reduction.where is TRUE or (filtered and not loads(reduction.where))):
        return
    if dots := dots_in(reduction.value):
        yield from _of_dot_products(axes, reduction, dots[0])
        return
    for rows, columns in permutations(axes, 2):
        if columns.symbol in reduction.where.symbols:
            continue
        operands = list(dict.fromkeys(_operands(reduction.value, {rows.symbol, columns.symbol})))
        for left, right in permutations(operands, 2) if len(operands) == 2 else ():
            if rows.symbol in left.symbols - right.symbols and columns.symbol in right.symbols - left.symbols:
                if loads(left) and loads(right):
                    yield Contraction(rows, columns, left, right)


def _of_dot_products(axes: tuple[Axis, ...], reduction: Reduction, first: Apply) -> Iterator[Contraction]:
    """Its operands are packed already, with the columns last. The first word of each stands for all that it reads."""
    for rows in axes[:-1]:
        pair = {rows.symbol, axes[-1].symbol}
        left, right = ([x for x in loads(*first.operands[1:]) if axis.symbol in x.symbols] for axis in (rows, axes[-1]))
        if left and right and not any(pair <= load.symbols for load in loads(reduction.value)):
            yield Contraction(rows, axes[-1], left[0], right[0])


def narrows_sums(statement: Assign, product: Assign) -> bool:
    """Whether it requantises a quantised product. It is best kept with that, so that the wide sums stay on chip."""
    is_narrower = statement.target.type.bytes < product.target.type.bytes
    return is_narrower and bool(dots_in(product.value)) and not reduction_of(statement)


def _operands(value: Expression, pair: set[Symbol]) -> Iterator[Expression]:
    """The largest parts of the value that do not vary along both axes."""
    if pair <= value.symbols and isinstance(value, Apply | Cast):
        for part in dict.fromkeys(value.parts):
            yield from _operands(part, pair)
    elif value.symbols or loads(value):
        yield value


def prepare(
    statement: Assign, unit: MatrixUnit, sizes: Sizes, ranges: Ranges, rows: Axis | None = None
) -> Prepared | None:
    """Picks the orientation that wastes fewest lanes and moves least data, and adds the copies that it needs.

    With `rows`, only orientations that have those are considered.
    """
    reduction = reduction_of(statement)
    if reduction is None:
        return None
    if dots_in(reduction.value):
        options = list(contractions_in(statement.axes, reduction))
        tallest = max(reversed(options), key=lambda option: sizes.extent(option.rows), default=None)
        return Prepared((statement,), statement, tallest, None) if tallest else None
    axes = iteration_axes(statement)
    options = [
        option
        for option in map(_with_narrow_panels, contractions_in(statement.axes, reduction, unit.filters))
        if rows in (None, option.rows)
        if _can_copy(option.left, axes, ranges) or (unit.packs and _left_in_place(option, reduction))
        if _can_copy(option.right, axes, ranges) or (unit.packs and _right_in_place(option, axes, reduction, unit))
        if reduction.where is TRUE or cannot_fault(reduction.value, ranges.inside(axes))
    ]
    if not options:
        return None
    best = min(reversed(options), key=lambda option: _cost(statement, reduction, option, unit, sizes))
    if not unit.packs:
        return Prepared((statement,), statement, best, None)
    name, origin = statement.target.tensor.name, statement.origin
    left = right = None
    joins = (
        joined_runs(statement, best.right, best.columns, best.left) > 1
        and sizes.extent(best.columns) % unit.columns > 0
    )
    if not _left_in_place(best, reduction):
        left = define(f"{name}:left", _axes_of(best.left, axes), best.left, origin)
    if not _right_in_place(best, axes, reduction, unit):
        order = _last(_axes_of(best.right, axes), best.columns)
        right = define(f"{name}:right", _in_own_order(best.right, order) if joins else order, best.right, origin)
    packed = replace(best, left=left.target if left else best.left, right=right.target if right else best.right)
    value = _Swap({best.left: packed.left, best.right: packed.right})(reduction)
    if _runs_along(statement.target, best.columns):
        core, after = replace(statement, value=value), None
    else:
        core = define(f"{name}:transposed", _last(statement.axes, best.columns), value, origin)
        after = replace(statement, value=core.target)
    return Prepared(tuple(s for s in (left, right, core, after) if s), core, packed, None if joins else right)


def _with_narrow_panels(option: Contraction) -> Contraction:
    """A weight that was packed ahead is widened as it is read, which costs less than copying it again."""
    match option.right:
        case Cast(Load() as load) if _is_in_panels(load, option.columns):
            return replace(option, right=load)
    return option


def _cost(statement: Assign, reduction: Reduction, option: Contraction, unit: MatrixUnit, sizes: Sizes) -> float:
    """In multiply-adds. A copy costs about 8 for each element, and three times that if it transposes."""
    axes = iteration_axes(statement)
    rows, step = sizes.extent(option.rows), unit.columns // 2
    columns = sizes.extent(option.columns) * joined_runs(statement, option.right, option.columns, option.left)
    cost = sizes.points(axes) * (-(-columns // step) * step / columns) * max(1, unit.rows * step / (rows * columns))
    if not _right_in_place(option, axes, reduction, unit):
        straight = all(_runs_along(load, option.columns) for load in loads(option.right))
        cost += sizes.points(_axes_of(option.right, axes)) * (8 if straight else 24)
    elif isinstance(option.right, Load) and len(reduction.axes) > 1:
        # A window that crosses all the planes for each of its taps finds none of them in the first-level cache.
        cost *= 1.3 if _step(option.right, reduction.axes[-1]) > _NARROW_ROW else 1
    if not _left_in_place(option, reduction):
        cost += sizes.points(_axes_of(option.left, axes)) * (8 if _is_gathered(option.left, reduction) else 24)
    if not _runs_along(statement.target, option.columns):
        cost += sizes.points(statement.axes) * 48
    return cost * (1 + 0.1 / rows)


def joined_runs(statement: Assign, right: Expression, columns: Axis, left: Expression) -> int:
    """How many runs of columns lie end to end both in the result and in `right`, as the rows of an image do."""
    target, count = statement.target, 1
    if not (isinstance(right, Load) and columns.extent.known):
        return count
    axes = {axis.index: axis for axis in statement.axes if axis.symbol not in left.symbols}
    for n in range(1, min(len(right.subscripts), len(target.subscripts)) + 1):
        axis = axes.get(target.subscripts[-n])
        is_whole = axis and all(
            (x.subscripts[-n], x.tensor.shape[-n]) == (axis.index, axis.extent) for x in (right, target)
        )
        if not (axis and is_whole and axis.extent.known) or (n == 1) != (axis is columns):
            break
        count *= axis.extent.known if n > 1 else 1
    return count


def _in_own_order(operand: Expression, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    places = {symbol: n for load in loads(operand) for n, at in enumerate(load.subscripts) for symbol in at.symbols}
    return tuple(sorted(axes, key=lambda axis: places[axis.symbol]))


def _is_plain(load: Load, moving: set[Symbol]) -> bool:
    """Whether its subscripts are linear, but for what stays the same in the innermost loops."""
    return all(
        isinstance(atom, Symbol) or (index(atom).is_pure and moving.isdisjoint(index(atom).symbols))
        for subscript in load.subscripts
        for atom in subscript.atoms
    )


def _runs_along(load: Load, axis: Axis) -> bool:
    """Whether consecutive points of the axis are neighbours in memory."""
    if _is_in_panels(load, axis):
        return True
    moving = [s for s, size in zip(load.subscripts, load.tensor.shape, strict=True) if size.known != 1]
    return (
        bool(moving) and moving[-1].slope(axis.symbol) == 1 and all(axis.symbol not in s.symbols for s in moving[:-1])
    )


def _is_in_panels(load: Load, columns: Axis) -> bool:
    return (panels := panels_of(load)) is not None and panels.columns is columns.symbol


def _left_in_place(option: Contraction, reduction: Reduction) -> bool:
    """A block of rows is read again for each panel, so it must not be strided across distant rows of memory."""
    left = option.left
    if not (isinstance(left, Load) and _is_plain(left, {option.rows.symbol, reduction.axes[-1].symbol})):
        return False
    if _step(left, reduction.axes[-1]) > _NARROW_ROW and _step(left, option.rows) >= _SHARED_LINE:
        return False  # every element that it reads would take a cache line of its own
    return _is_gathered(left, reduction) or option.columns.extent.known in range(_FEW_COLUMNS + 1)


def _step(load: Load, axis: Axis) -> int:
    """The elements between neighbouring points of the axis, or 0 if that is no constant."""
    offset = total(at * volume(load.tensor.shape[n + 1 :]) for n, at in enumerate(load.subscripts))
    return abs(offset.slope(axis.symbol) or 0)


def _is_gathered(left: Expression, reduction: Reduction) -> bool:
    """Whether what one row of the result reads lies close together."""
    return all(
        _is_narrow(load, reduction) or any(axis.symbol in load.subscripts[-1].symbols for axis in reduction.axes)
        for load in loads(left)
    )


def _is_narrow(load: Load, reduction: Reduction) -> bool:
    """Whether the rows that the reduction steps through lie close together."""
    reduced = {axis.symbol for axis in reduction.axes}
    moving = [n for n, subscript in enumerate(load.subscripts[:-1]) if subscript.symbols & reduced]
    return volume(load.tensor.shape[moving[-1] + 1 if moving else -1 :]).known in range(_NARROW_ROW + 1)


def _right_in_place(option: Contraction, axes: tuple[Axis, ...], reduction: Reduction, unit: MatrixUnit) -> bool:
    """Packing pays only if it is read many times, spreads no window out, and brings distant rows together."""
    right, symbols = option.right, {axis.symbol for axis in axes}
    if isinstance(right, Load) and _is_in_panels(right, option.columns):
        return True
    moving = {axis.symbol for axis in (option.columns, *reduction.axes)}
    if not (isinstance(right, Load) and _is_plain(right, moving) and _runs_along(right, option.columns)):
        return False
    windowed = any(len(subscript.symbols & symbols) > 1 for subscript in right.subscripts)
    return windowed or _is_narrow(right, reduction) or option.rows.extent.known in range(2 * unit.rows + 1)


def _can_copy(operand: Expression, axes: tuple[Axis, ...], ranges: Ranges) -> bool:
    """A copy runs even when an axis that the operand lacks is empty."""
    used = _axes_of(operand, axes)
    return all(axis.extent.known for axis in axes if axis not in used) or cannot_fault(operand, ranges.inside(used))


def _axes_of(operand: Expression, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    return tuple(axis for axis in axes if axis.symbol in operand.symbols)


def _last(axes: tuple[Axis, ...], last: Axis) -> tuple[Axis, ...]:
    return (*(axis for axis in axes if axis is not last), last)


class _Swap(Rewriter):
    def __init__(self, parts: dict[Expression, Expression]) -> None:
        super().__init__()
        self.done.update(parts.items())
