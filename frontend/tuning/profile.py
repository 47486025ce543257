"""What `akg bench --profile` does: times each kernel within whole calls, and finds the least that it could take."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from akg.compiler.artifacts import symbol_for
from akg.compiler.lock import compiling
from akg.compiler.samples import typical_sizes
from akg.compiler.specialisations import Specialisation
from akg.compiler.workload import count_operations, traffic_of
from akg.dsl.ir.program import Assign, Branch, Loop, Program, Statement
from akg.explain.facts import Place
from akg.explain.membership import Membership
from akg.tuning.benchmark import Benchmark
from akg.tuning.timing import Workbench

_LEAST_CALLS, _MOST_CALLS, _SECONDS = 10, 1000, 1.0


@dataclass(frozen=True)
class KernelTime:
    """One kernel, over all its launches in a call."""

    name: str
    seconds: float
    floor_seconds: float
    limit: str  # what sets the floor: "memory" or "arithmetic"
    bytes: int
    operations: int | None
    origins: list[Place]  # the source lines, or the model's nodes


@dataclass(frozen=True)
class Profile:
    name: str
    sizes: dict[str, int]
    kernels: list[KernelTime]  # in the order that they run


def profile(
    benchmark: Benchmark, specialisation: Specialisation, given: Mapping[str, int], weights: Sequence[Any] = ()
) -> Profile:
    program, name = specialisation.program, specialisation.program.interface.name
    sizes, (module, trace) = typical_sizes(program, given), benchmark.scope.compilation(specialisation).scheduled()
    with compiling(name):
        artifact = benchmark.backend.generate_timed(module, benchmark.target, symbol_for(name))
        membership, traffic = Membership(trace), traffic_of(module, sizes)
    nanoseconds = np.zeros(len(traffic), np.int64)
    bench = Workbench(artifact, benchmark.backend, sizes, benchmark.scope.threads, [nanoseconds, *weights])
    times = _least_times(bench, nanoseconds, benchmark)

    normalised, peak = trace.stages["normalise"], benchmark.peak_for(program)
    assert isinstance(normalised, Program)
    numbers = {id(scheduled.kernel): number for number, scheduled in enumerate(trace.kernels)}
    computed = [{member.statement for member in members if not member.parts} for members in membership.kernels]
    sharers = Counter(statement for statements in computed for statement in statements)
    kernels = []
    for (kernel, moved), seconds in zip(traffic, times, strict=True):
        number = numbers[id(kernel)]
        # Kernels that share a statement may each do any part of it, so it raises the floor of none.
        own = {statement for statement in computed[number] if sharers[statement] == 1}
        operations = count_operations(_only(normalised.body, own), sizes)
        floors = {"memory": moved.total / benchmark.bandwidth_for(moved.of_one_launch)}
        floors["arithmetic"] = operations / peak if peak and operations < math.inf else 0
        limit = max(floors, key=floors.__getitem__)
        origins = list(dict.fromkeys(statement.place for statement in membership.statements(number)))
        counted = round(operations) if 0 < operations < math.inf else None
        kernels.append(KernelTime(kernel.name, seconds, floors[limit], limit, moved.total, counted, origins))
    return Profile(name, {symbol.name: size for symbol, size in sizes.items()}, kernels)


def _least_times(bench: Workbench, nanoseconds: Any, benchmark: Benchmark) -> list[float]:
    """Each kernel runs in its place in the call, so it finds the caches as the kernels before it leave them."""
    contender, started, samples = bench.contender(bench.first), benchmark.clock(), list[Any]()
    while len(samples) < _LEAST_CALLS or (len(samples) < _MOST_CALLS and benchmark.clock() - started < _SECONDS):
        contender.reset()
        nanoseconds[:] = 0
        contender.call()
        samples.append(nanoseconds.copy())
    return [int(least) / 1e9 for least in np.min(samples, axis=0)]


def _only(statements: Iterable[Statement], kept: Collection[Assign]) -> Iterator[Statement]:
    """These statements, within their loops and branches."""
    for statement in statements:
        match statement:
            case Loop(body=body):
                yield replace(statement, body=tuple(_only(body, kept)))
            case Branch(condition, then, otherwise):
                yield Branch(condition, tuple(_only(then, kept)), tuple(_only(otherwise, kept)))
            case Assign() if statement in kept:
                yield statement
