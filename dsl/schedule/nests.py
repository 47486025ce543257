"""The polyhedral model of sequential loops and scatters: domains, accesses, source order and dependences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import islpy as isl

from akg.dsl.analysis.dependences import Access, reads_of, relation
from akg.dsl.budget import OverBudget
from akg.dsl.ir.expression import TRUE, Axis, Load, Tensor
from akg.dsl.ir.index import Index, Quotient, Remainder, Symbol, index
from akg.dsl.ir.program import Assign, Branch, Loop, Statement, assignments
from akg.dsl.ir.statements import evaluated
from akg.dsl.ir.traversal import walk
from akg.dsl.polyhedra import Map, Polyhedra
from akg.dsl.schedule import loops

_DEEPEST_PLAIN = 6  # loops
_MOST_STRIDES = 3  # and divisions, in one subscript

Hyperplane = dict[loops.Instances, Index]  # a function of each statement's points
Pair = tuple[loops.Instances, loops.Instances]


def is_plain(root: Statement) -> bool:
    """Whether the nest is shallow and has neither strides nor divisions, so that each step of isl's is cheap."""
    parts = walk(*evaluated(root), *(statement.target for statement in assignments([root])))
    return _depth(root) <= _DEEPEST_PLAIN and not any(
        isinstance(part, Quotient | Remainder) or (isinstance(part, Index) and any(abs(n) > 1 for _, n in part.terms))
        for part in parts
    )


def _depth(statement: Statement) -> int:
    match statement:
        case Assign(axes):
            return len(axes)
        case Loop(_, body):
            return 1 + max(map(_depth, body), default=0)
    return max(map(_depth, statement.then + statement.otherwise), default=0)


def _is_tangled(subscript: Index) -> bool:
    """Whether it is better taken to be anything: ordering such accesses is a knapsack problem, with huge numbers."""
    sums = [part for part in walk(subscript) if isinstance(part, Index)]
    strides = [sum(abs(n) > 1 for _, n in part.terms) for part in sums]
    divisions = sum(isinstance(atom, Quotient | Remainder) for part in sums for atom in part.atoms)
    return sum(strides) + divisions > _MOST_STRIDES


class Nest:
    """All of it is used within a budget."""

    def __init__(self, root: Statement) -> None:
        self.polyhedra = Polyhedra()
        self.statements: dict[loops.Instances, Assign] = {}
        self.axes: dict[loops.Instances, tuple[Axis, ...]] = {}
        self.tensors: dict[Tensor, str] = {}
        self.source_order = self._model([root], (), ())

    def _model(self, block: Sequence[Statement], around: tuple[Axis, ...], guards: tuple[str, ...]) -> loops.Schedule:
        polyhedra, schedules = self.polyhedra, []
        for statement in block:
            before = len(self.statements)
            match statement:
                case Assign(own):
                    axes = around + own
                    polyhedra.variables.update(axis.symbol for axis in own)
                    constraints = (*polyhedra.within(axes), *guards)
                    instances = loops.Instances(f"S{before}", tuple(axis.symbol for axis in axes), constraints)
                    self.statements[instances], self.axes[instances] = statement, axes
                    row = {instances: [axis.index for axis in own]}
                    schedules.append(loops.band(polyhedra, loops.leaf(polyhedra, instances), row))
                case Loop(axis, body):
                    polyhedra.variables.add(axis.symbol)
                    inner = self._model(body, (*around, axis), guards)
                    row = {instances: [axis.index] for instances in list(self.statements)[before:]}
                    schedules.append(loops.band(polyhedra, inner, row))
                case Branch(condition, then, otherwise):
                    arms = [(arm, polyhedra.condition(condition, arm is then)) for arm in (then, otherwise) if arm]
                    schedules += [self._model(arm, around, (*guards, guard)) for arm, guard in arms]
        return loops.sequence(schedules)

    def _relation(self, instances: loops.Instances, access: Access) -> Map:
        labels = instances.label, self.tensors.setdefault(access[0].tensor, f"T{len(self.tensors)}")
        load, inner, guard = access
        anywhere = {n: Symbol(f"subscript {n}") for n, at in enumerate(load.subscripts) if _is_tangled(at)}
        self.polyhedra.variables.update(anywhere.values())
        load = Load(load.tensor, tuple(index(anywhere.get(n, at)) for n, at in enumerate(load.subscripts)))
        return isl.UnionMap.from_map(
            relation(self.polyhedra, instances.dimensions, (load, inner, guard), instances.constraints, labels)
        )

    @cached_property
    def dependences(self) -> Map:
        """Pairs of points whose order must be kept. What follows from other pairs is left out."""
        written = {statement.target.tensor for statement in self.statements.values()}
        nothing = isl.UnionMap.empty(self.source_order.get_domain().get_space())
        reads, sure, possible = [nothing], [nothing], [nothing]
        for instances, statement in self.statements.items():
            reads += [
                self._relation(instances, access) for access in reads_of(statement) if access[0].tensor in written
            ]
            exact = all(not _is_tangled(at) and self.polyhedra.affine(at) for at in statement.target.subscripts)
            (sure if exact else possible).append(self._relation(instances, (statement.target, (), TRUE)))

        def since_last_write(sinks: list[Map], sources: list[Map]) -> Map:
            analysis = isl.UnionAccessInfo.from_sink(loops.union(sinks).coalesce()).set_schedule(self.source_order)
            analysis = analysis.set_must_source(loops.union(sure)).set_may_source(loops.union(sources).coalesce())
            try:
                return analysis.compute_flow().get_may_dependence()
            except isl.Error:  # it also fails an assertion of its own on some sets with many divisions
                raise OverBudget from None

        return since_last_write(reads, possible).union(since_last_write(sure + possible, reads + possible)).coalesce()

    def distances(self, plane: Hyperplane) -> dict[Pair, tuple[float, float]]:
        """The least and the greatest growth of the hyperplane along the dependences between two statements."""
        labels = {instances.label: instances for instances in self.statements}
        values = {s: self.polyhedra.map(s.dimensions, [plane[s]], labels=(s.label, "")) for s in self.statements}
        found, maps = {}, self.dependences.get_map_list()
        for each in map(maps.get_at, range(len(maps))):
            source, sink = (labels[each.get_tuple_name(side)] for side in (isl.dim_type.in_, isl.dim_type.out))
            growth = each.apply_domain(values[source]).apply_range(values[sink]).deltas()
            if not growth.is_empty():
                lowest, highest = growth.dim_min_val(0), growth.dim_max_val(0)
                found[source, sink] = (
                    lowest.to_python() if lowest.is_int() else -math.inf,
                    highest.to_python() if highest.is_int() else math.inf,
                )
        return found

    def is_parallel(self, rows: dict[loops.Instances, list[Index]]) -> bool:
        """Whether dependent points that agree in all but the last value of their rows agree in that too."""
        outer, whole = (
            loops.times(self.polyhedra, {s: row[:-1] for s, row in rows.items()}),
            loops.times(self.polyhedra, rows),
        )
        inside = self.dependences.intersect(outer.apply_range(outer.reverse()))
        return bool(inside.is_subset(whole.apply_range(whole.reverse())))

    def is_legal(self, schedule: loops.Schedule) -> bool:
        """Whether the schedule runs the source of every dependence before its sink."""
        order = schedule.get_map()
        return bool(self.dependences.intersect(order.lex_ge_union_map(order)).is_empty())
