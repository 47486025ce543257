"""The choices that change how a Program is compiled."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from akg.dsl.rules import FusionRule

_AXIS, _UNNAMED_AXIS = re.compile(r"\S+ < "), re.compile(r"\bi\d+ < ")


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

    def tile_for(self, key: str) -> Tile | None:
        return self.tiles.get(key) or next((tile for k, tile in self.tiles.items() if _name_one_kernel(k, key)), None)


def _name_one_kernel(first: str, second: str) -> bool:
    """For keys such as `y, z over i0 < 64, j < 96`. What the compiler chooses may differ between releases: the order of
    the results, and the names of axes that the source leaves unnamed.
    """
    (results, _, axes), (other_results, _, other_axes) = first.partition(" over "), second.partition(" over ")
    if _UNNAMED_AXIS.search(f"{axes} {other_axes}"):
        axes, other_axes = _AXIS.sub("", axes), _AXIS.sub("", other_axes)
    return sorted(results.split(", ")) == sorted(other_results.split(", ")) and axes == other_axes
