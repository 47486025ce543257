"""What `akg bench` does: times an instance fused and unfused, and measures what the machine can do at best."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from akg.compiler.compilation import check_runs_here
from akg.compiler.samples import typical_sizes
from akg.compiler.specialisations import Specialisation
from akg.compiler.workload import bytes_moved, count_operations
from akg.dsl.ir.index import evaluate
from akg.dsl.ir.program import Program
from akg.dsl.ir.types import Type
from akg.runtime.loading import loads
from akg.runtime.plans import Instance
from akg.runtime.scope import Scope
from akg.tuning.timing import Clock, Contender, Workbench, race

_ROUNDS = 15
_LEAST_PROBE, _GREATEST_PROBE = 1 << 12, 1 << 28  # bytes; the greatest is beyond any cache
_PROBE_STEPS = 1 << 21  # some milliseconds, which dwarfs starting the threads
_STREAMS = """
op update(inout x: f32[N]) { x = -x }
op read(x: f32[N]) -> (total: f32) { total = reduce_sum(x) }
"""


@dataclass(frozen=True)
class Measurement:
    """One instance. Rates are a second, and None where there is nothing to count or no way to count it."""

    name: str
    sizes: dict[str, int]
    seconds: float
    unfused_seconds: float
    bytes: int
    unfused_bytes: int
    operations: int | None
    peak_bytes_rate: float
    peak_operations_rate: float | None


class Benchmark:
    def __init__(self, scope: Scope, clock: Clock = time.perf_counter) -> None:
        self.scope, self.clock = scope, clock
        self.backend, self.target = scope.provider.backend, scope.provider.target
        check_runs_here(self.backend, self.target)
        self.peak = functools.cache(self._peak)
        self.bandwidth = functools.cache(self._bandwidth)

    def measure(
        self, specialisation: Specialisation, given: Mapping[str, int], weights: Sequence[Any] = ()
    ) -> Measurement:
        """`weights` are the first inputs, for a specialisation with recipes."""
        program, fused = specialisation.program, self.scope.compilation(specialisation)
        sizes, unfused = typical_sizes(program, given), fused.unfused()
        moved, unfused_moved = (bytes_moved(each.scheduled()[0], sizes) for each in (fused, unfused))
        bench = Workbench(fused.run(), self.backend, sizes, self.scope.threads, weights)
        instances = bench.first, Instance(unfused.run(), self.backend, weights)
        seconds, unfused_seconds = race(list(map(bench.contender, instances)), _ROUNDS, self.clock)
        tensors = [parameter.tensor for parameter in program.interface.parameters]
        touched = min(moved, sum(evaluate(tensor.bytes, sizes) for tensor in tensors))
        operations = count_operations(program.body, sizes)
        return Measurement(
            name=program.interface.name,
            sizes={symbol.name: size for symbol, size in sizes.items()},
            seconds=seconds,
            unfused_seconds=unfused_seconds,
            bytes=moved,
            unfused_bytes=unfused_moved,
            operations=round(operations) if 0 < operations < math.inf else None,
            peak_bytes_rate=self.bandwidth_for(touched),
            peak_operations_rate=self.peak_for(program),
        )

    def bandwidth_for(self, touched: int) -> float:
        """The most bytes a second for work on this many bytes of data."""
        return self.bandwidth(1 << min(max(touched, _LEAST_PROBE), _GREATEST_PROBE).bit_length() - 1)

    def peak_for(self, program: Program) -> float | None:
        is_wide = any(parameter.tensor.type is Type.F64 for parameter in program.interface.parameters)
        return self.peak(Type.F64 if is_wide else Type.F32)

    def _peak(self, type: Type) -> float | None:
        """Operations a second, with every thread doing nothing but multiply-adds."""
        if (probe := self.backend.peak_probe(self.target, type)) is None:
            return None
        steps = [_PROBE_STEPS] * self.scope.threads
        with ThreadPoolExecutor(len(steps)) as pool:
            [seconds] = race([Contender(lambda: list(pool.map(probe.run, steps)))], 4 * _ROUNDS, self.clock)
        return probe.operations * sum(steps) / seconds

    def _bandwidth(self, size: int) -> float:
        """Bytes a second over an array of this size, which decides the level of cache that serves it."""
        streams = loads(_STREAMS, target=self.target.name, threads=self.scope.threads)
        array = np.ones(size // 4, np.float32)
        contenders = [Contender(functools.partial(stream, array)) for stream in (streams.update, streams.read)]
        updating, reading = race(contenders, _ROUNDS, self.clock)
        return max(2 * size / updating, size / reading)
