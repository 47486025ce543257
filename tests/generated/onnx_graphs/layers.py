"""The layers of networks. Each function adds one to a draft, and gives its result."""

from generated.onnx_graphs.draft import require


def matmul(draft):
    x, width = draft.pick(range(1, 5), "fi"), draft.one_of((), (1,), (3,), (7,), (17,), (33,))
    if draft.one_of(False, True, True):
        return draft.node("MatMul", x, draft.new_weight((x.fixed_size(-1), *width), x.dtype))
    return draft.node("MatMul", x, draft.new_input([(shape[-1], *width) for shape in x.shapes], x.dtype))


def gemm(draft):
    x, width = draft.pick([2], "fi"), draft.one_of(1, 5, 17)
    first, second = draft.one_of(0, 0, 1), draft.one_of(0, 1)
    depth, factors = x.fixed_size(1 - first), [1.0, 1.0, 2.0, 0.5 if x.dtype.kind == "f" else -1.0]
    shapes = [(width, depth) if second else (depth, width), *draft.one_of([], [(width,)], [(1, width)], [()])]
    weights = [draft.new_weight(shape, x.dtype) for shape in shapes]
    alpha, beta = draft.one_of(*factors), draft.one_of(*factors)
    return draft.node("Gemm", x, *weights, alpha=alpha, beta=beta, transA=first, transB=second)


def _window(draft, x, dilations):
    """Attributes of a window that fits in every call, and whose padding is narrower than itself."""
    sides = range(x.rank - 2)
    taps, dilations = [draft.one_of(1, 2, 3) for _ in sides], [draft.one_of(*dilations) for _ in sides]
    pads = [draft.random.randrange(size) for size in taps * 2]
    for n in sides:
        require(x.least_size(2 + n) + sum(pads[n :: len(taps)]) > (taps[n] - 1) * dilations[n])
    strides = [draft.one_of(1, 1, 2) for _ in sides]
    return {"kernel_shape": taps, "pads": pads, "strides": strides, "dilations": dilations}


def convolution(draft):
    x = draft.pick([3, 4], "f")
    channels, window = x.fixed_size(1), _window(draft, x, (1, 1, 2))
    groups = draft.one_of(1, 1, channels)
    outputs = groups * draft.one_of(1, 2, 5)
    shapes = [(outputs, channels // groups, *window["kernel_shape"]), *draft.one_of([], [(outputs,)])]
    y = draft.node("Conv", x, *(draft.new_weight(shape, x.dtype) for shape in shapes), group=groups, **window)
    return batch_norm(draft, y) if draft.one_of(False, True, True) else y


def batch_norm(draft, x=None):
    """The statistics may be of a wider type than the data."""
    x = x or draft.pick([2, 3, 4], "f")
    shape, wide = (x.fixed_size(1),), draft.one_of(x.dtype, "float32") if x.dtype == "float16" else x.dtype
    scale, shift, mean = (draft.new_weight(shape, dtype) for dtype in (x.dtype, x.dtype, wide))
    variance = draft.new_weight(shape, wide, [0.25, 1, 3] + [90000] * (wide != "float16"))
    return draft.node("BatchNormalization", x, scale, shift, mean, variance)


def pooling(draft):
    x, kind = draft.pick([3, 4], "f"), draft.one_of("MaxPool", "AveragePool", "GlobalAveragePool")
    if kind == "GlobalAveragePool":
        return draft.node(kind, x)
    counts = {"count_include_pad": draft.one_of(0, 1)} if kind == "AveragePool" else {}
    return draft.node(kind, x, **_window(draft, x, [1]), **counts)


def layer_norm(draft):
    x = draft.pick(range(1, 5), "f")
    require(x.dtype != "float64")  # whose statistics ONNX lets be float32
    weights = [draft.new_weight((x.fixed_size(-1),), x.dtype) for _ in range(draft.one_of(1, 2))]
    return draft.node("LayerNormalization", x, *weights, epsilon=2.0**-7)


FREQUENCIES = {matmul: 6, gemm: 8, convolution: 9, batch_norm: 2, pooling: 5, layer_norm: 2}
