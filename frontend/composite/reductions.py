"""Reductions, scans, matrix products and convolution."""

from __future__ import annotations

import math
from functools import partial

from akg.composite import layouts
from akg.composite.calls import Call, Primitive
from akg.composite.schema import Malformed
from akg.composite.terms import Term, common_shape, scaled, zero
from akg.drafts import indices, subscripted
from akg.dsl.ir.types import Type
from akg.dsl.sema.numbers import widened


def _reduced_axes(call: Call, x: Term) -> list[int]:
    rank = len(x.shape)
    return sorted(set(call.axes("axis", rank, 1))) or list(range(rank))


def _reduce(kind: str, call: Call) -> Term:
    call.expect(1, 4)
    x, shape = call.term(0), call.output.shape
    if x.size == math.prod(shape):  # also `skip_mode`, in which no axis means none rather than all
        return x
    x, axes = x.converted(widened(x.type)), _reduced_axes(call, x)
    keeps = len(shape) == len(x.shape)
    left = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis not in axes)
    text = f"reduce_{kind}({call.body.whole(x)}, {axes}{', keepdims = true' * keeps})"
    return call.body.reshape(Term(text, x.type, left), shape)


def _locate(kind: str, call: Call) -> Term:
    """Over several axes, the position counts through them in order."""
    call.expect(1, 3)
    body, x = call.body, call.term(0, rank=1)
    axes = _reduced_axes(call, x)
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    shape, at = tuple(x.shape[axis] for axis in kept), indices(len(kept))
    if len(axes) > 1:
        length = math.prod(x.shape[axis] for axis in axes)
        x, axes = body.reshape(body.transpose(x, kept + axes), (*shape, length)), [len(kept)]
    element = body.element(x, [*at[: axes[0]], "k", *at[axes[0] :]])
    return body.reshape(Term(f"{kind}({element} for k)", Type.I64, shape, at), call.output.shape)


def _decide(formula: str, call: Call) -> Term:
    call.expect(1)
    return Term(formula.format(call.body.whole(call.term(0))), Type.BOOL)


def _scan(sign: str, identity: int, call: Call) -> Term:
    call.expect(1, 4)
    body, x = call.body, call.term(0, rank=1).converted(call.output.type)
    if x.type is Type.BOOL:
        raise Malformed("data_type", "only numbers can be accumulated")
    x = body.reshape(x, call.output.shape)
    axis, at = call.axis(len(x.shape), 1, 0), indices(len(x.shape))
    last, is_reversed = x.shape[axis] - 1, call.flag("reverse", 3)
    before = [*at[:axis], scaled(at[axis], 1, 1 if is_reversed else -1), *at[axis + 1 :]]
    if call.flag("exclusive", 2):
        has_before = f"{at[axis]} < {last}" if is_reversed else f"{at[axis]} > 0"
        x = Term(f"{body.element(x, before)} if {has_before} else {identity}", x.type, x.shape, at)
    y = body.assign(call.name, x)
    steps = f"range({last - 1}, -1, -1)" if is_reversed else f"range(1, {last + 1})"
    here = subscripted(y.text, at)
    if last > 0:
        body.write(y.text, f"for {at[axis]} in {steps} {{ {here} = {subscripted(y.text, before)} {sign} {here} }}")
    return y


