import dataclasses

import numpy as np
import pytest

import akg
from akg.backends.api import Artifact, Executable, Lacks
from akg.backends.cpu import Cpu
from akg.dsl.options import Tile
from akg.dsl.trace import TileSpace
from akg.tuning.tuner import neighbours, tune

SOURCE = "op double(x: f32[N]) -> (y: f32[N]) { y[i] = 2 * x[i] }"
KEY = "y over i < 256"


class Pretend(Cpu, Executable):
    """A machine whose clock moves only when it runs a kernel, by as much as `cost` says for the tile's size."""

    def __init__(self, cost, wrong_for=None, world=None, tile=None):
        self.cost, self.wrong_for, self.world, self.tile, self.now = cost, wrong_for, world or self, tile, 0.0

    def compile(self, program, target, options, symbol):
        tile = options.tiles.get(KEY, Tile((256,), (1,)))
        return Artifact(symbol, program.interface, {symbol: repr(tile).encode()}, {"tile": tile})

    def load(self, artifact):
        return Pretend(self.cost, self.wrong_for, self, artifact.metadata["tile"])

    def run(self, arrays, sizes, threads):
        [size] = self.tile.sizes
        self.world.now += self.cost(size, self.world.now) * self.tile.runs[0]
        arrays[1][...] = arrays[0] * (3 if size == self.wrong_for else 2)


def tuned(machine, budget=1e9, **changes):
    compilation = akg.loads(SOURCE, target="cpu:x86-64-v2").double.compilation(np.zeros(256, np.float32))
    machine.lacks = lambda target: Lacks()
    compilation = dataclasses.replace(compilation, backend=machine).with_options(**changes)
    return tune(compilation, {}, 1, budget, lambda: machine.now)


def valley(size, now):
    return 1 + abs(np.log2(size / 32))


def test_the_search_climbs_to_the_best_tile():
    outcome = tuned(Pretend(valley))
    assert (outcome.tiles, outcome.seconds, outcome.speedup) == ({KEY: Tile((32,), (1,))}, 4, 4)
    assert not outcome.faults


def test_a_candidate_with_a_wrong_result_never_wins():
    outcome = tuned(Pretend(valley, wrong_for=32))
    assert outcome.tiles[KEY].sizes in [(16,), (64,)]
    assert outcome.faults and all("sizes=(32,)" in fault and "but should be" in fault for fault in outcome.faults)


def test_a_winner_that_does_not_hold_up_is_dropped():
    def lucky_until(end):
        return Pretend(lambda size, now: 0.5 if size == 128 and now < end else 1)

    assert tuned(lucky_until(1e9), budget=30).tiles
    assert not tuned(lucky_until(40), budget=30).tiles


def test_a_gain_within_the_noise_is_not_kept():
    assert not tuned(Pretend(lambda size, now: 1 if size == 256 else 0.98)).tiles


def test_no_candidate_starts_after_the_budget():
    assert [tuned(Pretend(valley), budget).tried for budget in (0, 50)] == [0, 1]


@pytest.mark.parametrize(("size", "is_kept"), [(64, True), (2, False), (512, False)])
def test_an_earlier_winner_is_timed_again_even_with_no_budget(size, is_kept):
    earlier = {KEY: Tile((size,), (1,))}
    assert tuned(Pretend(valley), budget=0, tiles=earlier).tiles == (earlier if is_kept else {})


def test_neighbours_keep_to_the_alignment_and_the_extent():
    space = TileSpace(("y",), "i < 100, j < 40", totals=(100, 40), alignments=(6, 16), chosen=Tile((60, 16), (1, 2)))
    found = neighbours(space.chosen, space)
    assert {tile.sizes for tile in found} == {(100, 16), (30, 16), (60, 32), (60, 16), (30, 32)}
    assert all(map(space.holds, found))
