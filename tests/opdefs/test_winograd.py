import numpy as np
import pytest
import torch
from scheduled import normal

import akg

LAYER = "op f(x: f32[N, C, H, W], w: f32[F, C, 3, 3], b: f32[F]) -> (y) { y = conv2d(x, w, b, padding = 1) }"


def error_of(got, x, w, b, padding, name="conv2d", stride=1):
    """The greatest, over the typical size of a result."""
    operands = (torch.from_numpy(a).double() for a in (x, w, b))
    want = getattr(torch.nn.functional, name)(*operands, padding=padding, stride=stride).numpy()
    return abs(got - want).max() / want.std()


def rewrites(operator, x):
    return [each.rule for each in operator.explain(x).facts.rewrites]


def stored_size(operator, x):
    return max(array.size for array in operator.instance_for(x).weights)


@pytest.mark.parametrize(
    ("window", "points", "bound"),
    [((2, 2), 4, 4e-6), ((3, 3), 4, 4e-6), ((3, 3), 6, 3e-5), ((5, 5), 6, 3e-5), ((1, 3), 6, 3e-5), ((1, 7), 8, 3e-5)],
)
def test_the_error_is_within_what_the_manual_states(window, points, bound):
    x, w, b = normal(2, 128, 13, 18), normal(35, 128, *window), normal(35)
    assert error_of(akg.ops.winograd_conv2d(x, w, b, 2, points=points), x, w, b, 2) < bound


@pytest.mark.parametrize(("points", "window"), [(1, 1), (4, 2), (4, 3), (6, 3), (6, 4), (6, 5), (8, 5), (8, 7)])
def test_the_matrices_correlate_exactly(points, window):
    of_data, of_taps, of_products, divisors = akg.ops(target="reference").winograd_matrices(points, window)
    x, w = normal(points, dtype=float), normal(window, dtype=float)
    got = of_products @ ((of_data @ x) * (of_taps @ w) / divisors)
    np.testing.assert_allclose(got, np.correlate(x, w), atol=1e-12)


@pytest.mark.parametrize(
    ("channels", "side", "products"), [(64, 30, 36), (256, 14, 16), (512, 7, 9), (8, 64, 9)], ids=str
)
def test_a_bound_weight_gets_the_cheapest_form(channels, side, products):
    x, w, b = normal(1, channels, side, side), normal(channels, channels, 3, 3), normal(channels)
    layer = akg.loads(LAYER).f.bind(w=w, b=b)
    assert stored_size(layer, x) == products * channels**2
    assert error_of(layer(x), x, w, b, 1) < 3e-5


@pytest.mark.parametrize(
    ("name", "image", "window", "chosen"),
    [
        ("conv1d", (301,), (5,), ["winograd_2d"]),
        ("conv2d", (21, 18), (5, 5), ["winograd_2d"]),
        ("conv2d", (21, 18), (7, 7), []),
        ("conv3d", (5, 7, 8), (3, 3, 3), ["winograd_3d"]),
        ("conv_transpose1d", (301,), (5,), ["turn_weight_2d", "winograd_2d"]),
        ("conv_transpose2d", (21, 18), (3, 3), ["turn_weight_2d", "winograd_2d"]),
        ("conv_transpose3d", (5, 7, 8), (2, 3, 3), ["turn_weight_3d", "winograd_3d"]),
    ],
)
def test_other_ranks_and_windows(name, image, window, chosen):
    x, w, b = normal(2, 64, *image), normal(64, 64, *window), normal(64)
    source = (
        f"op f(x: f32{list(x.shape)}, w: f32{list(w.shape)}, b: f32[F]) -> (y) {{ y = {name}(x, w, b, padding = 1) }}"
    )
    layer = akg.loads(source).f.bind(w=w, b=b)
    assert rewrites(layer, x) == chosen
    assert error_of(layer(x), x, w, b, 1, name) < 3e-5


@pytest.mark.parametrize(
    ("name", "image", "window", "stride", "chosen"),
    [
        ("conv1d", (1001,), (11,), 3, ["split_phases", "winograd_2d"]),
        ("conv2d", (61, 50), (5, 5), 2, ["split_phases", "winograd_2d"]),
        ("conv2d", (61, 50), (3, 3), 2, []),
        ("conv_transpose1d", (301,), (12,), 4, ["split_transposed_phases", "winograd_2d"]),
        ("conv_transpose2d", (21, 30), (4, 4), 2, ["split_transposed_phases", "winograd_2d"]),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_stride_is_split_into_its_phases(name, image, window, stride, chosen, dynamic):
    x, w, b = normal(2, 96, *image), normal(96, 96, *window), normal(96)
    inputs = f"x: f32[N, 96, {', '.join('HW'[: len(image)])}], w: f32{list(w.shape)}, b: f32[F]"
    source = f"op f({inputs}) -> (y) {{ y = {name}(x, w, b, {stride}, 1) }}"
    layer = akg.loads(source, dynamic=dynamic).f.bind(w=w, b=b)
    assert rewrites(layer, x) == chosen
    assert error_of(layer(x), x, w, b, 1, name, stride) < 3e-5


def test_one_instance_serves_every_size_of_image():
    w, b = normal(64, 64, 3, 3), normal(64)
    layer = akg.loads(LAYER, dynamic=["N", "H", "W"]).f.bind(w=w, b=b)
    images = [normal(2, 64, 30, 17), normal(3, 64, 2, 5), normal(2, 64, 9, 41)]
    assert rewrites(layer, images[0]) == ["winograd_2d"]
    assert all(error_of(layer(x), x, w, b, 1) < 3e-5 for x in images)
    assert len({id(layer.instance_for(x)) for x in images}) == 1


def test_a_weight_that_is_not_bound_is_left_alone_and_so_is_any_with_the_option_off():
    x, w, b = normal(1, 64, 30, 30), normal(64, 64, 3, 3), normal(64)
    x[0, 0, 5, 5] = np.inf
    assert not akg.loads(LAYER).f.bind(b=b).explain(x, w).facts.rewrites
    exact = akg.loads(LAYER, rewrite_weights=False).f.bind(w=w, b=b)(x)
    assert (~np.isfinite(exact[0, 0])).sum() == 9
    assert (~np.isfinite(akg.loads(LAYER).f.bind(w=w, b=b)(x)[0, 0])).sum() > 9


def test_the_weights_are_transformed_ahead_of_the_calls():
    layer = akg.loads(LAYER).f.bind(w=normal(64, 64, 3, 3), b=normal(64))
    sizes = sorted(array.size for array in layer.instance_for(normal(1, 64, 30, 30)).weights)
    assert sizes == [4 * 6, 6 * 6, 64, 36 * 64 * 64]


def test_a_list_gives_a_declared_local_its_values():
    source = "op f(x: f32[2]) -> (y) { t: f32[3, 2] = [[1, 2], [3, 4.5], [-1, 0]]; y = t @ x }"
    assert akg.loads(source).f([1, 10]).tolist() == [21, 48, -1]
    with pytest.raises(akg.CompileError, match="rows must have one length"):
        akg.loads(source.replace("[-1, 0]", "[-1]"))


def test_a_convolution_without_a_bias_gets_it_too():
    x, w = normal(1, 64, 30, 30), normal(64, 64, 3, 3)
    layer = akg.loads(LAYER.replace(", b: f32[F]", "").replace(" b,", "")).f.bind(w=w)
    assert rewrites(layer, x) == ["winograd_2d"]
    assert error_of(layer(x), x, w, np.zeros(64), 1) < 3e-5
