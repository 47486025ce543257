"""What `akg tune` does: looks for tiles that beat the cost model's, by timing them."""

from __future__ import annotations

import dataclasses
import itertools
import random
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from akg.compiler.compilation import Compilation, check_runs_here
from akg.compiler.samples import typical_sizes
from akg.compiler.tuning_files import Tiles
from akg.dsl.errors import BoundsError, CompileError, InternalError
from akg.dsl.options import Options, Tile
from akg.dsl.trace import TileSpace
from akg.runtime.plans import Instance
from akg.runtime.verification import Mismatch, compare_all
from akg.tuning.timing import Clock, Contender, Workbench, race

_MARGIN = 1.03  # a smaller gain can't be told from noise
_GLANCE, _LOOK, _STARE = 1, 6, 12  # rounds: to dismiss a candidate, to take it up, and to confirm the winner
_CONFIRMATIONS = 3
_LONGEST_WALK = 4  # steps from the best tile, once none of its neighbours is better
_PATIENCE = 200  # walks in a row that find nothing new, after which the space counts as exhausted


@dataclass
class Outcome:
    seconds: float  # of a call with the default tiles
    speedup: float = 1  # the least that the winner showed when it was timed again
    tiles: Tiles = field(default_factory=dict)  # empty if the default stands
    tried: int = 0
    faults: list[str] = field(default_factory=list)  # candidates that gave another result or crashed the compiler


def tune(
    compilation: Compilation,
    given: Mapping[str, int],
    threads: int,
    budget: float,
    clock: Clock = time.perf_counter,
    progress: Callable[[], None] = lambda: None,
) -> Outcome:
    """Starts no candidate after `budget` seconds, but for the compilation's own tiles, which always get their turn."""
    started = clock()
    search = _Search(compilation, given, threads, clock)
    if earlier := search.admitted(compilation.options):
        search.consider(earlier)
    for tiles in search.candidates():
        if clock() - started >= budget:
            break
        progress()
        search.consider(tiles)
    return search.confirmed()


class _Search:
    """Climbs from the default, changing one kernel's tile at a time."""

    def __init__(self, compilation: Compilation, given: Mapping[str, int], threads: int, clock: Clock) -> None:
        check_runs_here(compilation.backend, compilation.target)
        self.clock, self.default = clock, compilation.with_options(tiles={})
        _, trace = self.default.scheduled()
        self.spaces = {each.space.key: each.space for each in trace.kernels if each.space and each.space.totals}
        artifact = self.default.run()
        self.bench = Workbench(artifact, compilation.backend, typical_sizes(compilation.program, given), threads)
        self.baseline = self.leader = self.bench.contender(self.bench.first)
        self.best: Tiles = {}
        self.codes = {hash(tuple(artifact.files.values()))}
        self.outcome = Outcome(race([self.baseline], _LOOK, clock)[0])

    def admitted(self, options: Options) -> Tiles:
        """Those of the options' tiles that fit their kernels."""
        found = {key: options.tile_for(key) for key in self.spaces}
        return {key: tile for key, tile in found.items() if tile and self.spaces[key].holds(tile)}

    def candidates(self) -> Iterator[Tiles]:
        """An untried neighbour of the best so far, or failing that the end of a random walk from it."""
        rng, seen, misses = random.Random(0), [{}, self.best], 0
        while self.spaces and misses < _PATIENCE:
            rows = [[self._changed(key, t) for t in neighbours(self._tile(key), s)] for key, s in self.spaces.items()]
            nearby = (tiles for turn in itertools.zip_longest(*rows, fillvalue={}) for tiles in turn)
            tiles = next((tiles for tiles in nearby if tiles not in seen), None) or self._walk(rng)
            if tiles in seen:
                misses += 1
            else:
                seen.append(tiles)
                misses = 0
                yield tiles

    def _tile(self, key: str) -> Tile:
        return self.best.get(key, self.spaces[key].chosen)

    def _changed(self, key: str, tile: Tile) -> Tiles:
        return {name: t for name, t in {**self.best, key: tile}.items() if t != self.spaces[name].chosen}

    def _walk(self, rng: random.Random) -> Tiles:
        tile = self._tile(key := rng.choice(list(self.spaces)))
        for _ in range(rng.randint(2, _LONGEST_WALK)):
            tile = rng.choice(neighbours(tile, self.spaces[key]) or [tile])
        return self._changed(key, tile)

    def consider(self, tiles: Tiles) -> None:
        if (instance := self._checked(tiles)) is None:
            return
        pair = [self.leader, self.bench.contender(instance)]
        if self._gain(pair, _GLANCE) * _MARGIN**2 > 1 and self._gain(pair, _LOOK) > _MARGIN:
            self.best, self.leader = tiles, pair[1]

    def _gain(self, pair: list[Contender], rounds: int) -> float:
        before, after = race(pair, rounds, self.clock)
        return before / after

    def _checked(self, tiles: Tiles) -> Instance | None:
        """The candidate, if the target takes it, its code is new and its results are the default's."""
        try:
            artifact = self.default.with_options(tiles=tiles).run()
            if (code := hash(tuple(artifact.files.values()))) in self.codes:
                return None
            self.codes.add(code)
            self.outcome.tried += 1
            instance = Instance(artifact, self.default.backend)
            compare_all(self.bench.results(instance), list(self.bench.expected.values()), self.bench.arguments)
        except (CompileError, MemoryError):
            return None
        except (Mismatch, BoundsError, InternalError) as error:
            self.outcome.faults.append(f"with {dict(tiles)}: {error}")
            return None
        return instance

    def confirmed(self) -> Outcome:
        """The best of many timings is partly the luckiest, so it must beat the default again, and every time."""
        if not self.best:
            return self.outcome
        speedup = min(self._gain([self.baseline, self.leader], _STARE) for _ in range(_CONFIRMATIONS))
        return (
            dataclasses.replace(self.outcome, speedup=speedup, tiles=self.best) if speedup > _MARGIN else self.outcome
        )


def neighbours(tile: Tile, space: TileSpace) -> list[Tile]:
    """Each axis's size or run doubled or halved, alone or at the other's expense; then one size at another's."""

    def scaled(tile: Tile, axis: int, by_size: float, by_run: float) -> Tile:
        total, alignment = space.totals[axis], space.alignments[axis]
        sizes, runs = list(tile.sizes), list(tile.runs)
        if by_size != 1:
            sizes[axis] = min(total, max(1, round(sizes[axis] * by_size / alignment)) * alignment)
        runs[axis] = min(max(1, round(runs[axis] * by_run)), -(-total // sizes[axis]))
        return Tile(tuple(sizes), tuple(runs))

    axes = range(len(space.totals))
    moves = ((2, 1), (0.5, 1), (1, 2), (1, 0.5), (2, 0.5), (0.5, 2))
    found = [scaled(tile, axis, *move) for move in moves for axis in axes]
    found += [scaled(scaled(tile, up, 2, 1), down, 0.5, 1) for up, down in itertools.permutations(axes, 2)]
    return [each for each in dict.fromkeys(found) if each != tile]
