"""Views, elementwise operators, reductions, indexing and writes. Each function adds one to a draft.

Operators whose result jumps, such as comparisons, take only exact values.
"""

import torch
from generated.torch_programs.draft import require
from generated.torch_programs.tensors import FLOATS, INTEGERS, TYPES

AXES = range(1, 6)  # the ranks that have an axis


def _subscript(value, axis, text):
    return f"{value}[{':, ' * (axis % value.rank)}{text}]"


def _slice(draft):
    start, end = draft.one_of("", "", 1, 2, -2, -3, -6, -8, -99), draft.one_of("", "", -1, -1, -2, 2, 4, 6, 99)
    return f"{start}:{end}{draft.one_of('', '', ':2', ':3')}"


def _size(draft):
    value = draft.pick(AXES, exact=True)
    size = f"{value}.shape[{draft.axis(value)}]"
    return draft.one_of(size, size, f"({size} - 3)", f"({size} // 2)", f"{value}.numel()")


def _partner(draft, x, exact=False, dtype=None):
    """A tensor that may broadcast with x."""
    dtype = dtype or draft.one_of(x.dtype, x.dtype, draft.one_of(*TYPES))
    kind = draft.one_of("old", "old", "input", "input", "weight", "scalar")
    if kind == "old":
        return draft.pick(exact=exact)
    if kind == "scalar":
        dtype, values = draft.one_of((torch.float32, [0.3, 2.0, 65536.0]), (torch.int64, [3, 300]), (dtype, None))
        return draft.new_input([()] * len(x.shapes), dtype, values and [values] * len(x.shapes))
    if kind == "weight":
        return draft.new_weight((x.fixed_size(-1),) if x.rank else (), dtype)
    kept, first = [draft.random.random() < 0.8 for _ in range(x.rank)], draft.one_of(0, 0, 1)
    shapes = [tuple(size if keep else 1 for size, keep in zip(shape, kept, strict=True)) for shape in x.shapes]
    return draft.new_input([shape[first:] for shape in shapes], dtype)


def _operand(draft, x, exact=False):
    kind = draft.one_of("tensor", "tensor", "tensor", "number", "number", "size")
    if kind == "number":
        return draft.one_of(2, 3, -1, 0, 0.5, 0.3, 0.3, 0.1, -1.25, 100, 300, True)
    return _size(draft) if kind == "size" else _partner(draft, x, exact)


def sliced(draft):
    x = draft.pick(AXES)
    moving = [axis for axis in range(x.rank) if len({shape[axis] for shape in x.shapes}) > 1]
    choices = [_slice(draft)] * 5 + [draft.one_of(0, 1, -1, -2), f":{_size(draft)}", f"-{_size(draft)}:"]
    draft.let(_subscript(x, draft.one_of(draft.axis(x), *moving), draft.one_of(*choices)))


def view(draft):
    x = draft.pick(AXES)
    axis, other, order = draft.axis(x), draft.axis(x), draft.random.sample(range(x.rank), x.rank)
    method = draft.one_of(
        *(f"permute({order})", f"transpose({axis}, {other})", f"unsqueeze({axis})", f"squeeze({axis})"),
        *(f"chunk(2, {axis})[{draft.one_of(0, 1, -1)}]", f"split(2, {axis})[-1]", f"narrow({axis}, 1, 2)"),
        *("flatten()", "flatten(1)", f"reshape(-1, {x}.shape[{axis}])", "reshape(2, -1)", "contiguous()"),
        *(f"unflatten({axis}, (-1, 2))", f"flip({axis})", f"roll(2, {axis})", "diagonal()", "tril()", "triu(1)"),
        f"repeat({[draft.one_of(1, 1, 2) for _ in order]})",
    )
    draft.let(f"{x}.{method}")


def expand(draft):
    x = draft.pick(range(4))
    sizes, axis = ["-1"] * x.rank, draft.random.randint(0, x.rank)
    sizes.insert(axis, draft.one_of("2", "3", _size(draft)))
    draft.let(f"{x}.unsqueeze({axis}).expand({', '.join(sizes)})", exact=x.exact, overlaps=True)


