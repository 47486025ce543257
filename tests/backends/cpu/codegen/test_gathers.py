"""A gather gives the same elements whether or not they lie close together, and reads nothing outside its tensor."""

import numpy as np
import pytest
from scheduled import compiled, normal

import akg
from akg.backends.cpu.codegen import emit_module
from akg.backends.cpu.targets import find_target, missing_features
from akg.backends.testing.guards import guarded

SOURCE = "op f(x: f32[N], at: i64[M]) -> (y: f32[M]) { y[i] = x[at[i]] if at[i] >= 0 else 0 }"
PLACES = {
    "repeated": lambda i: i // 3,
    "spread as far as a window": lambda i: 2 * i + 5,
    "a little too spread": lambda i: 4 * i + i // 8,
    "backwards": lambda i: 1000 - i,
    "partly hidden": lambda i: np.where(i % 5, i, -(1 << 40)),
    "scattered": lambda i: i * 7919,
}


@pytest.mark.parametrize("variant", ["x86-64-v3", "x86-64-v4"])
def test_nearby_elements_are_permuted(variant):
    target = find_target(f"cpu:{variant}")
    module = compiled(SOURCE, normal(99), np.arange(99), run=False, target=target.name).module
    assert "perm" in str(emit_module(module, target, "f"))
    if missing_features(target.features):
        pytest.skip(f"missing hardware: a processor for {variant}")
    gather = akg.loads(SOURCE, target=target.name, dynamic=True).f
    for length in (9, 16, 63, 64, 700):
        for at_end in (False, True):
            x = guarded(normal(length), at_end)
            for place in PLACES.values():
                at = np.fmod(place(np.arange(1003)), length)
                np.testing.assert_array_equal(gather(x, at), np.where(at >= 0, x[at], 0))
