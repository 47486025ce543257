"""Access relations, and the questions about one statement that they answer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from akg.dsl.budget import answer
from akg.dsl.ir.expression import Axis, Expression, Load
from akg.dsl.ir.index import Index, Symbol
from akg.dsl.ir.program import Assign
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.traversal import guarded_loads
from akg.dsl.polyhedra import Map, Polyhedra

Access = tuple[Load, tuple[Axis, ...], Expression]
"""A load, the reduction axes around it, and the condition under which it happens."""


def accesses(*roots: Expression | Index) -> Iterator[Access]:
    return iter(guarded_loads(*roots))


def reads_of(statement: Assign) -> list[Access]:
    """What it reads to find its values and its targets, not counting the element that `combine` updates."""
    return list(accesses(statement.value, *statement.target.subscripts))


def relation(
    polyhedra: Polyhedra,
    dimensions: Sequence[Symbol],
    access: Access,
    domain: Iterable[str],
    labels: tuple[str, str] = ("", ""),
) -> Map:
    """From the points of a domain to the elements that they may touch."""
    load, inner, guard = access
    polyhedra.variables.update(axis.symbol for axis in inner)
    constraints = [*domain, *polyhedra.within(inner), polyhedra.condition(guard)]
    return polyhedra.map(dimensions, load.subscripts, constraints, labels)


def is_injective(axes: Sequence[Axis], target: Load) -> bool:
    """Whether it is proven that no two points share an element."""
    symbols = [axis.symbol for axis in axes]
    own = [(subscript, subscript.symbols.intersection(symbols)) for subscript in target.subscripts]
    if all(any(used == {symbol} and subscript.slope(symbol) for subscript, used in own) for symbol in symbols):
        return True
    polyhedra = Polyhedra(symbols)
    return answer(lambda: bool(polyhedra.map(symbols, target.subscripts, polyhedra.within(axes)).is_injective()), False)


def overwrites_its_input(statement: Assign, ranges: Ranges) -> bool:
    """Whether one point of the statement may write an element that another reads."""
    target = statement.target
    rereads = [access for access in reads_of(statement) if access[0].tensor is target.tensor]
    if not rereads or not statement.axes:
        return False
    if all(load is target for load, _, _ in rereads) and is_injective(statement.axes, target):
        return False
    return answer(lambda: _meets_other_points(statement, rereads, ranges), True)


def _meets_other_points(statement: Assign, rereads: list[Access], ranges: Ranges) -> bool:
    symbols = [axis.symbol for axis in statement.axes]
    polyhedra = Polyhedra(symbols)
    domain = polyhedra.within(ranges.axes + statement.axes)
    written = polyhedra.map(symbols, statement.target.subscripts, domain)
    itself = written.domain().identity()
    return any(
        not relation(polyhedra, symbols, access, domain).apply_range(written.reverse()).is_subset(itself)
        for access in rereads
    )
