"""The Regions that one group of statements could be: with each reduction whole, streamed, or split between tasks."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from akg.dsl.analysis.contractions import Prepared, prepare
from akg.dsl.analysis.masks import find_supports
from akg.dsl.analysis.work import Sizes
from akg.dsl.ir.expression import COMBINE, Axis, Expression, Tensor
from akg.dsl.ir.program import Assign, Program
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Names, inlined, iteration_axes, reads, reduction_of
from akg.dsl.ir.traversal import loads
from akg.dsl.schedule.region import Region
from akg.dsl.schedule.streams import stream_reduction
from akg.dsl.target import Target

_LONG_REDUCTION = 1024  # points along an axis, from which streaming it is tried. Less if the nearest memory is small


@dataclass(frozen=True)
class _Group:
    """A group's statements, with those that pack the operands of its contractions."""

    statements: Sequence[Assign]
    stored: Collection[Tensor]
    products: Sequence[Prepared]
    supports: Mapping[Assign, Expression]


def _longest_row(target: Target) -> int:
    """What the nearest memory holds with ease: of eight rows, or where nothing may spill, of two matrix tiles."""
    rows = 2 * target.matrix.rows if target.matrix and not target.spills else 8
    return 1 << (target.memories[0].bytes // (4 * rows)).bit_length() >> 1


class Candidates:
    def __init__(self, program: Program, target: Target) -> None:
        self.target, self.sizes, self.names = target, Sizes(program), Names(program)
        self.supports = find_supports(program)
        self.streams = target.carries_state or target.streams
        self.long = min(_LONG_REDUCTION, max(2, _longest_row(target)))
        self.prepared: dict[Assign, Prepared | None] = {}

    def packed(self, statements: Sequence[Assign], stored: Collection[Tensor], ranges: Ranges) -> Iterator[Region]:
        """`ranges` are those of the loops around the group."""
        found = {statement: each for statement in statements if (each := self._prepare(statement, ranges))}
        group = self._group(statements, stored, found)
        yield self._region(group, [statement for statement in statements if statement not in found])
        if not (found and self.streams):
            return
        for region in self._streamed(group):
            yield region
            if len(found) == 1 and (flipped := self._flipped(region, next(iter(found)), ranges)):
                yield from self._streamed(self._group(statements, stored, dict.fromkeys(found, flipped)))
        if len(statements) == 1 and self._is_mostly_reduction(group.products[0]):
            yield self._region(group, group.statements)

    def unpacked(self, statements: Sequence[Assign], stored: Collection[Tensor]) -> Region:
        """With contractions as plain reductions, which need the fewest buffers."""
        return self._region(self._group(statements, stored, {}), statements)

    def final_reduction(self, statement: Assign) -> Region:
        """For the statement that combines the partial results of a split reduction. It is not split again."""
        return self._region(_Group([statement], [statement.target.tensor], [], {}), ())

    def may_stream(self, axis: Axis) -> bool:
        return self.streams and axis.extent.known not in range(self.long)

    def _prepare(self, statement: Assign, ranges: Ranges) -> Prepared | None:
        if self.target.matrix and statement not in self.prepared:
            self.prepared[statement] = prepare(statement, self.target.matrix, self.sizes, ranges)
        return self.prepared.get(statement)

    def _group(
        self, statements: Sequence[Assign], stored: Collection[Tensor], found: Mapping[Assign, Prepared]
    ) -> _Group:
        expanded: list[Assign] = []
        supports: dict[Assign, Expression] = {}
        transposes: list[Assign] = []  # of results that their readers can take as they lie
        for statement in statements:
            tensor, product = statement.target.tensor, found.get(statement)
            if product is None:
                for transpose in transposes:
                    if transpose.target.tensor in reads(statement):
                        statement = replace(statement, value=inlined(transpose, statement.value))
            expanded += product.statements if product else [statement]
            if support := self.supports.get(tensor):
                supports[product.core if product else statement] = support
            if product and expanded[-1] is not product.core and tensor not in stored and self.target.carries_state:
                readers = [each for each in statements if tensor in reads(each)]
                if all(
                    reduction_of(each) and each not in found and not loads(*each.target.subscripts) for each in readers
                ):
                    transposes.append(expanded.pop())
        return _Group(expanded, stored, list(found.values()), supports)

    def _region(self, group: _Group, splittable: Collection[Assign]) -> Region:
        return Region(
            group.statements, group.stored, group.products, group.supports, self.sizes, self.names, splittable
        )

    def _is_mostly_reduction(self, product: Prepared) -> bool:
        """Whether its result is so small that the units may do better to share out the reduced axes."""
        kept, reduced = product.core.axes, iteration_axes(product.core)[len(product.core.axes) :]
        is_static = all(axis.extent.known for axis in kept) and kept[-1] is product.contraction.columns
        return is_static and self.sizes.points(reduced) >= max(self.long, self.sizes.points(kept) / 16)

    def _streamed(self, group: _Group) -> Iterator[Region]:
        """One for each long reduction whose streaming makes some buffer smaller."""
        covered: set[Assign] = set()
        for statement in reversed(group.statements):
            if statement in covered or not (reduction := reduction_of(statement)) or reduction.kind not in COMBINE:
                continue
            axis = max(reduction.axes, key=self.sizes.extent)
            if not self.may_stream(axis):
                continue
            if (stream := stream_reduction(group.statements, group.stored, statement, axis)) is None:
                continue
            new = stream.successors
            covered.update(old for old in group.statements if new[old] in stream.blocked)
            if axis.extent.known or stream.provisional:
                products = [replace(each, core=new[each.core]) for each in group.products]
                supports = {new[old]: support for old, support in group.supports.items()}
                region = Region(stream.statements, group.stored, products, supports, self.sizes, self.names, (), stream)
                if region.around_loop() and len(region.in_loop) > len(stream.blocked) + len(stream.initial):
                    yield region

    def _flipped(self, region: Region, product: Assign, ranges: Ranges) -> Prepared | None:
        """If each block packs a part of the columns, the product with those as its rows, which are read in place."""
        [(core, contraction)] = region.contractions.items()
        assert region.serial and self.target.matrix
        if not (region.panels and region.axis_along(core, region.serial) is contraction.columns):
            return None
        return prepare(product, self.target.matrix, self.sizes, ranges, rows=contraction.columns)
