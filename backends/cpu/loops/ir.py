"""The loop IR. One tile operation becomes one Block, in which no point reads what another writes.

Every access is an offset into flat memory. A Loop with several `lanes` is only a wish, which `vectorise` turns into
Points; all other statements are emitted as they stand.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from akg.dsl.ir.expression import FALSE, TRUE, Axis, Expression, Kind, Load
from akg.dsl.ir.index import ZERO, Index, Symbol
from akg.dsl.ir.kernel import Fold, Store
from akg.dsl.ir.words import dots_in


@dataclass(frozen=True)
class Loop:
    """Runs its body for every `step`-th value of the axis from `start` to below `stop`.

    One that covers a part of its axis starts at a multiple of its vectors' length, and stops at another or at the end.
    """

    axis: Axis
    body: Block
    start: Index
    stop: Index
    step: int = 1
    lanes: int = 1

    @property
    def is_whole(self) -> bool:
        return self.start is ZERO and self.stop is self.axis.extent


@dataclass(frozen=True)
class Point:
    """Runs its body once: at one position of the axis, or on the vector of `lanes` points that starts there."""

    axis: Axis
    position: Index
    body: Block
    lanes: int = 1
    active: Index | None = None  # how many of the lanes work, if not all


@dataclass(frozen=True)
class When:
    """The condition is the same in every lane."""

    condition: Expression
    body: Block


@dataclass(frozen=True)
class Hoist:
    """Computes values once, for a body that uses them often. Of `addresses`, it computes the part that is known."""

    values: tuple[Expression | Index, ...]
    body: Block
    addresses: tuple[Load, ...] = ()


@dataclass(frozen=True)
class Misalignment:
    """Gives `symbol` the number of elements by which `element` lies past an address that is a multiple of `lanes`."""

    symbol: Symbol
    element: Load
    lanes: int
    body: Block


@dataclass(frozen=True)
class Stores:
    """All the values are computed before any is stored. With `streaming`, a large result may bypass the caches."""

    stores: tuple[Store, ...]
    streaming: bool = False


@dataclass(frozen=True)
class TransposedBlock:
    """The stores of `height` by `width` points. `columns` are loaded in vectors along `down`, and transposed."""

    down: Axis
    across: Axis
    top: Index
    left: Index
    height: int
    width: int
    columns: tuple[Expression, ...]
    stores: tuple[Store, ...]
    is_unrolled: bool  # if not, the transposed rows wait on the stack for a loop over them


@dataclass(frozen=True)
class InterleavedStores:
    """From each target on, stores lane 0 of each of its values, then lane 1 of each, and so on."""

    targets: tuple[Load, ...]
    values: tuple[tuple[Expression, ...], ...]


class Term(NamedTuple):
    """What one fold takes in, at the points where `where` holds."""

    kind: Kind
    value: Expression
    where: Expression


@dataclass(frozen=True)
class Strip:
    """A part of a kept axis whose accumulators lie in memory, while whole rows go past."""

    start: Index
    stop: Index
    capacity: int


@dataclass(frozen=True)
class Folding:
    """Declares an accumulator for each term, for the Accumulate, Flush and Finish in its body.

    The accumulators' lanes run along `across`. If that is a reduced axis, Finish folds the lanes together.
    """

    reduced: tuple[Axis, ...]
    terms: tuple[Term, ...]
    body: Block
    across: Symbol | None = None
    lanes: int = 1
    strip: Strip | None = None
    is_register_tile: bool = False  # of a contraction, which leaves no register for anything else
    has_totals: bool = False  # whether each float sum has a second total, which Flush adds to

    @property
    def folds_lanes(self) -> bool:
        return self.lanes > 1 and self.across is self.reduced[-1].symbol

    @property
    def sums_dots(self) -> bool:
        return all(kind == "sum" and where is TRUE and dots_in(value) for kind, value, where in self.terms)


@dataclass(frozen=True)
class Accumulate:
    """Takes the terms at this point into the accumulators, and makes some stores on the way."""

    stores: tuple[Store, ...] = ()


@dataclass(frozen=True)
class Flush:
    """Moves the float sums into their second totals, and starts them again from zero."""


@dataclass(frozen=True)
class Finish:
    """Stores each term's result. Where `resumes` holds, that is first combined with what its target holds.

    With a body, nothing is stored: the body reads the results from their registers, by the names of the targets.
    """

    targets: tuple[Load, ...]
    resumes: Expression = FALSE
    body: Block = ()


@dataclass(frozen=True)
class Prefetch:
    """Asks a cache for the lines that lie `ahead` bytes past the lanes' elements. It never faults."""

    element: Load
    level: int = 2
    ahead: int = 0


@dataclass(frozen=True)
class PrefetchStream:
    """Declares a cursor at `start`. Each PrefetchNext in the body asks for its line, and moves it on by some bytes."""

    start: Load
    advance: Index
    body: Block


@dataclass(frozen=True)
class PrefetchNext:
    """One step of the PrefetchStream around it."""


@dataclass(frozen=True)
class Poll:
    """Counts some work, and after enough of it asks whether the call has been interrupted."""

    work: Index


Compound = Loop | Point | When | Hoist | Misalignment | Folding | Finish | PrefetchStream
Simple = Stores | TransposedBlock | InterleavedStores | Accumulate | Flush | Prefetch | PrefetchNext | Poll
Statement = Compound | Simple
Block = tuple[Statement, ...]


def loop(axis: Axis, body: Block, lanes: int = 1) -> Loop:
    """Over the whole axis."""
    return Loop(axis, body, ZERO, axis.extent, lanes=lanes)


def nest(axes: Iterable[Axis], body: Block) -> Block:
    """Scalar loops, the first outermost."""
    for axis in reversed(list(axes)):
        body = (loop(axis, body),)
    return body


def when(condition: Expression, body: Block) -> Block:
    return body if condition is TRUE else () if condition is FALSE or not body else (When(condition, body),)


def counter(role: str, axis: Axis) -> Axis:
    """A second variable along the axis, such as where each of its vectors starts. No name in a source has a colon."""
    return Axis(Symbol(f"{axis.symbol.name}:{role}"), axis.extent)


def statements_in(block: Block) -> Iterator[Statement]:
    """Every statement at any depth, outer ones first."""
    for statement in block:
        yield statement
        if isinstance(statement, Compound):
            yield from statements_in(statement.body)


def terms_of(folds: Iterable[Fold]) -> tuple[Term, ...]:
    return tuple(Term(fold.kind, fold.value, fold.where) for fold in folds)


def parts_of_stores(stores: Iterable[Store]) -> list[Expression]:
    return [part for store in stores for part in (store.target, store.value)]


def computed_in(block: Block, terms: tuple[Term, ...] = ()) -> list[Expression]:
    """What the block's points compute and store. `terms` are those of the Folding around it."""
    found: list[Expression] = []
    for statement in block:
        match statement:
            case Stores(stores=stores) | TransposedBlock(stores=stores):
                found += parts_of_stores(stores)
            case InterleavedStores(_, values):
                found += [value for row in values for value in row]
            case Accumulate(stores):
                found += [part for term in terms for part in (term.value, term.where)] + parts_of_stores(stores)
            case Folding():
                found += computed_in(statement.body, statement.terms)
            case _ if isinstance(statement, Compound):
                found += computed_in(statement.body, terms)
    return found
