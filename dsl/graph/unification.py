"""Finds what a graph's sizes stand for in one instance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from akg.dsl.ir.expression import Apply, index_of, is_index
from akg.dsl.ir.graph import Graph
from akg.dsl.ir.index import ZERO, Index, Symbol, index, symbol
from akg.dsl.ir.traversal import substitute
from akg.dsl.sema.diagnostics import ArgumentMismatch, listed


def unify_sizes(
    graph: Graph, shapes: Sequence[Sequence[int | str]]
) -> tuple[dict[Symbol, Index], list[tuple[Index, ...]]]:
    """A value for each of the graph's sizes, and the inputs' shapes.

    Dynamic sizes that the graph needs to be equal become one, so that the optimiser sees equal extents as equal.
    """
    given = [tuple(symbol(f"{size}.") if isinstance(size, str) else index(size) for size in shape) for shape in shapes]
    equations: list[tuple[Index, Index]] = []
    for tensor, shape in zip(graph.inputs, given, strict=True):
        if len(shape) != len(tensor.shape):
            raise ArgumentMismatch(f"{tensor.name} must have the shape {listed(tensor.shape)}, not {listed(shape)}")
        equations += zip(tensor.shape, shape, strict=True)
    sizes = _solve(graph.sizes, equations)
    dynamic: dict[Symbol, Index] = {}
    for declared, actual in [*equations, *_equalities(graph)]:
        difference = substitute(substitute(declared - actual, sizes), dynamic)
        candidates = sorted(difference.symbols, key=lambda each: each.name, reverse=True)
        if unknown := next((each for each in candidates if difference.slope(each) in (1, -1)), None):
            value = index(unknown) - difference * difference.coefficient(unknown)
            if value.atom or (value.known or 0) > 0:
                dynamic = {old: substitute(new, {unknown: value}) for old, new in dynamic.items()} | {unknown: value}
    # The dot kept the dynamic sizes apart from the graph's own, which are all gone now.
    plain = {Symbol(f"{size}."): symbol(size) for shape in shapes for size in shape if isinstance(size, str)}

    def final(size: Index) -> Index:
        return substitute(substitute(size, dynamic), plain)

    return {name: final(size) for name, size in sizes.items()}, [tuple(map(final, shape)) for shape in given]


def _solve(unknowns: Sequence[Symbol], equations: Sequence[tuple[Index, Index]]) -> dict[Symbol, Index]:
    """Takes each size from a dimension where it stands alone, or else from one that is linear in it."""
    sizes: dict[Symbol, Index] = {}
    ordered = sorted(equations, key=lambda pair: (pair[0].atom is None, pair[1].known is None))
    for declared, actual in ordered * len(unknowns):
        if len(missing := declared.symbols - sizes.keys()) == 1:
            [size] = missing
            if slope := (form := substitute(declared, sizes)).slope(size):
                sizes[size] = (actual - substitute(form, {size: ZERO})) // slope
    if unsolved := [size.name for size in unknowns if size not in sizes]:
        raise ArgumentMismatch(f"the size {unsolved[0]} does not follow from the arguments' shapes")
    return sizes


def _equalities(graph: Graph) -> Iterator[tuple[Index, Index]]:
    for precondition in graph.preconditions:
        match precondition.condition:
            case Apply("eq", [left, right]) if is_index(left) and is_index(right):
                yield index_of(left), index_of(right)
