"""Tiles a nest along the directions that isl's scheduler finds, and runs the tiles in parallel or in wavefronts."""

from __future__ import annotations

from typing import Any

import islpy as isl

from akg.dsl.ir.index import Index, index, total
from akg.dsl.polyhedra import CONTEXT
from akg.dsl.schedule.loops import Instances
from akg.dsl.schedule.nests import Nest

Rows = dict[Instances, list[Index]]

# isl's scheduler has no time limit, and can take minutes on a larger problem or on one with `//` and `%`.
_MOST_STATEMENTS, _MOST_DIMENSIONS = 4, 4

# A skewed tile's rows fill several vectors, and all of them stay in the second-level cache from step to step.
_ROW_BYTES, _ROWS, _STEPS = 2048, 16, 20
_STREWN_ROW = 8  # points of an innermost axis that leaps through memory: as many lines as a set of the cache holds


def tile_loops(nest: Nest) -> Rows:
    """The values of the loops over tiles at each statement's points. Within a tile, source order stands."""
    none: Rows = {instances: [] for instances in nest.statements}
    if len(none) > _MOST_STATEMENTS or not 2 <= max(len(s.dimensions) for s in none) <= _MOST_DIMENSIONS:
        return none
    dependences = nest.dependences
    if any(word in str(dependences) for word in ("floor", "mod", "exists")):
        return none
    CONTEXT.set_schedule_treat_coalescing(0)
    CONTEXT.set_schedule_max_coefficient(4)
    CONTEXT.set_schedule_maximize_band_depth(1)
    problem = isl.ScheduleConstraints.on_domain(nest.source_order.get_domain())
    problem = problem.set_validity(dependences).set_proximity(dependences).set_coincidence(dependences)
    try:
        band = problem.compute_schedule().get_root().child(0)
    except isl.Error:  # no schedule has such small coefficients
        return none
    if band.get_type() != isl.schedule_node_type.band or not band.band_get_permutable():
        return none
    members = _members(nest, band)
    if members is None:
        return none

    count = band.band_n_member()
    row = _ROW_BYTES // max(statement.target.type.bytes for statement in nest.statements.values())
    # The member that follows the innermost axis gives a tile its contiguous rows.
    along = [any(s.dimensions and members[s][n].coefficient(s.dimensions[-1]) for s in members) for n in range(count)]
    if parallel := [n for n in range(count) if band.band_member_get_coincident(n)]:
        across = row if any(_runs_along_memory(nest, s) for s in members) else _STREWN_ROW
        return {s: [values[n] // (across if along[n] else 1) for n in parallel] for s, values in members.items()}
    if count < 2:
        return none
    sizes = [row if along[n] else _ROWS if n else _STEPS for n in range(count)]
    tiles = {s: [value // size for value, size in zip(values, sizes, strict=True)] for s, values in members.items()}
    return {s: [*values[:-2], values[-2] + values[-1], values[-1]] for s, values in tiles.items()}


def _runs_along_memory(nest: Nest, instances: Instances) -> bool:
    """Whether the statement's innermost axis moves along the rows of its target."""
    subscripts = nest.statements[instances].target.subscripts
    return any(axis in last.symbols for axis in instances.dimensions[-1:] for last in subscripts[-1:])


def _members(nest: Nest, band: Any) -> Rows | None:
    """The band's affine functions, for each statement."""
    labels = {instances.label: instances for instances in nest.statements}
    rows: Rows = {instances: [] for instances in nest.statements}
    partial = band.band_get_partial_schedule()
    for member in range(band.band_n_member()):
        functions = partial.get_at(member).get_pw_aff_list()
        for function in map(functions.get_at, range(len(functions))):
            pieces = function.get_pieces()
            if len(pieces) != 1 or pieces[0][1].dim(isl.dim_type.div):
                return None
            affine, instances = pieces[0][1], labels[function.get_domain_space().get_tuple_name(isl.dim_type.set)]
            names = affine.get_var_names(isl.dim_type.param)
            kinds = {
                isl.dim_type.in_: map(index, instances.dimensions),
                isl.dim_type.param: map(nest.polyhedra.meanings.__getitem__, names),
            }
            terms = [
                v * affine.get_coefficient_val(k, n).to_python()
                for k, values in kinds.items()
                for n, v in enumerate(values)
            ]
            rows[instances].append(total(terms) + affine.get_constant_val().to_python())
    return rows if all(len(row) == band.band_n_member() for row in rows.values()) else None
