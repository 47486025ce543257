import math

import numpy as np
import pytest
from infos import Info, literal

import akg
from akg.importers.mindspore.translation import PRIMITIVES

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(2, 3, 5)).astype("f4")
UNIT = rng.uniform(0.1, 0.9, (3, 5)).astype("f4")
CUBE = rng.normal(size=(2, 3, 4)).astype("f4")
SPECIAL = np.array([1, np.inf, np.nan, -np.inf], "f4")
TOPS, BOTTOMS = np.array([7, -7, 7, -7, 6], "i4"), np.array([2, 2, -2, -2, -3], "i4")
P, Q = X > 0, Y > 0
Z, W = (X + 1j * Y).astype("c8"), (UNIT[0] - 1j * X[0]).astype("c8")
PLACES, POINTS = np.array([2, -1, 0, 3, 2], "i4"), np.array([[1, 4], [3, 0], [1, 4], [0, -1]], "i4")
IMAGE, FILTERS = rng.normal(size=(1, 5, 6, 2)).astype("f4"), rng.normal(size=(3, 2, 2, 2)).astype("f4")
LEFT, RIGHT = rng.normal(size=(32, 48)).astype("f4"), rng.normal(size=(48, 16)).astype("f4")


class Fractal(np.ndarray):
    """Marks an array as FRACTAL_NZ."""


