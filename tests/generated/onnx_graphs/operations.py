"""Elementwise operators, reductions, movement and indexing. Each function adds one to a draft, and gives its result.

Operators whose result jumps, such as comparisons, take only exact values.
"""

import numpy as np
from generated.onnx_graphs.draft import FLOATS, INTEGERS, require, tensor_type

AXES = range(1, 6)  # the ranks that have an axis
NUMBERS = "fiu"
_ENDLESS = 2**63 - 1


def partner(draft, x, exact=False, dtype=None):
    """A tensor that may broadcast with x."""
    dtype, kind = dtype or x.dtype, draft.one_of("old", "input", "input", "weight", "scalar")
    if kind == "old":
        return draft.pick(exact=exact)
    if kind != "input":
        return draft.new_weight((x.fixed_size(-1),) if x.rank and kind == "weight" else (), dtype)
    shapes = np.array(x.shapes, int)
    for axis in range(x.rank):
        if draft.random.random() < 0.25:
            shapes[draft.one_of(slice(None), slice(None), -1), axis] = 1  # in every call, or only in the last
    return draft.new_input(shapes[:, draft.one_of(0, 0, 1) :].tolist(), dtype)


def arithmetic(draft):
    x = draft.pick()
    kinds = ["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"] + ["BitwiseAnd", "BitwiseXor"] * (x.dtype.kind != "f")
    kind = draft.one_of("And", "Or", "Xor") if x.dtype.kind == "b" else draft.one_of(*kinds)
    return draft.node(kind, *draft.random.sample([x, partner(draft, x)], 2))


def division(draft):
    kind = draft.one_of("Div", "Mod")
    x = draft.pick(kinds=NUMBERS, exact=kind == "Mod")
    divisor = draft.constant(draft.one_of(2, 3, {"f": 0.3, "i": -3, "u": 7}[x.dtype.kind]), x.dtype)
    attributes = {"fmod": int(x.dtype.kind == "f" or draft.one_of(0, 1))} if kind == "Mod" else {}
    return draft.node(kind, x, divisor, **attributes)


