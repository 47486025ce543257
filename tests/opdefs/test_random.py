"""Sampling is right for extreme weights, and refuses those that are no distribution."""

import numpy as np
import pytest

import akg


@pytest.mark.parametrize("replacement", [True, False])
def test_weights_of_any_magnitude(replacement):
    def draw(*weights):
        return akg.ops.multinomial(np.float32([weights] * 400), 1, 2, replacement)

    for weight in 3e38, 1e-42:
        drawn = draw(weight, weight / 3, 0)
        assert drawn.max() == 1 and 0.17 < drawn[:, 0].mean() < 0.33
    for weights in (1, np.inf, 0), (1, np.nan, 0), (2, -1, 0), (0, 0, 0):
        with pytest.raises(akg.BoundsError, match="the weights must be finite"):
            draw(*weights)


@pytest.mark.parametrize("logits", [(0, np.inf, 0), (0, np.nan, -np.inf), (-np.inf,) * 3])
def test_logits_without_a_softmax_are_refused(logits):
    with pytest.raises(akg.BoundsError, match="logit"):
        akg.ops.categorical(np.float32(logits), 1, 6)


@pytest.mark.parametrize("p", [1.5, -1.0, np.nan])
def test_a_dropout_rate_is_a_probability(p):
    with pytest.raises(akg.BoundsError, match="between 0 and 1"):
        akg.ops.random_dropout(np.float32([1, 2]), 0, p)


def test_too_many_samples_are_refused():
    with pytest.raises(akg.CallError, match="samples = 5"):
        akg.ops.multinomial(np.float32([1, 2]), 0, 5)
