"""Gradients against central differences of the forward, in f64."""

from itertools import pairwise

import numpy as np

from akg.runtime.verification import named_results

STEPS = 1e-5, 1e-6, 1e-7  # a kink or a sharp bend may lie within one step, but hardly within all


class TooSteep(AssertionError):
    """The differences disagree among themselves, as they do for a chaotic recurrence."""


def is_float(value):
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def seeds_for(operator, arguments, rng):
    """A random gradient for each result that may be a float, which is None if it is not."""
    results = named_results(operator, arguments)
    return {
        name: np.asarray(rng.standard_normal(result.shape), result.dtype) if is_float(result) else None
        for name, result in results.items()
        if operator.may_be_float(name)
    }


def gradients_of(operator, arguments, inputs, seeds):
    backward = operator.vjp(*inputs)
    named = dict(zip(backward.trailing[len(operator.trailing) :], seeds.values(), strict=True))
    return dict(zip(inputs, as_tuple(backward(**arguments, **named)), strict=True))


def check_gradients(operator, arguments, inputs=None, oracle=None, seed=0):
    """Each input's gradient must give the slope along a random direction. `oracle` computes the forward."""
    rng, oracle = np.random.default_rng(seed), oracle or operator
    inputs = inputs or [name for name, value in arguments.items() if is_float(value)]
    seeds = seeds_for(oracle, arguments, rng)
    gradients = gradients_of(operator, arguments, inputs, seeds)

    def loss(name, change):
        results = named_results(oracle, arguments | {name: np.asarray(arguments[name] + change)})
        return np.concatenate([(results[each] * seeds[each]).ravel() for each in seeds if seeds[each] is not None])

    for name, gradient in gradients.items():
        assert (gradient.shape, gradient.dtype) == (arguments[name].shape, arguments[name].dtype)
        direction = rng.standard_normal(gradient.shape)
        claimed, scale, measured = (gradient * direction).sum(), 1 + np.abs(gradient * direction).sum(), []
        for step in STEPS:
            above, below = loss(name, step * direction), loss(name, -step * direction)
            with np.errstate(invalid="ignore"):
                measured.append(np.where(above == below, 0, above - below).sum() / (2 * step))
            if abs(measured[-1] - claimed) <= 1e-6 * scale:
                break
        else:
            is_settled = (
                any(abs(a - b) <= 1e-4 * (1 + abs(a)) for a, b in pairwise(measured)) or not np.isfinite(measured).all()
            )
            failure = AssertionError if is_settled else TooSteep
            raise failure(f"the gradient of {name} gives a slope of {claimed}, but differences give {measured}")
    return gradients