def as_strided(draft):
    """A window on an input's own elements."""
    x = draft.pick(where=lambda x: x.name[0] == "x" and all(each.is_contiguous() for each in x.examples))
    require(all(each.numel() >= 6 for each in x.examples))
    offset = draft.one_of("", f", {x.examples[0].storage_offset() + 1}")
    if draft.one_of(False, True):
        draft.write(x, f"{x}[0] = 3")
    draft.let(f"{x}.as_strided((2, 2), {draft.one_of((1, 1), (1, 2), (3, 1))}{offset})", overlaps=True)


def join(draft):
    x = draft.pick(AXES)
    axis, other = draft.axis(x), draft.one_of(draft.pick([x.rank]), None) or draft.new_input(x.shapes)
    draft.let(f"torch.{draft.one_of('cat', 'cat', 'stack')}([{x}, {other}], {axis})")


def pad(draft):
    x = draft.pick(AXES)
    amounts = [draft.one_of(0, 1, 2, 3, -1) for _ in range(draft.one_of(2, 4))]
    draft.let(f"F.pad({x}, {amounts}, value={draft.one_of(0, 1, 0.3 if x.dtype.is_floating_point else 5)})")


def arithmetic(draft):
    x = draft.pick()
    formula = draft.one_of(
        *("{x} + {y}", "{x} + {y}", "{x} - {y}", "{y} - {x}", "{x} * {y}", "{x} * {y}", "{x} / (abs({y}) + 1)"),
        *("torch.add({x}, {y}, alpha=2)", "torch.maximum({x}, {y})", "torch.minimum({x}, {y})", "{x}.clamp(max={y})"),
        *("{x} & {y}", "{x} ^ {y}"),
    )
    draft.let(formula.format(x=x, y=_operand(draft, x)))


def function(draft):
    formula = draft.one_of(
        *("{}.relu()", "{}.abs()", "-{}", "~{}", "{}.tanh()", "{}.sigmoid()", "{}.sin()", "{}.erf()", "{} ** 2"),
        *("F.gelu({})", "F.silu({})", "F.leaky_relu({}, 0.25)", "F.hardtanh({})", "{}.clamp(-2, 2).exp()"),
        *("({}.abs() + 1).log()", "({}.abs() + 0.5).rsqrt()", "{}.clamp(min=0.3)"),
    )
    draft.let(formula.format(draft.pick()))


def comparison(draft):
    x = draft.pick(exact=True)
    test = f"{x} {draft.one_of('==', '!=', '<', '<=', '>', '>=')} {_operand(draft, x, exact=True)}"
    kind = draft.one_of("mask", "mask", "where", "fill")
    if kind == "where":
        test = f"torch.where({test}, {x}, {_operand(draft, x)})"
    draft.let(f"{x}.masked_fill({test}, {draft.one_of(0.3, 1)})" if kind == "fill" else test)


def comparison_with_itself(draft):
    """However a value is rounded, it equals itself, and some element equals the greatest."""
    x = draft.pick(floating=True)
    x = draft.let(f"{x} * {draft.one_of(3, 0.3)}") if x.exact else x
    formula = draft.one_of("{0} == {0}", "{0} < {0}", "{0} >= {0}", "({0} == {0}.amax(-1, True)).any(-1)")
    draft.let(formula.format(x), exact=True)


def rounded_extreme(draft):
    """Its gradient finds the extreme again by comparing, so it is NaN if the two sides round differently."""
    require(draft.program.gradients)
    x = draft.pick(AXES, floating=True)
    draft.let(f"({x} * 0.3).{draft.one_of('amax', 'amin')}({draft.axis(x)})")


def size_as_number(draft):
    """Beside a narrow type, which a size may not fit."""
    x = draft.pick(AXES, exact=True)
    x = draft.one_of(x, None) or draft.new_input(x.shapes, draft.one_of(torch.uint8, torch.int8, torch.bfloat16))
    draft.let(f"{x} {draft.one_of('+', '*', '<', '>=')} {draft.one_of(_size(draft), f'{x}.numel()')}")


def step(draft):
    x = draft.pick(exact=True)
    divisor = draft.one_of(2, -3, *([0.3, 0.1] if x.dtype.is_floating_point else [3, 7]))
    formula = draft.one_of("{}.floor()", "{}.round()", "{}.sign()", "{} % {}", "torch.fmod({}, {})", "{} // 2")
    require(formula != "{} // 2" or not x.dtype.is_floating_point)
    draft.let(formula.format(x, divisor))


