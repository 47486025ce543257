import numpy as np
import pytest
import torch
from scheduled import normal

import akg

LAYER = "op f(x: f32[N, C, H, W], w: f32[F, C, 3, 3], b: f32[F]) -> (y) { y = conv2d(x, w, b, padding = 1) }"


def error_of(got, x, w, b, padding):
    """The greatest, over the typical size of a result."""
    want = torch.nn.functional.conv2d(*(torch.from_numpy(a).double() for a in (x, w, b)), padding=padding).numpy()
    return abs(got - want).max() / want.std()


def rewrites(operator, x):
    return [each.rule for each in operator.explain(x).facts.rewrites]


@pytest.mark.parametrize(("m", "bound"), [(2, 4e-6), (4, 3e-5)])
@pytest.mark.parametrize("padding", [0, 2])
def test_the_error_is_within_what_the_manual_states(m, bound, padding):
    x, w, b = normal(2, 128, 13, 18), normal(35, 128, 3, 3), normal(35)
    assert error_of(akg.ops.winograd_conv2d(x, w, b, padding, m=m), x, w, b, padding) < bound


@pytest.mark.parametrize(
    ("channels", "side", "chosen"), [(64, 30, ["winograd_4x4"]), (256, 14, ["winograd_2x2"]), (512, 7, []), (8, 64, [])]
)
def test_a_bound_weight_gets_the_cheapest_form(channels, side, chosen):
    x, w, b = normal(1, channels, side, side), normal(channels, channels, 3, 3), normal(channels)
    layer = akg.loads(LAYER).f.bind(w=w, b=b)
    assert rewrites(layer, x) == chosen
    assert error_of(layer(x), x, w, b, 1) < 3e-5


def test_a_weight_that_is_not_bound_is_left_alone_and_so_is_any_with_the_option_off():
    x, w, b = normal(1, 64, 30, 30), normal(64, 64, 3, 3), normal(64)
    x[0, 0, 5, 5] = np.inf
    assert not akg.loads(LAYER).f.bind(b=b).explain(x, w).facts.rewrites
    exact = akg.loads(LAYER, rewrite_weights=False).f.bind(w=w, b=b)(x)
    assert (~np.isfinite(exact[0, 0])).sum() == 9
    assert (~np.isfinite(akg.loads(LAYER).f.bind(w=w, b=b)(x)[0, 0])).sum() > 9


def test_the_weights_are_transformed_ahead_of_the_calls():
    layer = akg.loads(LAYER).f.bind(w=normal(64, 64, 3, 3), b=normal(64))
    assert [array.size for array in layer.instance_for(normal(1, 64, 30, 30)).weights] == [36 * 64 * 64, 64]


def test_a_list_gives_a_declared_local_its_values():
    source = "op f(x: f32[2]) -> (y) { t: f32[3, 2] = [[1, 2], [3, 4.5], [-1, 0]]; y = t @ x }"
    assert akg.loads(source).f([1, 10]).tolist() == [21, 48, -1]
    with pytest.raises(akg.CompileError, match="rows must have one length"):
        akg.loads(source.replace("[-1, 0]", "[-1]"))


def test_a_convolution_without_a_bias_gets_it_too():
    x, w = normal(1, 64, 30, 30), normal(64, 64, 3, 3)
    layer = akg.loads(LAYER.replace(", b: f32[F]", "").replace(" b,", "")).f.bind(w=w)
    assert rewrites(layer, x) == ["winograd_4x4"]
    assert error_of(layer(x), x, w, np.zeros(64), 1) < 3e-5
