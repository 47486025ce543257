"""Runs compiled instances on the same random arguments, and times them side by side."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from akg.backends.api import Artifact, Backend
from akg.compiler.samples import likelier_to_pass, random_arguments
from akg.dsl.errors import BoundsError, CallError
from akg.dsl.ir.index import Symbol
from akg.runtime.operators import KernelFunction
from akg.runtime.plans import Instance, Plan
from akg.runtime.verification import named_results

Clock = Callable[[], float]  # seconds

_SAMPLE_SECONDS = 0.005  # a quicker call is repeated for this long, so that the clock's own cost vanishes
_MOST_REPEATS = 2000


@dataclass(frozen=True)
class Contender:
    call: Callable[[], Any]
    reset: Callable[[], None] = lambda: None  # before each sample, and not timed


def race(contenders: Sequence[Contender], rounds: int, clock: Clock = time.perf_counter) -> list[float]:
    """The least seconds that a call of each took. They take turns, so that a slow spell of the machine hits all."""

    def sample(contender: Contender, repeats: int) -> float:
        contender.reset()
        call, started = contender.call, clock()
        for _ in range(repeats):
            call()
        return (clock() - started) / repeats

    trials = [min(sample(contender, 1), sample(contender, 1)) for contender in contenders]
    repeats = [math.ceil(_SAMPLE_SECONDS / max(seconds, _SAMPLE_SECONDS / _MOST_REPEATS)) for seconds in trials]
    samples = [list(map(sample, contenders, repeats)) for _ in range(rounds)]
    return [max(min(times), math.ulp(0)) for times in zip(trials, *samples, strict=True)]


class Workbench:
    """Random arguments for an artifact, and for any other with the same interface. `weights` are its first inputs."""

    def __init__(
        self,
        artifact: Artifact,
        backend: Backend,
        sizes: Mapping[Symbol, int],
        threads: int,
        weights: Sequence[Any] = (),
    ) -> None:
        self.backend, self.threads = backend, threads
        self.first = Instance(artifact, backend, weights)
        interface = self.first.interface
        try:
            self.arguments = random_arguments(interface, np.random.default_rng(0), dict(sizes))
        except ValueError as error:
            raise CallError(f"{interface.name}: cannot make arguments of these sizes: {error}") from None
        try:
            self.expected = self.results(self.first)
        except BoundsError:
            self.arguments = likelier_to_pass(self.arguments)
            self.expected = self.results(self.first)
        updated = [p.tensor.name for p in interface.parameters if p.role == "inout"]
        self._copies = {name: self.arguments[name].copy() for name in updated}

    def results(self, instance: Instance) -> dict[str, Any]:
        return named_results(KernelFunction(instance, self.backend, self.threads), self.arguments)

    def contender(self, instance: Instance) -> Contender:
        """Its `inout` arguments start afresh for each sample, lest they drift to infinities or subnormals."""
        arrays = list((self.arguments | self._copies).values())
        plan = Plan(instance, [array.shape for array in arrays], self.threads)

        def reset() -> None:
            for name, copy in self._copies.items():
                copy[...] = self.arguments[name]

        return Contender(lambda: plan.run(arrays), reset)