def cast(draft):
    dtype = draft.one_of(*FLOATS, *INTEGERS, torch.bool)
    x = draft.pick(exact=not dtype.is_floating_point)
    in_range = ".clamp(0, 100)" if x.dtype.is_floating_point and dtype in INTEGERS else ""  # or it is undefined
    draft.let(f"{x}{in_range}.to({dtype})")


def positions(draft):
    x = draft.pick(AXES)
    draft.let(f"{x} {draft.one_of('+', '*')} torch.arange({x}.shape[-1], dtype={draft.one_of(x.dtype, torch.int64)})")


def reduction(draft):
    x = draft.pick(AXES)
    axis, keep = draft.axis(x), draft.one_of(False, True)
    axes = draft.one_of(axis, axis, axis, (0, -1), ())
    methods = [f"{name}({axes}, keepdim={keep})" for name in ("sum", "sum", "mean", "amax", "amax", "amin")]
    methods += [f"{name}({axis})" for name in ("cumsum", "softmax", "log_softmax", "logsumexp")]
    methods += [f"var({axis}, correction=0)", f"max({axis}).values", "max()"]
    if x.exact:
        methods += [f"argmax({axis})", f"min({axis}).indices", f"any(dim={axes})", f"all(dim={axes})"]
    draft.let(f"{x}.{draft.one_of(*methods)}")


def indexing(draft):
    x = draft.pick(AXES)
    axis = draft.axis(x)
    if draft.random.random() < 0.4:  # an index out of a view's range may still lie in its base
        x = draft.let(_subscript(x, axis, draft.one_of("1:", ":-1", ":2", "1:3")))
    kind = draft.one_of("subscript", "index_select", "gather", "embedding", "scatter_add", "scatter")
    axis = 0 if kind == "embedding" else axis % x.rank
    count = draft.one_of(1, 3, 4)
    shapes = [(count,)] * len(x.shapes)
    if kind in ("gather", "scatter_add", "scatter"):
        shapes = [(*shape[:axis], count, *shape[axis + 1 :]) for shape in x.shapes]
    valid = [range(-shape[axis] * (kind == "subscript"), shape[axis]) for shape in x.shapes]
    require(all(valid))
    index = draft.new_input(shapes, torch.int64, valid)
    if kind == "scatter_add":
        result = draft.let(f"{x}.scatter_add({axis}, {index}, {draft.new_input(shapes, x.dtype)})")
    else:
        forms = {"subscript": _subscript(x, axis, index), "embedding": f"F.embedding({index}, {x})"}
        forms["scatter"] = f"{x}.scatter({axis}, {index}, 1)"
        result = draft.let(forms.get(kind, f"{x}.{kind}({axis}, {index})"))
    draft.indexings.append((index, x.shapes[0][axis], result))


def write(draft):
    x = draft.pick(where=lambda x: x.writable)
    part = _subscript(x, draft.axis(x), draft.one_of(_slice(draft), 0, -1)) if x.rank else f"{x}[...]"
    target = draft.one_of(x, part)
    formula = draft.one_of(
        *("{target}.add_({number})", "{target}.mul_({number})", "{target}.relu_()", "{target}.neg_()"),
        *("{target}.clamp_(max=1)", "{part} = {number}", "{part} += {number}", "{x}.copy_({y})", "{x}.add_({y})"),
        "{x}.copy_({x}.flip(-1))",
    )
    y = None
    if "{y}" in formula:
        y = _partner(draft, x, dtype=x.dtype)
        require(x.dtype.is_floating_point or not y.dtype.is_floating_point)
    # The clone keeps the source apart from the target: an overlap has no one meaning.
    draft.write(x, formula.format(x=x, y=f"{y}.clone()", part=part, target=target, number=draft.one_of(2, -1, 3)))


FREQUENCIES = {
    sliced: 8,
    view: 8,
    expand: 2,
    as_strided: 2,
    join: 2,
    pad: 2,
    arithmetic: 10,
    function: 4,
    comparison: 6,
    comparison_with_itself: 3,
    rounded_extreme: 4,
    size_as_number: 2,
    step: 3,
    cast: 3,
    positions: 1,
    reduction: 8,
    indexing: 5,
    write: 8,
}