def _matmul(call: Call) -> Term:
    """Version 2 may pass the two flags as the last operands."""
    call.expect(2, 5)
    body, has_bias = call.body, len(call.operands) % 2
    if call.flag("pack_b"):
        raise Malformed("pack_b", "packed weights are not supported")
    factors, sizes = [], []
    for position, (flag, free) in enumerate({"transpose_a": "i", "transpose_b": "j"}.items()):
        x = call.term(position, rank=2)
        x = layouts.to_plain(body, x) if call.operands[position].is_fractal else x
        at = [free, "k"] if call.flag(flag, 2 + has_bias + position) == bool(position) else ["k", free]
        factors.append((x, at))
        sizes.append(dict(zip(at, x.shape[-2:], strict=True)))
    depths = [size["k"] for size in sizes]
    depth = min(depths)
    if any(own > depth and not operand.is_fractal for own, operand in zip(depths, call.operands, strict=False)):
        raise Malformed("shape", f"the inner dimensions are {depths[0]} and {depths[1]}")
    batch = common_shape(*(x.shape[:-2] for x, _ in factors))
    outer = indices(len(batch))
    elements = []
    for x, at in factors:
        own = [index if size > 1 else "0" for index, size in zip(outer[::-1], x.shape[-3::-1], strict=False)]
        elements.append(body.element(x, [*own[::-1], *at]))
    over = "k" if depths[0] == depths[1] else f"k in range({depth})"
    type = _product_type(call)
    y = Term(
        f"sum({' * '.join(elements)} for {over})", type, (*batch, sizes[0]["i"], sizes[1]["j"]), (*outer, "i", "j")
    )
    if not call.output.is_fractal and any(operand.is_fractal for operand in call.operands):
        y = layouts.crop(body, y, call.output.shape)
    if has_bias:
        bias = call.loose(2).converted(type)
        y = Term(f"{body.named(y, 'product').text} + {bias.text}", type, common_shape(y.shape, bias.shape))
    return layouts.to_fractal(body, y) if call.output.is_fractal else y


def _product_type(call: Call) -> Type:
    left, right = (operand.type for operand in call.operands[:2])
    if left is not right:
        raise Malformed("data_type", f"the factors are {left} and {right}")
    return widened(left)


def _convolve(call: Call) -> Term:
    """Images are NHWC and weights OHWI, whatever `format` says."""
    call.expect(2)
    body, x, weight = call.body, call.term(0), call.term(1)
    if len(x.shape) != 4 or len(weight.shape) != 4 or x.shape[3] != weight.shape[3]:
        raise Malformed("shape", f"{list(x.shape)} and {list(weight.shape)} are not NHWC and OHWI with one group")
    if len(margins := call.integers("pad_list")) != 4 or min(margins) < 0:
        raise Malformed("pad_list", f"{margins} is not four margins")
    steps = {name: call.integers(name)[-2:] for name in ("stride", "dilation")}
    for name, pair in steps.items():
        if len(pair) != 2 or min(pair) < 1:
            raise Malformed(name, f"{pair} is not two positive steps")
    top, bottom, left, right = margins
    x = body.named(layouts.pad(body, x, (0, top, left, 0), (0, bottom, right, 0), zero(x.type)), "padded")
    sizes, window = [], []
    for axis, (stride, dilation) in enumerate(zip(*steps.values(), strict=True), 1):
        sizes.append((x.shape[axis] - (weight.shape[axis] - 1) * dilation - 1) // stride + 1)
        window.append(f"{scaled(f'i{axis}', stride)} + {scaled(f'k{axis}', dilation)}")
    product = f"{body.element(x, ['i0', *window, 'k3'])} * {body.element(weight, ['i3', 'k1', 'k2', 'k3'])}"
    if (shape := (x.shape[0], *sizes, weight.shape[0])) != call.output.shape:
        raise Malformed("shape", f"the result is {list(shape)}, not {list(call.output.shape)}")
    return Term(f"sum({product} for k1, k2, k3)", _product_type(call), shape, indices(4))


PRIMITIVES: dict[str, Primitive] = {
    **{f"Reduce{kind}": partial(_reduce, kind.lower()) for kind in ("Sum", "Prod", "Max", "Min")},
    **{name: partial(_locate, name.lower()) for name in ("Argmax", "Argmin")},
    "ElemAny": partial(_decide, "reduce_any({} > 0)"),
    "ElemAll": partial(_decide, "reduce_all({} != 0)"),
    "CumSum": partial(_scan, "+", 0),
    "CumProd": partial(_scan, "*", 1),
    "MatMul": _matmul,
    "BatchMatMul": _matmul,
    "Conv2D": _convolve,
}
