"""The option `dynamic`."""

import numpy as np
import pytest

import akg
from akg.runtime.scope import Scope

SOURCE = """
op project(x: f32[B, L, K], w: f32[K, N]) -> (y) { y = x @ w }
op plus(a: f32[...], b: f32[...]) -> (y) { y = a + b }
op steps(x: f32[N + 1], scale: f32[N]) -> (y: f32[N]) { y[i] = (x[i + 1] - x[i]) * scale[i] }
"""


@pytest.fixture
def instances(monkeypatch):
    """The interface of each instance that is loaded."""
    loaded, load = [], Scope.instance

    def instance(*arguments):
        loaded.append((result := load(*arguments)).interface)
        return result

    monkeypatch.setattr(Scope, "instance", instance)
    return loaded


def count(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) % 7


@pytest.mark.parametrize("dynamic", [["B", "L"], True])
@pytest.mark.parametrize("is_bound", [False, True])
def test_one_instance_serves_every_value(instances, dynamic, is_bound):
    project, w = akg.loads(SOURCE, dynamic=dynamic).project, count(8, 20)
    bound = project.bind(w=w)
    for batch, length in [(1, 1), (2, 2), (3, 40), (0, 5), (1, 300)]:
        x = count(batch, length, 8)
        np.testing.assert_array_equal(bound(x) if is_bound else project(x, w), x @ w)
    assert [len(interface.sizes) for interface in instances] == [4 if dynamic is True and not is_bound else 2]


def test_a_size_within_an_expression(instances):
    steps = akg.loads(SOURCE, dynamic=["N"]).steps
    for n in (1, 4, 9):
        np.testing.assert_array_equal(steps(count(n + 1), count(n)), np.diff(count(n + 1)) * count(n))
    assert len(instances) == 1
    with pytest.raises(akg.CallError):
        steps(count(3), count(3))


def test_a_dimension_of_one_still_broadcasts(instances):
    plus = akg.loads(SOURCE, dynamic=True).plus
    for a, b in [((1, 1), (1, 1)), ((2, 3), (2, 3)), ((4, 5), (1, 5)), ((6, 2), (1, 2))]:
        np.testing.assert_array_equal(plus(count(*a), count(*b)), count(*a) + count(*b))
    assert len(instances) == 2


def test_false_keeps_every_size_constant(instances):
    plus = akg.loads(SOURCE, dynamic=False).plus
    for n in range(2, 6):
        plus(count(n), count(n))
    assert [interface.sizes for interface in instances] == [()] * 4


def test_an_unknown_size_gets_a_warning():
    with pytest.warns(UserWarning, match="dynamic names Len, which is no size"):
        akg.loads(SOURCE, dynamic=["B", "Len"])
