import itertools
import re

import pytest

from akg.backends.cpu.machine import assembly
from akg.backends.cpu.peak import emit_peak
from akg.backends.cpu.targets import find_target
from akg.benchmark import Benchmark
from akg.dsl.ir.types import Type
from akg.scope import Scope
from akg.settings import Settings
from akg.sources import Source
from akg.subjects import named_subject
from akg.timing import Contender, race


def test_a_race_gives_the_least_time_of_a_call_without_its_reset():
    now, spells = [0.0], itertools.cycle([3, 2, 4])

    def spend(seconds):
        now[0] += seconds

    uneven, quick = Contender(lambda: spend(next(spells))), Contender(lambda: spend(1e-4), reset=lambda: spend(9))
    assert race([uneven, quick], 3, lambda: now[0]) == pytest.approx([2, 1e-4])


def test_a_measurement_relates_the_work_to_the_clock():
    text = "op f(x: f32[N], inout y: f32[N]) { y = y + 2 * x }"
    scope = Scope(Source(text=text), Settings(threads=1))
    row = Benchmark(scope, clock=itertools.count(step=0.5).__next__).measure(
        named_subject(scope.unit, "f"), {"N": 2048}
    )
    assert (row.sizes, row.seconds, row.unfused_seconds, row.operations) == ({"N": 2048}, 0.5, 0.5, 2 * 2048)
    assert row.bytes == 3 * 4 * 2048 < row.unfused_bytes
    assert row.peak_bytes_rate == 2 * (2 * 4 * 2048) / 0.5  # both arguments' worth, read and written
    assert row.peak_operations_rate == 2**21 * 12 * 2 * (scope.provider.target.vector_bytes // 4) / 0.5


@pytest.mark.parametrize(("type", "suffix"), [(Type.F32, "ps"), (Type.F64, "pd")])
def test_the_peak_loop_holds_its_multiply_adds_and_touches_no_memory(type, suffix):
    target = find_target("cpu:x86-64-v3")
    loop = re.search(r"(?s)(\.LBB\w+):((?:(?!\.LBB\w+:).)*?)j\w+\s+\1", assembly(emit_peak(target, type), target))[2]
    assert len(re.findall(rf"vfmadd\d+{suffix}\s+%ymm", loop)) == 12
    assert "(%" not in loop