def folded(draft):
    """Arithmetic on initializers alone, which an importer does ahead of time. Integers wrap."""
    x = draft.pick(kinds=NUMBERS)
    shape, values = (x.fixed_size(-1),) if x.rank else (), None
    if x.dtype.kind != "f":
        values = [3, 7, np.iinfo(x.dtype).max, np.iinfo(x.dtype).max // 3 * 2]
    y = draft.new_weight(shape, x.dtype, values)
    for _ in range(draft.one_of(1, 2)):
        y = draft.node(draft.one_of("Add", "Sub", "Mul", "Max"), y, draft.new_weight(shape, x.dtype, values))
    return draft.node("Add", x, y)


def function(draft):
    x = draft.pick()
    kinds = "Abs Neg Relu Identity Not Tanh Sigmoid Erf Sin Softsign LeakyRelu Elu HardSigmoid HardSwish Gelu Clip Log"
    kind = draft.one_of(*kinds.split(), *["Floor", "Ceil", "Round", "Sign"] * x.exact)
    if kind == "Clip":
        return draft.node(kind, x, draft.constant(0.3, x.dtype), draft.constant(2, x.dtype))
    if kind == "Log":
        positive = draft.node("Add", draft.node("Abs", x), draft.constant(1, x.dtype))
        return draft.node(draft.one_of("Log", "Sqrt", "Reciprocal"), positive)
    require(kind not in ("Erf", "Gelu") or x.dtype in ("float16", "float32"))  # the reference's erf is in float32
    return draft.node(kind, x)


def comparison(draft):
    x = draft.pick(exact=True)
    mask = draft.node(draft.one_of("Equal", "Less", "LessOrEqual", "Greater"), x, partner(draft, x, exact=True))
    return draft.node("Where", mask, x, partner(draft, x)) if draft.one_of(False, True) else mask


def cast(draft):
    dtype = draft.one_of(*FLOATS, *INTEGERS, "bool")
    x = draft.pick(exact=dtype not in FLOATS)
    if x.dtype.kind == "f" and dtype in INTEGERS:  # out of range, it is undefined
        x = draft.node("Clip", x, draft.constant(0, x.dtype), draft.constant(100, x.dtype))
    return draft.node("Cast", x, to=tensor_type(dtype))


def reduction(draft):
    x = draft.pick(AXES, NUMBERS)
    axis, keep = draft.axis(x), draft.one_of(0, 1)
    kinds = ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceSumSquare", "CumSum"]
    kinds += ["Softmax", "LogSoftmax", "ReduceL2", "ReduceLogSumExp"] if x.dtype.kind == "f" else ["ReduceProd"]
    kind = draft.one_of(*kinds, *["ArgMax", "ArgMin"] * x.exact)
    if kind.startswith("Arg"):
        return draft.node(kind, x, axis=axis, keepdims=keep, select_last_index=draft.one_of(0, 1))
    if kind.endswith("Softmax"):
        return draft.node(kind, x, axis=axis)
    if kind == "CumSum":
        return draft.node(kind, x, axis, exclusive=draft.one_of(0, 1), reverse=draft.one_of(0, 1))
    if kind == "ReduceMean" and x.dtype.kind != "f":  # the mean of a sum that wraps has no one meaning
        require(all(np.abs(each.astype(float)).sum() < min(np.iinfo(x.dtype).max, 2**53) for each in x.examples))
    axes = draft.one_of([[axis]], [[axis]], [[0, -1][: x.rank]], [])
    return draft.node(kind, x, *axes, keepdims=keep)


def sliced(draft):
    x, step = draft.pick(AXES), draft.one_of(1, 1, 1, 2, 3, -1, -2)
    low, high = draft.one_of(0, 1, 2, -2, -3, -6, -8, -99, -_ENDLESS), draft.one_of(-1, -2, 2, 4, 6, 99, _ENDLESS)
    start, end = (low, high) if step > 0 else (high, low)
    return draft.node("Slice", x, [start], [end], [draft.axis(x)], [step])


def movement(draft):
    x = draft.pick(AXES)
    axis, order = draft.axis(x), draft.random.sample(range(x.rank), x.rank)
    kind, operands, attributes = draft.one_of(
        ("Transpose", [], {"perm": order}),
        ("Unsqueeze", [[axis]], {}),
        ("Squeeze", [[axis]], {}),
        ("Flatten", [], {"axis": axis}),
        ("Reshape", [draft.one_of([0, -1], [-1], [-1, 2], [0, 1, -1])], {}),
        ("Tile", [[draft.one_of(1, 1, 2) for _ in order]], {}),
        ("Split", [], {"axis": axis, "num_outputs": 2, "outputs": 2}),
        ("Trilu", [draft.one_of(-1, 0, 1)], {"upper": draft.one_of(0, 1)}),
    )
    require(kind != "Trilu" or x.rank > 1)
    return draft.node(kind, x, *operands, **attributes)


def concat(draft):
    x = draft.pick(AXES)
    other = draft.pick([x.rank]) if draft.one_of(False, True) else draft.new_input(x.shapes, x.dtype)
    return draft.node("Concat", x, other, axis=draft.axis(x))


def pad(draft):
    x, mode = draft.pick(AXES, NUMBERS), draft.one_of("constant", "edge", "reflect", "wrap")
    amounts = [draft.one_of(0, 0, 0, 1, 2, 4, -1) for _ in range(2 * x.rank)]
    for axis in range(x.rank):
        pair = amounts[axis :: x.rank]
        left = x.least_size(axis) + sum(min(amount, 0) for amount in pair)
        require(left >= (2 if mode == "reflect" and max(pair) > 0 else 1))
    value = [draft.new_weight((), x.dtype)] if mode == "constant" and draft.one_of(False, True) else []
    return draft.node("Pad", x, amounts, *value, mode=mode)


def _index(draft, x, axis, shapes):
    """Positions along an axis, from either end, as an input or an initializer."""
    dtype = draft.one_of("int64", "int64", "int32")
    if len(set(shapes)) == 1 and draft.one_of(False, True):
        return draft.new_weight(shapes[0], dtype, range(-x.least_size(axis), x.least_size(axis)))
    return draft.new_input(shapes, dtype, [range(-shape[axis], shape[axis]) for shape in x.shapes])


def gather(draft):
    x = draft.pick(AXES)
    axis = draft.axis(x)
    return draft.node(
        "Gather", x, _index(draft, x, axis, [draft.one_of((), (), (3,), (2, 2))] * draft.calls), axis=axis
    )


def gather_nd(draft):
    x = draft.pick(AXES)
    batches = draft.one_of(0, int(x.rank > 1))
    index = _index(draft, x, batches, [(shape[0] if batches else 3, 1) for shape in x.shapes])
    return draft.node("GatherND", x, index, batch_dims=batches)


def by_elements(draft):
    """The index may be smaller than the data in the other axes. A plain scatter never writes one place twice."""
    x, kind = draft.pick(AXES, NUMBERS), draft.one_of("gather", "gather", "none", "add", "max")
    axis, shapes = draft.axis(x), np.array(x.shapes)
    shapes[:, draft.axis(x)] = draft.one_of(1, shapes.min())
    shapes[:, axis] = 1 if kind == "none" else draft.one_of(1, 3)
    shapes = list(map(tuple, shapes.tolist()))
    index = _index(draft, x, axis, shapes)
    if kind == "gather":
        return draft.node("GatherElements", x, index, axis=axis)
    return draft.node("ScatterElements", x, index, draft.new_input(shapes, x.dtype), axis=axis, reduction=kind)


FREQUENCIES = {
    arithmetic: 8,
    division: 2,
    folded: 3,
    function: 6,
    comparison: 4,
    cast: 4,
    reduction: 8,
    sliced: 7,
    movement: 7,
    concat: 2,
    pad: 5,
    gather: 3,
    gather_nd: 2,
    by_elements: 3,
}
