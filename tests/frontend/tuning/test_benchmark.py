import itertools

from akg.compiler.settings import Settings
from akg.compiler.sources import Source
from akg.compiler.specialisations import named_specialisation
from akg.runtime.scope import Scope
from akg.tuning.benchmark import Benchmark


def test_a_measurement_relates_the_work_to_the_clock():
    text = "op f(x: f32[N], inout y: f32[N]) { y = y + 2 * x }"
    scope = Scope(Source(text=text), Settings(threads=1))
    row = Benchmark(scope, clock=itertools.count(step=0.5).__next__).measure(
        named_specialisation(scope.unit, "f", scope.provider.target), {"N": 2048}
    )
    assert (row.sizes, row.seconds, row.unfused_seconds, row.operations) == ({"N": 2048}, 0.5, 0.5, 2 * 2048)
    assert row.bytes == 3 * 4 * 2048 < row.unfused_bytes
    assert row.peak_bytes_rate == 2 * (2 * 4 * 2048) / 0.5  # both arguments' worth, read and written
    assert row.peak_operations_rate == 2**21 * 12 * 2 * (scope.provider.target.vector_bytes // 4) / 0.5
