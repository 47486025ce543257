"""Arithmetic on shapes, as exporters write it. Each function adds a few nodes to a draft, and gives the last result."""

from generated.onnx_graphs.draft import require, tensor_type
from generated.onnx_graphs.operations import AXES, NUMBERS


def _cast(draft, x, dtype):
    return x if x.dtype == dtype else draft.node("Cast", x, to=tensor_type(dtype))


def _size(draft, x, axis):
    """As a tensor of one element."""
    axis %= x.rank
    way = draft.one_of("attributes", "gather", "scalar", "slice")
    if way == "attributes":
        return draft.node("Shape", x, start=axis, end=axis + 1)
    shape = draft.node("Shape", x)
    if way == "slice":
        return draft.node("Slice", shape, [axis], [axis + 1], [0], [1])
    if way == "gather":
        return draft.node("Gather", shape, [axis - x.rank])
    return draft.node("Unsqueeze", draft.node("Gather", shape, axis), [0])


def _computed_size(draft, x, axis):
    size, dtype = _size(draft, x, axis), draft.one_of("int64", "int64", "int32", "float32")
    size = _cast(draft, size, dtype)
    for _ in range(draft.one_of(0, 1, 1, 2)):
        kind, number = draft.one_of(("Add", 1), ("Sub", 1), ("Sub", 4), ("Mul", 2), ("Div", 2), ("Min", 4), ("Max", 3))
        size = draft.node(kind, size, draft.constant([number], dtype))
    if dtype == "float32" and draft.one_of(False, True):
        size = draft.node(draft.one_of("Floor", "Ceil"), size)
    require(size.exact)
    return _cast(draft, size, "int64")


def reshape(draft):
    x = draft.pick(AXES)
    parts = [_size(draft, x, axis) for axis in draft.random.sample(range(x.rank), draft.random.randint(1, x.rank))]
    if len(parts) > 1 and draft.one_of(False, True):
        parts[:2] = [draft.node("Mul", *parts[:2])]
    elif draft.one_of(False, True):
        parts[0] = _computed_size(draft, x, draft.axis(x))
        require(all(each > 0 for each in parts[0].examples))
    parts.insert(draft.random.randint(0, len(parts)), [-1])
    return draft.node("Reshape", x, draft.node("Concat", *parts, axis=0))


def expand(draft):
    x = draft.pick(range(1, 5))
    if draft.one_of(False, True):
        shapes = [(*shape[:-1], 1) for shape in x.shapes]
        shapes[-1] = draft.one_of(shapes[-1], (1,) * x.rank)
        return draft.node("Expand", draft.new_input(shapes, x.dtype), draft.node("Shape", x))
    shape = draft.node("Concat", _computed_size(draft, x, draft.axis(x)), [1] * x.rank, axis=0)
    return draft.node("Expand", x, shape)


def slice_by_size(draft):
    x, like = draft.pick(AXES), draft.pick(AXES)
    bound = _computed_size(draft, like, draft.axis(like))
    if draft.one_of(False, False, True):
        bound = draft.node("Neg", bound)
    start, end = draft.one_of(([0], bound), ([1], bound), (bound, [2**63 - 1]))
    return draft.node("Slice", x, start, end, [draft.axis(x)], [draft.one_of(1, 1, 2)])


def positions(draft):
    x, dtype = draft.pick(AXES, NUMBERS), draft.one_of("int64", "int64", "int32", "float32")
    size = _cast(draft, draft.node("Squeeze", _size(draft, x, -1), [0]), dtype)
    zero, step = draft.constant(0, dtype), draft.one_of(1, 1, -1, 2)
    numbers = draft.node("Range", *((zero, size) if step > 0 else (size, zero)), draft.constant(step, dtype))
    return numbers if step == 2 else draft.node("Add", x, _cast(draft, numbers, x.dtype))


def size_as_number(draft):
    x, like = draft.pick(kinds=NUMBERS), draft.pick(AXES)
    size = _computed_size(draft, like, draft.axis(like)) if draft.one_of(0, 1, 1) else draft.node("Size", like)
    return draft.node(draft.one_of("Add", "Mul", "Min"), x, _cast(draft, size, x.dtype))


def filled(draft):
    x = draft.pick(AXES, NUMBERS)
    return draft.node("Sub", _cast(draft, draft.node("ConstantOfShape", draft.node("Shape", x)), x.dtype), x)


FREQUENCIES = {reshape: 7, expand: 4, slice_by_size: 5, positions: 3, size_as_number: 3, filled: 1}
