"""The layers of networks. Each function adds one to a draft."""

import torch
from generated.torch_programs.draft import require


def _weights(draft, x, *shapes):
    return [draft.new_weight(shape, x.dtype) for shape in shapes]


def matmul(draft):
    x, width = draft.pick(range(1, 5)), draft.one_of((), (1,), (3,), (17,))
    other = draft.one_of(f"{x}.mT", None, None)
    draft.let(f"{x} @ {other or draft.new_input([(shape[-1], *width) for shape in x.shapes], x.dtype)}")


def linear(draft):
    x, width = draft.pick(range(1, 5), floating=True), draft.one_of(1, 4, 7, 17, 33)
    weight, *bias = _weights(draft, x, (width, x.fixed_size(-1)), *draft.one_of([], [(width,)]))
    autocast = x.dtype == torch.float32 and draft.random.random() < 0.25
    context = "with torch.autocast('cpu', torch.bfloat16): " if autocast else ""
    draft.let(f"F.linear({x}, {weight}, {bias[0] if bias else None})", context=context)


def convolution(draft):
    x = draft.pick([3, 4], floating=True)
    channels, sides, transposed = x.fixed_size(1), x.rank - 2, draft.random.random() < 0.2
    groups = draft.one_of(1, 1, channels)
    outputs, taps = groups * draft.one_of(1, 2, 5), [draft.one_of(1, 2, 3) for _ in range(sides)]
    lead = (channels, outputs // groups) if transposed else (outputs, channels // groups)
    weight, *bias = _weights(draft, x, (*lead, *taps), *draft.one_of([], [(outputs,)]))
    options = f"stride={draft.one_of(1, 1, 2)}, padding={draft.one_of(0, 1, 2)}, dilation={draft.one_of(1, 1, 2)}"
    name = f"conv{'_transpose' * transposed}{sides}d"
    y = draft.let(f"F.{name}({x}, {weight}, {bias[0] if bias else None}, {options}, groups={groups})")
    if draft.random.random() < 0.6:
        batch_norm(draft, y)


def batch_norm(draft, x=None):
    x = x or draft.pick([2, 3, 4], floating=True)
    shape = (x.fixed_size(1),)
    mean, variance = (draft.new_weight(shape, x.dtype, values, "b") for values in (None, [0.25, 1.0, 3.0]))
    variance.writable = False
    scale, shift = _weights(draft, x, shape, shape)
    draft.let(f"F.batch_norm({x}, {mean}, {variance}, {scale}, {shift})")


def norm(draft):
    x = draft.pick(range(1, 5), floating=True)
    kind = draft.one_of("layer", "layer with weights", "group", "rms")
    if kind == "layer with weights":
        scale, shift = _weights(draft, x, *[(x.fixed_size(-1),)] * 2)
        draft.let(f"F.layer_norm({x}, {x}.shape[-1:], {scale}, {shift}, eps=0.01)")
    elif kind == "group":
        draft.let(f"F.group_norm({x}, {draft.one_of(1, 2)}, eps=0.01)")
    else:
        draft.let(f"F.{kind}_norm({x}, {x}.shape[-1:], eps=0.01)")


def pooling(draft):
    x = draft.pick([3, 4], floating=True)
    window = f"{draft.one_of(2, 3, (1, 2))}, {draft.one_of(1, 2)}, {draft.one_of(0, 1)}"
    window += f", ceil_mode={draft.one_of(False, True)}"
    average = f"avg_pool2d({x}, {window}, count_include_pad={draft.one_of(False, True)})"
    draft.let("F." + draft.one_of(f"max_pool2d({x}, {window})", average, f"adaptive_avg_pool2d({x}, 1)"))


def attention(draft):
    """Over keys whose number grows from call to call, if sizes change at all."""
    q, length = draft.pick([3, 4], floating=True), draft.one_of(1, 3, 5)
    require(all(each.abs().max() < 8 for each in q.examples if each.numel()))
    lengths = [length + call * (draft.program.dynamic is not False) for call in range(len(q.shapes))]
    shapes = [(*shape[:-2], length, shape[-1]) for shape, length in zip(q.shapes, lengths, strict=True)]
    keys, values = draft.new_input(shapes, q.dtype), draft.new_input(shapes, q.dtype)
    option = draft.one_of("", "", ", is_causal=True", ", scale=0.5", None)
    if option is None:
        masks = [(shape[-2], length) for shape, length in zip(q.shapes, lengths, strict=True)]
        option = f", {draft.new_input(masks, draft.one_of(torch.bool, q.dtype))}"
    draft.let(f"F.scaled_dot_product_attention({q}, {keys}, {values}{option})")


FREQUENCIES = {matmul: 3, linear: 5, convolution: 7, batch_norm: 1, norm: 3, pooling: 4, attention: 4}
