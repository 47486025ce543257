"""Generated programs give the reference's results, however they are compiled.

Set AKG_TEST_PROGRAMS to run that many on the CPU, and a twelfth of it in each simulator.
`--hypothesis-seed` gives other programs.
"""

import os
import random
from dataclasses import replace

import numpy as np
import pytest
from generated.programs import Generated, Writer, programs
from generated.trials import Way, check
from hypothesis import HealthCheck, given, seed, settings, strategies

from akg.backends.cpu.loops import vectorising
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import Axis
from akg.dsl.schedule import lowering, nests, tiling

SEEDS = strategies.integers(0, 1 << 16)
FUSIONS = strategies.sampled_from(["all", "default", "none"])
WAYS = {
    "fused": strategies.just(Way()),
    "unfused": strategies.just(Way("none")),
    "all fused": strategies.just(Way("all")),
    "dynamic": strategies.builds(Way, FUSIONS, dynamic=strategies.just(True)),
    "small machine": strategies.builds(Way, FUSIONS, strategies.booleans(), machine=SEEDS),
    "random tiles": strategies.builds(Way, FUSIONS, strategies.booleans(), strategies.none() | SEEDS, tiles=SEEDS),
}
NPU_LACKS = ("f64", "u16", "u32", "u64")
COUNT = -(-int(os.environ.get("AKG_TEST_PROGRAMS", 72)) // len(WAYS))


def try_programs(ways, count, salt, lacking=()):
    def trial(generated, way):
        check(generated, way)

    chosen = settings(max_examples=count, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    seed(salt)(chosen(given(programs(lacking), ways)(trial)))()


@pytest.mark.parametrize("name", WAYS)
def test_the_cpu_agrees_with_the_reference(name, pytestconfig):
    try_programs(WAYS[name], COUNT, f"{name} {pytestconfig.getoption('hypothesis_seed')}")


def device_ways(target):
    return strategies.builds(Way, FUSIONS, strategies.booleans(), target=strategies.just(target))


def test_the_simulated_gpu_agrees_with_the_reference(pytestconfig):
    try_programs(device_ways("gpu:sim"), COUNT // 2, f"gpu:sim {pytestconfig.getoption('hypothesis_seed')}")


def test_the_simulated_npu_agrees_with_the_reference(pytestconfig):
    """Of the refusals in docs/npu.md, these programs can meet the types and control flow, so they do without."""
    salt = f"npu:sim {pytestconfig.getoption('hypothesis_seed')}"
    try_programs(device_ways("npu:sim"), COUNT // 2, salt, (*NPU_LACKS, "control"))


@pytest.mark.parametrize("type", NPU_LACKS)
def test_the_npu_refuses_the_types_that_are_left_out_for_it(type):
    with pytest.raises(CompileError, match=f"x is {type}, which the target npu:sim does not have"):
        check(Generated(f"op f(x: {type}[N]) -> (y) {{ y = x }}", {"N": 3}), Way(target="npu:sim"))


def test_most_results_are_pinned_down():
    """An enclosure that held any value would pass any kernel."""
    counts = [check(Writer(random.Random(n)).program(), Way(target="reference")) for n in range(12)]
    for kind in ("ordinary", "extreme"):
        assert np.mean([narrow / count for narrow, count in (each[kind] for each in counts) if count]) > 0.8


def whole_tiles_only(tiled, size, *others, divide=tiling.TileSplit.of):
    """The blocks of a reduction stay as they are. With one too few, it would read past its operands and crash."""
    tile_split = divide(tiled, size, *others)
    if tile_split.counter.symbol.name.startswith("block."):
        return tile_split
    return replace(tile_split, counter=Axis(tile_split.counter.symbol, tiled.axis.extent // size))


PLANTED = {
    "a partial tile is dropped": [
        (tiling.TileSplit, "of", whole_tiles_only),
        (lowering, "check_tiling", lambda *_: None),  # which would catch it before it ran
    ],
    "dependences are ignored": [(nests.Nest, "is_parallel", lambda self, rows: True)],
    "a partial vector is dropped": [(vectorising, "is_multiple", lambda extent, width: True)],
}


@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_is_found(bug, monkeypatch):
    for patch in PLANTED[bug]:
        monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match="but should be"):
        for number in range(100):
            check(Writer(random.Random(number)).program(), Way(tiles=number))
