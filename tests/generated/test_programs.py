"""Generated programs give the reference's results, however they are compiled.

Set AKG_TEST_PROGRAMS to run that many on the CPU, and a twelfth of it in each simulator.
`--hypothesis-seed` gives other programs.
"""

import os
import random

import pytest
from generated.programs import Writer, programs
from generated.trials import Way, check
from hypothesis import HealthCheck, assume, given, seed, settings, strategies

from akg.backends.cpu.codegen import loops
from akg.dsl.errors import CompileError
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
COUNT = -(-int(os.environ.get("AKG_TEST_PROGRAMS", 72)) // len(WAYS))


def try_programs(trial, ways, count, salt):
    chosen = settings(max_examples=count, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    seed(salt)(chosen(given(programs(), ways)(trial)))()


@pytest.mark.parametrize("name", WAYS)
def test_the_cpu_agrees_with_the_reference(name, pytestconfig):
    try_programs(check, WAYS[name], COUNT, f"{name} {pytestconfig.getoption('hypothesis_seed')}")


@pytest.mark.parametrize("target", ["gpu:sim", "npu:sim"])
def test_a_simulated_device_agrees_with_the_reference(target, pytestconfig):
    def agrees(generated, way):
        try:
            check(generated, way)
        except CompileError:
            assume(target != "npu:sim")  # which lacks some types and constructs, and says so
            raise

    ways = strategies.builds(Way, FUSIONS, strategies.booleans(), target=strategies.just(target))
    try_programs(agrees, ways, COUNT // 2, f"{target} {pytestconfig.getoption('hypothesis_seed')}")


PLANTED = {
    "a partial tile is dropped": [
        (tiling, "ceiling", lambda extent, size: extent // size),
        (lowering, "check_tiling", lambda tiling: None),  # which would catch it before it ran
    ],
    "dependences are ignored": [(nests.Nest, "is_parallel", lambda self, rows: True)],
    "a partial vector is dropped": [(loops, "is_multiple", lambda extent, width: True)],
}


@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_is_found(bug, monkeypatch):
    for patch in PLANTED[bug]:
        monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match="but should be"):
        for number in range(100):
            check(Writer(random.Random(number)).program(), Way(tiles=number))
