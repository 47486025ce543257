"""Compiles a source's operator `f`, runs it, and shows what the optimiser made of it."""

from dataclasses import dataclass

import numpy as np

import akg
from akg.compiler.lock import compiling
from akg.dsl.ir.kernel import Kernel, Module, steps_in
from akg.dsl.pipeline import compile_program
from akg.dsl.trace import Trace


@dataclass
class Compiled:
    module: Module
    trace: Trace
    result: object

    def steps(self, kind):
        return [step for step in steps_in(self.module.steps) if isinstance(step, kind)]

    @property
    def kernels(self):
        return self.steps(Kernel)

    @property
    def reasons(self):
        return "\n".join(decision.reason for decision in self.trace.decisions.values())


def compiled(source, *arguments, run=True, **options):
    operator, trace = akg.loads(source, **options).f, Trace()
    compilation = operator.compilation(*arguments)
    with compiling("f"):
        module = compile_program(compilation.program, compilation.target, compilation.options, trace)
    return Compiled(module, trace, operator(*arguments) if run else None)


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def softmax(x):
    e = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def assert_close(got, want):
    """Within a few f32 roundings of the element's size plus the typical size."""
    want = np.asarray(want, np.float64)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5 * np.sqrt(np.mean(want[np.isfinite(want)] ** 2)))
