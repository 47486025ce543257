"""Tiles a nest along the dimensions of its tensors, and runs the tiles in parallel or in wavefronts.

A hyperplane is one linear function for each statement. Loops over hyperplanes may be tiled if no dependence has a
negative distance along any of them, and one is parallel if every distance is zero. A stencil's distances are small
constants, so skewing by its time loop and shifting its statements makes them all non-negative.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import product, takewhile

from akg.dsl.analysis.dependences import reads_of
from akg.dsl.ir.expression import Load
from akg.dsl.ir.index import ZERO, Index, Symbol, index, total
from akg.dsl.schedule.loops import Instances
from akg.dsl.schedule.nests import Hyperplane, Nest, Pair

Rows = dict[Instances, list[Index]]

# Skewed tiles cut each statement's loops into many pieces, and beyond three dimensions of space they miss the cache.
_MOST_SKEWED_STATEMENTS, _MOST_SKEWED_DIMENSIONS = 4, 4
_DEEPEST_BAND = 3  # time and two dimensions of space; the rows of a third stay whole
_STEEPEST_SKEW = 4

# A skewed tile's rows fill several vectors, and all of them stay in the second-level cache from step to step.
_ROW_BYTES, _ROWS, _STEPS = 2048, 16, 20
_FEWEST_STRIPS = 4  # a matrix that is narrower than this many rows of a tile is shared out in thinner strips
_STRIDED_ROW = 8  # points of an innermost axis that has a long stride: as many lines as a set of the cache holds


def tile_loops(nest: Nest) -> Rows:
    """The values of the loops over tiles at each statement's points. Within a tile, source order stands."""
    statements = list(nest.statements)
    depth = max(len(s.dimensions) for s in statements)
    planes = list(_hyperplanes(nest)) if depth > 1 else []
    row = _ROW_BYTES // max(statement.target.type.bytes for statement in nest.statements.values())

    if parallel := [shifted for plane in planes if (shifted := _parallel(nest, plane))]:
        widths = [each.target.tensor.shape[-1].known for each in nest.statements.values() if each.target.tensor.shape]
        if all(width in range(_FEWEST_STRIPS * row) for width in widths):
            row //= _FEWEST_STRIPS
        across = row if any(_runs_along_memory(nest, s) for s in statements) else _STRIDED_ROW
        return {s: [plane[s] // (across if _is_innermost(plane) else 1) for plane in parallel] for s in statements}

    band: list[Hyperplane] = []
    for plane in planes if len(statements) <= _MOST_SKEWED_STATEMENTS and depth <= _MOST_SKEWED_DIMENSIONS else ():
        if len(band) < _DEEPEST_BAND and (skewed := _skewed(nest, plane, band)):
            band.append(skewed)
    if len(band) < 2:
        return {s: [] for s in statements}
    sizes = [row if _is_innermost(plane) else _ROWS if n else _STEPS for n, plane in enumerate(band)]
    tiles = {s: [plane[s] // size for plane, size in zip(band, sizes, strict=True)] for s in statements}
    return {s: [*values[:-2], values[-2] + values[-1], values[-1]] for s, values in tiles.items()}


def _hyperplanes(nest: Nest) -> Iterator[Hyperplane]:
    """One for each dimension of the deepest statement: the subscript that it moves in the target, or else itself."""
    anchor = max(reversed(nest.statements), key=lambda s: len(s.dimensions))
    subscripts = [s for s in nest.statements[anchor].target.subscripts if _is_linear(s)]
    for n, dimension in enumerate(anchor.dimensions):
        start = index(dimension)
        for subscript in subscripts:
            sign = subscript.coefficient(dimension)
            if abs(sign) == 1 and subscript.symbols.isdisjoint(anchor.dimensions[n + 1 :]):
                start = total(index(d) * subscript.coefficient(d) for d in anchor.dimensions) * sign
        plane, reached = {anchor: start}, [anchor]
        for known in reached:
            for other in nest.statements:
                if other not in plane and (function := next(_counterparts(nest, known, plane[known], other), None)):
                    plane[other] = function - function.constant
                    reached.append(other)
        yield {s: plane.get(s, ZERO) for s in nest.statements}


def _counterparts(nest: Nest, known: Instances, function: Index, other: Instances) -> Iterator[Index]:
    """Functions of the other statement that equal this one where the two touch the same element."""
    loops = [nest.axes[s][: len(nest.axes[s]) - len(nest.statements[s].axes)] for s in (known, other)]
    shared = sum(takewhile(bool, (a is b for a, b in zip(*loops, strict=False))))
    own = known.dimensions[shared:]
    if function.symbols.isdisjoint(own):
        yield function
    (target, *reads), (their_target, *their_reads) = _touched(nest, known), _touched(nest, other)
    for mine, theirs in (*product([target, *reads], [their_target]), *product([target], their_reads)):
        if mine.tensor is theirs.tensor:
            for a, b in zip(mine.subscripts, theirs.subscripts, strict=True):
                for sign in (1, -1) if _is_linear(a) and _is_linear(b) else ():
                    if (offset := function - a * sign).symbols.isdisjoint(own):
                        yield b * sign + offset


def _touched(nest: Nest, instances: Instances) -> list[Load]:
    statement = nest.statements[instances]
    return [statement.target, *(load for load, inner, _ in reads_of(statement) if not inner)]


def _is_linear(value: Index) -> bool:
    return all(len(factors) == 1 and isinstance(factors[0], Symbol) for factors, _ in value.terms)


def _parallel(nest: Nest, plane: Hyperplane) -> Hyperplane | None:
    """The hyperplane with its statements shifted so that every distance is zero, if they can be."""
    gaps: dict[Pair, float] = {}
    for (source, sink), (lowest, highest) in nest.distances(plane).items():
        for pair, gap in (((source, sink), -lowest), ((sink, source), highest)):
            gaps[pair] = max(gap, gaps.get(pair, gap))
    return _shifted(plane, gaps)


def _skewed(nest: Nest, plane: Hyperplane, band: list[Hyperplane]) -> Hyperplane | None:
    """The hyperplane plus the least multiples of those in the band that leave no distance negative."""
    for factors in sorted(product(range(_STEEPEST_SKEW + 1), repeat=len(band)), key=lambda f: f[::-1]):
        if sum(factors[1:]) > 1:  # only time needs a steep skew
            break
        skewed = {s: plane[s] + total(outer[s] * n for outer, n in zip(band, factors, strict=True)) for s in plane}
        if shifted := _shifted(skewed, {pair: -lowest for pair, (lowest, _) in nest.distances(skewed).items()}):
            return shifted
    return None


def _shifted(plane: Hyperplane, gaps: Mapping[Pair, float]) -> Hyperplane | None:
    """With the least constants that put the second of each pair at least its gap after the first (Bellman-Ford)."""
    if math.inf in gaps.values():
        return None
    shifts = dict.fromkeys(plane, 0)
    for _ in range(len(plane) + 1):
        before = dict(shifts)
        for (first, second), gap in gaps.items():
            shifts[second] = max(shifts[second], shifts[first] + int(gap))
        if shifts == before:
            return {s: function + shifts[s] for s, function in plane.items()}
    return None


def _is_innermost(plane: Hyperplane) -> bool:
    """Whether it follows some statement's innermost axis, and so gives a tile its contiguous rows."""
    return any(s.dimensions and function.coefficient(s.dimensions[-1]) for s, function in plane.items())


def _runs_along_memory(nest: Nest, instances: Instances) -> bool:
    """Whether the statement's innermost axis moves along the rows of its target."""
    subscripts = nest.statements[instances].target.subscripts
    return any(axis in last.symbols for axis in instances.dimensions[-1:] for last in subscripts[-1:])