def fractal(plain):
    blocks = np.zeros((-(-plain.shape[1] // 16), -(-plain.shape[0] // 16), 16, 16), plain.dtype)
    for (row, column), value in np.ndenumerate(plain):
        blocks[column // 16, row // 16, row % 16, column % 16] = value
    return blocks.view(Fractal)


def convolved():
    """With a row above, a column on the right, a stride of 2 down and a dilation of 2 across."""
    padded, y = np.pad(IMAGE[0], [(1, 0), (0, 1), (0, 0)]), np.zeros((1, 3, 5, 3), "f4")
    for _, i, j, f in np.ndindex(y.shape):
        y[0, i, j, f] = (padded[2 * i : 2 * i + 2, j : j + 3 : 2] * FILTERS[f]).sum()
    return y


def added(start, *updates):
    result = start.copy()
    for place, update in updates:
        result[place] += update
    return result


def ints(value):
    return literal(value, "int64")


UNARY = {"Neg": np.negative, "Abs": abs, "Sign": np.sign, "Floor": np.floor, "Exp": np.exp, "Expm1": np.expm1}
UNARY |= {"Sin": np.sin, "Cos": np.cos, "Tanh": np.tanh, "Atan": np.arctan, "Asinh": np.arcsinh}
UNARY |= {"Reciprocal": np.reciprocal, "ZerosLike": np.zeros_like, "Erf": np.vectorize(math.erf, "f")}
ON_UNIT = {"Log": np.log, "Sqrt": np.sqrt, "Rsqrt": lambda x: x**-0.5, "Asin": np.arcsin, "ACos": np.arccos}
BINARY = {"Add": np.add, "TensorAdd": np.add, "Sub": np.subtract, "Mul": np.multiply, "Atan2": np.arctan2}
BINARY |= {"Div": np.divide, "RealDiv": np.divide, "Maximum": np.maximum, "Minimum": np.minimum}
ROUNDED = {"FloorDiv": np.floor_divide, "FloorMod": np.mod, "Mod": np.fmod}
ORDERS = {"Greater": np.greater, "GreaterEqual": np.greater_equal, "Less": np.less, "LessEqual": np.less_equal}
EQUALITIES = {"Equal": np.equal, "NotEqual": np.not_equal}
SELECTS = dict(zip(("SelectGT", "SelectGE", "SelectLT", "SelectLE"), ORDERS.values(), strict=True))
REDUCTIONS = {"ReduceSum": np.sum, "ReduceProd": np.prod, "ReduceMax": np.max, "ReduceMin": np.min}
MARKS = {"begin_mask": 8, "end_mask": 8, "shrink_axis_mask": 1, "new_axis_mask": 2, "ellipsis_mask": 4}

# A primitive, its operands, the result, and any attributes.
SIMPLE = [
    *((name, [X], function(X)) for name, function in UNARY.items()),
    *((name, [UNIT], function(UNIT)) for name, function in ON_UNIT.items()),
    *((name, [X, Y[0]], function(X, Y[0])) for name, function in (BINARY | ROUNDED).items()),
    *((name, [TOPS, BOTTOMS], function(TOPS, BOTTOMS)) for name, function in ROUNDED.items()),
    *((name, [TOPS, literal(6, "int32")], function(TOPS, 6)) for name, function in (ORDERS | EQUALITIES).items()),
    *((name, [TOPS, literal(6, "int32"), X, Y], np.where(test(TOPS, 6), X, Y)) for name, test in SELECTS.items()),
    *((name, [SPECIAL], getattr(np, name.lower())(SPECIAL)) for name in ("IsInf", "IsNan", "IsFinite")),
    *((name, [CUBE], function(CUBE, (0, 2)), {"axis": [-1, 0]}) for name, function in REDUCTIONS.items()),
    ("Acosh", [UNIT + 1], np.arccosh(UNIT + 1)),
    ("Pow", [X, literal(2.0)], X * X),
    ("Div", [TOPS, BOTTOMS], np.array([3, -3, -3, 3, -2], "i4")),
    ("Mul", [np.array([100, -3], "i1"), literal(2, "int8")], np.array([-56, -6], "i1")),
    ("Add", [literal(1.0), literal(-2.5)], np.full((2, 2), -1.5, "f4")),
    ("Maximum", [SPECIAL, literal("-inf")], SPECIAL),
    ("Greater", [X, literal(0.0)], P.astype("f4")),
    ("Equal", [np.array([0.1, 0.2], "f2"), literal(0.1, "float16")], np.array([True, False])),
    ("Mul", [X[:, :2], literal([2.0, 3.0])], X[:, :2] * np.array([2, 3], "f4")),
    ("Equal", [np.array([0.1, np.float32(0.1)]), literal(0.1)], np.array([False, True])),
    ("Sub", [np.array([1e8]), literal(100000010.0)], np.array([-8.0])),
    ("Round", [np.array([0.5, 1.5, -2.6], "f4")], np.array([0, 2, -3], "i4")),
    ("LogicalAnd", [P, Q], P & Q),
    ("LogicalOr", [P, Q], P | Q),
    ("LogicalNot", [P], ~P),
    ("Select", [P.astype("f4"), literal(1.0), literal(-1.0)], np.where(P, 1, -1).astype("f4")),
    ("Select", [literal(True, "bool"), X[0], Y], np.tile(X[0], (3, 1))),
    ("LogicalOr", [literal(False, "bool"), P], P),
    ("Mod", [literal(-7, "int32"), BOTTOMS], np.full(5, -1, "i4")),
    ("Add", [np.array([1], "u8"), literal(2**64 - 2, "uint64")], np.array([2**64 - 1], "u8")),
    ("Mul", [literal(-2.0), X], -2 * X),
    ("Neg", [literal(-2.0)], np.array([2], "f4")),
    ("Add", [P, Q], P | Q),
    ("Mul", [X, literal([1.0, 2.0, 3.0, 4.0, 5.0])], X * np.arange(1, 6, dtype="f4")),
    ("AddN", [TOPS + n for n in range(70)], TOPS * 70 + sum(range(70))),
]
STRUCTURED = [
    ("Cast", [X * 4, ints(34)], (X * 4).astype("i4")),
    ("Cast", [TOPS - 6], TOPS != 6),
    ("ReduceSum", [CUBE, ints(1)], CUBE.sum(1, keepdims=True)),
    ("ReduceSum", [CUBE], CUBE.sum().reshape(1), {"axis": []}),
    ("ReduceSum", [CUBE, ints(987654321) | {"shape": [0]}], CUBE, {"skip_mode": True}),
    ("ReduceSum", [np.array([2048, 1], "f2")], np.array([2049], "f4"), {"axis": 0}),
    ("Argmax", [CUBE], CUBE.argmax(1).astype("i4"), {"axis": 1}),
    ("Argmin", [CUBE], CUBE.argmin().reshape(1), {"axis": []}),
    ("ElemAny", [-UNIT], np.zeros(1, "f4")),
    ("ElemAny", [P], np.ones(1, "f4")),
    ("ElemAll", [P], np.zeros(1, bool)),
    ("ElemAll", [UNIT], np.ones(1, "f4")),
    ("CumSum", [CUBE, ints(-2)], CUBE.cumsum(1)),
    ("CumSum", [TOPS], np.array([-1, 6, -1, 6, 0], "i4"), {"axis": 0, "exclusive": True, "reverse": True}),
    ("CumProd", [BOTTOMS], np.array([1, 2, 4, -8, 16], "i4"), {"axis": [0], "exclusive": True}),
    ("CumProd", [X], X[::-1].cumprod(0)[::-1], {"axis": 0, "reverse": True}),
    ("Reshape", [CUBE, ints([6, -1])], CUBE.reshape(6, 4)),
    ("ExpandDims", [X], X[:, None], {"axis": 1}),
    ("BroadcastTo", [X[:, :1], ints([2, 3, 5])], np.broadcast_to(X[:, :1], (2, 3, 5))),
    ("Tile", [X, ints([2, 1, 3])], np.tile(X, (2, 1, 3))),
    ("Transpose", [CUBE, ints([2, 0, 1])], CUBE.transpose(2, 0, 1)),
    ("Concat", [X, Y[:, :2]], np.hstack([X, Y[:, :2]]), {"axis": -1}),
    ("StridedSlice", [X, ints([1, -1]), ints([9, 0]), ints([1, -2])], X[1:, -1:0:-2]),
    ("StridedSlice", [CUBE, ints([-1, 0, 0, 0]), ints([0] * 4), ints([1, 1, 1, -1])], CUBE[-1, None, ..., ::-1], MARKS),
    ("PadAkg", [X], np.pad(X, [(1, 0), (2, 3)], constant_values=7), {"head": [1, 2], "tail": [0, 3], "pad_val": 7}),
    ("UnPadAkg", [X], X[:2, :4], {"tail": [1, 1]}),
    ("Gather", [X, PLACES, ints(0)], np.stack([X[2], 0 * X[0], X[0], 0 * X[0], X[2]])),
    ("Gather", [X, np.array([[4], [0], [1]], "i1")], X[[0, 1, 2], [4, 0, 1]][:, None], {"axis": 1, "batch_dims": 1}),
    ("GatherNd", [X, POINTS], np.array([X[1, 4], 0, X[1, 4], 0], "f4")),
    ("TensorScatterAdd", [X, POINTS, Y[0, :4]], added(X, ((1, 4), Y[0, 0]), ((1, 4), Y[0, 2]))),
    ("UnsortedSegmentSum", [X.T, PLACES, ints(3)], added(0 * X[:, :3], (2, X[:, 0]), (0, X[:, 2]), (2, X[:, 4]))),
    ("OneHot", [PLACES, ints(3), literal(5.0), X[0, :1]], np.where(PLACES[:, None] == range(3), 5, X[0, 0])),
    ("OneHot", [PLACES, literal(1.0), literal(0.0)], (PLACES[:, None] == range(3)).T.astype("f4"), {"axis": 0}),
    ("MatMul", [X, Y, UNIT[0]], X.T @ Y + UNIT[0], {"transpose_a": True}),
    ("BatchMatMul", [CUBE, CUBE[0], literal(False, "bool"), literal(True, "bool")], CUBE @ CUBE[0].T),
    ("Conv2D", [IMAGE, FILTERS], convolved(), {"pad_list": [1, 0, 0, 1], "stride": [1, 1, 2, 1], "dilation": [1, 2]}),
    ("TransData", [LEFT[:20, :40]], fractal(LEFT[:20, :40])),
    ("TransData", [fractal(LEFT[:20, :40])], LEFT[:20, :40]),
    ("Add", [fractal(LEFT), LEFT[0]], fractal(LEFT + LEFT[0])),
    ("Sub", [fractal(LEFT), LEFT[:, :1]], fractal(LEFT - LEFT[:, :1])),
    ("MatMul", [fractal(LEFT), fractal(RIGHT), RIGHT[0]], fractal(LEFT @ RIGHT + RIGHT[0])),
    ("CReal", [Z], X),
    ("CImag", [Z], Y),
    ("Complex", [X, Y], Z),
    *((name, [Z, W], BINARY[name](Z, W)) for name in ("Add", "Sub", "Mul")),
    ("Neg", [Z], -Z),
]
CASES = SIMPLE + STRUCTURED
REAL_CASES = [case for case in CASES if case[1][0] is not Z and case[2] is not Z]  # source takes no complex arrays


def layout(array):
    return "FRACTAL_NZ" if isinstance(array, Fractal) else "DefaultFormat"


def load_printed(path, target):
    return akg.load(path, target=target)["Fused_Test_1"]


def check(load, folder, target, name, operands, expected, attributes=None):
    info = Info()
    described = [x if isinstance(x, dict) else info.input(x, format=layout(x)) for x in operands]
    path = info.save(folder, info.op(name, described, expected, layout(expected), **attributes or {}))
    got = load(path, target=target)(*(x for x in operands if not isinstance(x, dict)))
    np.testing.assert_allclose(got, np.asarray(expected), rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_a_primitive_means_what_numpy_gives(tmp_path, case):
    check(akg.from_composite, tmp_path, "reference", *case)


@pytest.mark.parametrize("case", STRUCTURED, ids=lambda case: case[0])
def test_the_structured_primitives_compile(tmp_path, case):
    check(akg.from_composite, tmp_path, "cpu", *case)


@pytest.mark.parametrize("case", REAL_CASES, ids=lambda case: case[0])
def test_the_printed_source_means_the_same(tmp_path, case):
    check(load_printed, tmp_path, "reference", *case)


def test_every_primitive_has_a_case():
    assert set(PRIMITIVES) <= {case[0] for case in CASES}
