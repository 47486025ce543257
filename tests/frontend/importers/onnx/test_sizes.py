"""Symbolic sizes: every valid call gets ONNX's result, and an invalid one an error that names the node."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_cases import parsed
from scheduled import normal

import akg
from akg.importers.onnx.export import export
from akg.importers.onnx.reading import read

END = 2**63 - 1


def assert_matches(model, *calls):
    """Each call is a list of arrays, or of shapes of floats."""
    function = akg.from_onnx(model, target="reference")
    for call in calls:
        arrays = [normal(*each) if isinstance(each, tuple) else each for each in call]
        (expected,) = ReferenceEvaluator(model).run(None, dict(zip(function.inputs, arrays, strict=True)))
        np.testing.assert_allclose(function(*arrays), expected, rtol=1e-4, atol=1e-5, strict=True, err_msg=str(call))


def of_two(body, first="m", second="n", **weights):
    return parsed(f"g (float[{first}] a, float[{second}] b) => (float[?] y) {{ {body} }}", **weights)


def of_one(body, shape="n", **weights):
    return parsed(f"g (float[{shape}] x) => (float[?] y) {{ {body} }}", **weights)


@pytest.mark.parametrize("body", ["y = Add(a, b)", "s = Shape(b) y = Expand(a, s)", "y = Max(a, b, a)"])
@pytest.mark.parametrize("names", [("m", "n"), ("n", "n")])
def test_a_symbolic_size_of_1_broadcasts(body, names):
    assert_matches(model := of_two(body, *names), *([(m,), (n,)] for m, n in [(3, 3), (1, 4), (4, 1), (1, 0), (1, 1)]))
    with pytest.raises(akg.CallError, match=r"^g: node \d \(\w+\): the shapes \[2\] and \[3\] do not broadcast"):
        akg.from_onnx(model, target="reference")(normal(2), normal(3))


def test_one_translation_serves_each_pattern_of_ones(translations):
    assert_matches(
        of_two("y = Add(a, b)"), *([(m,), (n,)] for m, n in [(3, 3), (1, 1), (5, 5), (1, 4), (1, 6), (1, 7)])
    )
    assert translations == [(("m",), ("n",)), ((1,), ("n",))]


def test_products_broadcast_their_batches_but_not_their_inner_sizes():
    for body in ("y = MatMul(a, b)", 'y = Einsum<equation = "...ik,...kj">(a, b)'):
        assert_matches(of_two(body, "p, 2, k", "q, l, 2"), [(3, 2, 4), (3, 4, 2)], [(1, 2, 4), (3, 4, 2)])
    with pytest.raises(akg.CallError, match=r"node 0 \(MatMul\): \[2, 1\] cannot be multiplied by \[3, 2\]"):
        akg.from_onnx(of_two("y = MatMul(a, b)", "2, k", "l, 2"), target="reference")(normal(2, 1), normal(3, 2))


def test_a_symbolic_0_in_a_reshape_copies_the_dimension():
    model = of_two("s = Shape(b) t = Concat<axis = 0>(s, rest) y = Reshape(a, t)", "2, 3", rest=[-1])
    assert_matches(model, *([(2, 3), (n,)] for n in (3, 0, 6)))
    with pytest.raises(akg.CallError, match=r"node 2 \(Reshape\): \[2, 3\] cannot be reshaped"):
        akg.from_onnx(model, target="reference")(normal(2, 3), normal(4))


@pytest.mark.parametrize("name", ["?", "", "None", "-1", "size"])
def test_dimensions_with_one_name_may_differ(name):
    model = of_one("y = Transpose(x)", "p, q")
    for dimension in model.graph.input[0].type.tensor_type.shape.dim:
        dimension.dim_param = name
    assert_matches(model, [(2, 3)], [(2, 2)])
    if name != "size":
        assert akg.loads(export(read(model))[0], target="reference").model(normal(2, 3)).shape == (3, 2)


def test_a_name_that_cannot_stand_for_one_size_is_split():
    model = of_two("c = Concat<axis = 0>(a, one) y = Add(c, b)", "n", "n", one=np.float32([1]))
    assert_matches(model, [(3,), (4,)], [(5,), (6,)])
    assert akg.loads(export(read(model))[0], target="reference").model([1, 2], [1, 1, 1], [1]).tolist() == [2, 3, 2]


@pytest.mark.parametrize("bounds", [(-8, -1, 1), (-6, END, 2), (2, 5, 1), (-1, -END, -1), (4, 1, -2), (1, END, END)])
def test_a_slice_is_clamped_to_any_size(bounds, translations):
    model = of_one(
        "y = Slice(x, a, b, axes, c)", axes=[0], **{name: [n] for name, n in zip("abc", bounds, strict=True)}
    )
    assert_matches(model, *([(n,)] for n in (9, 3, 1, 0)))
    assert len(translations) == 1


@pytest.mark.parametrize("start", ["start = Neg(n)", "start = Sub(n, three)"])
def test_a_symbolic_bound_may_change_its_sign(start):
    model = of_two(f"n = Shape(b) {start} y = Slice(a, start, end)", three=[3], end=[END])
    assert_matches(model, *([(6,), (n,)] for n in (4, 2, 0, 9)))


def test_a_squeeze_without_axes_drops_a_symbolic_1():
    assert_matches(of_one("y = Squeeze(x)", "n, 1, 3"), [(2, 1, 3)], [(1, 1, 3)])
    assert_matches(of_one("s = Squeeze(x) y = Transpose<perm = [1, 0]>(s)", "n, 2, 3"), [(1, 2, 3)])


def test_a_shape_that_is_computed_in_floats_splits_the_model_once(translations):
    body = """s = Shape<start = 1>(x) f = Cast<to = 1>(s) r = Sqrt(f) e = Cast<to = 7>(r)
      t = Concat<axis = 0>(zero, e, e) y = Reshape(x, t)"""
    assert_matches(of_one(body, "batch, n", zero=[0]), [(2, 9)], [(3, 9)], [(2, 16)])
    assert len(translations) == 3  # the second part has one more, in which the 0 is a number


def test_a_shape_may_come_from_any_operator():
    model = of_two("top = ArgMax(b) y = Tile(a, top)")
    assert_matches(model, [(2,), np.float32([0, 1, 5])], [(2,), np.float32([0, 7, 5])])


@pytest.mark.parametrize(("code", "dtype", "factor"), [(6, "i4", 2**23), (2, "u1", 3), (7, "i8", 6364136223846793005)])
def test_arithmetic_on_sizes_wraps_in_its_type(code, dtype, factor):
    body = f"s = Shape(x) t = Cast<to = {code}>(s) p = Mul(t, factor) y = Mod(p, seven)"
    model = of_one(body, factor=np.array([factor], dtype), seven=np.array([7], dtype))
    assert_matches(model, [(5,)], [(300,)])


def test_a_quotient_of_sizes_rounds_toward_zero():
    assert_matches(of_one("s = Shape(x) d = Sub(s, five) y = Div(d, two)", five=[5], two=[2]), [(2,)], [(8,)])


def test_a_reflection_may_be_longer_than_its_axis():
    function = akg.from_onnx(of_one('y = Pad<mode = "reflect">(x, pads)', pads=[4, 5]), target="reference")
    for x in (normal(7), normal(3), normal(1)):
        np.testing.assert_array_equal(function(x), np.pad(x, (4, 5), "reflect"))


@pytest.mark.parametrize(
    ("body", "size", "message"),
    [
        ("y = Gather(x, one)", 1, r"\(Gather\): index 1 is out of range for an axis of 1"),
        ("y = Squeeze(x, zero)", 2, r"\(Squeeze\): axis 0 of \[2\] must have the size 1"),
        ("y, z = Split(x, parts)", 4, r"\(Split\): an axis of 4 cannot be split into \[1, 2\]"),
        ("y, i = TopK(x, one)", 0, r"\(TopK\): an axis of 0 has no top 1"),
        ("y = ArgMax(x)", 0, r"\(ArgMax\): axis 0 is empty"),
    ],
)
def test_an_invalid_size_names_its_node(body, size, message):
    function = akg.from_onnx(of_one(body, zero=[0], one=[1], parts=[1, 2]), target="reference")
    with pytest.raises(akg.CallError, match=f"^g: node 0 {message}"):
        function(normal(size))


def test_a_call_must_have_the_declared_rank_and_numbers():
    function = akg.from_onnx(of_one("y = Relu(x)", "n, 3"), target="reference")
    for shape in [(3,), (2, 4)]:
        with pytest.raises(akg.CallError, match=r"^g: x must have the shape \[n, 3\]"):
            function(normal(*shape))


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("scale", [2, 3])
def test_a_whole_scale_repeats_the_elements_of_a_symbolic_axis(rounding, scale):
    body = f's = Constant<value_floats = [1.0, {scale}.0]>() y = Resize<nearest_mode = "{rounding}">(x, , s)'
    assert_matches(parsed(f"g (float[2, n] x) => (float[2, m] y) {{ {body} }}"), [(2, 1)], [(2, 7)])


@pytest.mark.parametrize("length", [3, 4])
def test_a_convolution_refuses_an_input_that_is_shorter_than_its_window(length):
    graph = "g (float[1, 1, n] x) => (float[1, 1, ?] y) { c = Conv(x, w) y = ConvTranspose(c, w) }"
    function = akg.from_onnx(parsed(graph, w=np.ones((1, 1, 5), np.float32)), target="reference")
    assert function(np.ones((1, 1, 5), np.float32)).tolist() == [[[5] * 5]]
    with pytest.raises(akg.CallError, match=r"node 0 \(Conv\): axis 2 of the input, with its padding, is shorter"):
        function(normal(1, 1, length))
