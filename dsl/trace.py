"""What the compiler did and why, for `akg explain`. Nothing is formatted until someone asks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from akg.dsl import progress
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.kernel import Kernel, Module
from akg.dsl.ir.program import Program
from akg.dsl.options import Tile
from akg.dsl.rules import Estimate, FusionRule

Stage = TypeVar("Stage", Program, Module)


@dataclass(frozen=True)
class Decision:
    """Whether the statements that set two tensors share a kernel."""

    producer: Tensor
    consumer: Tensor
    fused: bool
    reason: str
    candidates: tuple[FusionRule, ...] = ()  # the rules whose chains cover this edge, in the order that they are tried
    rule: FusionRule | None = None  # the first of those whose guard holds
    measures: Mapping[str, Estimate] | None = None  # what the guards saw; None if it never came to the rules


@dataclass(frozen=True)
class TileSpace:
    """The tiles that one kernel could have, all of them legal, and the one that it has."""

    results: tuple[str, ...]  # the names of the tensors that the kernel stores
    axes: str
    totals: tuple[int, ...]  # the extent of each axis, or a guess at it
    alignments: tuple[int, ...]  # a size that is a multiple of this leaves no partial vectors
    chosen: Tile

    @property
    def key(self) -> str:
        """Its name in `Options.tiles`."""
        return f"{', '.join(self.results)} over {self.axes}"

    def holds(self, tile: Tile) -> bool:
        fits = len(tile.sizes) == len(tile.runs) == len(self.totals) and min(tile.sizes + tile.runs, default=1) > 0
        return fits and all(map(int.__le__, tile.sizes, self.totals))


@dataclass(frozen=True)
class Scheduled:
    kernel: Kernel
    results: tuple[Tensor, ...]  # set by its statements, whether they go to memory or stay in the tile
    schedule: object  # isl's tree, or None if the loops were too hard for isl
    tile: Mapping[str, int]  # the size along each axis that is tiled
    space: TileSpace | None = None  # a nest of sequential loops has none


@dataclass
class Trace:
    stages: dict[str, Program | Module] = field(default_factory=dict)
    decisions: dict[tuple[Tensor, Tensor], Decision] = field(default_factory=dict)
    inlined: dict[Tensor, list[Tensor]] = field(default_factory=dict)  # by the tensor whose statement took them in
    kernels: list[Scheduled] = field(default_factory=list)
    matched: set[FusionRule] = field(default_factory=set)  # the rules whose chains occur

    def __call__(self, name: str, result: Stage) -> Stage:
        progress.report("running passes")
        self.stages[name] = result
        return result

    def decided(self, decision: Decision) -> None:
        self.decisions[decision.producer, decision.consumer] = decision

    def members(self, tensor: Tensor) -> list[Tensor]:
        """The tensors whose statements are now one with this tensor's."""
        return [*self.inlined.get(tensor, ()), tensor]
