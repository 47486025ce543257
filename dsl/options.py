"""The choices that change how a Program is compiled."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from akg.dsl.rules import FusionRule


@dataclass(frozen=True)
class Tile:
    """For each axis that a kernel can be tiled along, the tile's size, and how many tiles in a row one task runs."""

    sizes: tuple[int, ...]
    runs: tuple[int, ...]


@dataclass(frozen=True)
class Options:
    fuse: bool = True
    rules: tuple[FusionRule, ...] = ()  # every rule in force, the library's included, in file order
    fuse_only: tuple[str, ...] | None = None
    fuse_except: tuple[str, ...] = ()
    memory_limit: int | None = None
    round_each: bool = False  # no FMAs or reciprocals in elementwise arithmetic: each operation rounds as written
    tiles: Mapping[str, Tile] = field(default_factory=dict)  # in place of the cost model's, by `TileSpace.key`
