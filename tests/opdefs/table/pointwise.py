"""Activations, elementwise mathematics, quantization and optimizers."""

import numpy as np
import torch
import torch.nn.functional as F

from .rows import SHAPE, SPECIAL, WIDE, X, floats, integers, mask, normal, row, same, uniform

PAIRS = floats(SPECIAL)[:, None], floats(SPECIAL)
PLAIN = "relu relu6 leaky_relu selu sigmoid logsigmoid silu softplus mish softsign hardsigmoid hardswish tanhshrink"
# PyTorch's vector and scalar code disagree on gelu(inf).
FINITE = floats([value for value in SPECIAL if not np.isinf(value)] + list(np.linspace(-6, 6, 41)))


def gated(activation):
    return lambda x: activation(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1]


ACTIVATIONS = [
    *(same(F, name, WIDE) for name in PLAIN.split()),
    same(F, "relu", integers(9, 37, low=-9, type=np.int32)),
    same(F, "silu", normal(37, type=np.float16)),
    same(F, "prelu", X, normal(5)),
    same(F, "prelu", X, normal(1)),
    same(F, "elu", WIDE, 0.7),
    same(F, "celu", WIDE, 0.7),
    same(F, "gelu", FINITE),
    same(F, "gelu", FINITE, approximate="tanh"),
    same(F, "softplus", WIDE, 2, 5),
    same(F, "hardtanh", WIDE, -0.5, 2),
    same(F, "hardshrink", WIDE),
    same(F, "softshrink", WIDE),
    same(F, "threshold", WIDE, 0.5, -2),
    same(F, "glu", normal(3, 10, 7), axis=1),
    row("swiglu", gated(F.silu), normal(3, 14)),
    row("geglu", gated(F.gelu), normal(3, 14)),
]

ELEMENTWISE = [
    *(same(torch, name, WIDE) for name in ["square", "reciprocal", "log10", "frac", "logit"]),
    *(same(torch, name, *PAIRS) for name in ["logaddexp", "xlogy", "hypot", "fmax", "fmin", "heaviside", "isclose"]),
    same(torch, "isclose", *PAIRS, rtol=0.5, atol=0.75, equal_nan=True),
    same(torch, "logit", WIDE, 0.125),
    same(torch, "clamp", X, normal(7), normal(5, 1)),
    same(torch, "clamp", WIDE, max=2),
    same(torch, "lerp", X, normal(7), normal(5, 1)),
    same(torch, "addcmul", X, normal(7), normal(5, 1), value=0.3),
    same(torch, "addcdiv", X, normal(7), uniform(5, 1), value=0.3),
    same(torch, "nan_to_num", WIDE, 1, 2, 3),
    same(torch, "masked_fill", X, mask(5, 1), -np.inf),
    row("dropout", lambda x, keep, p: x * keep / (1 - p), X, mask(*SHAPE), 0.3),
]

# Scales are powers of two where a result is rounded, so that f32 and f64 round alike.
SCALES = floats([0.5, 0.25, 1 / 128, 2, 1 / 16])
BYTES = integers(128, *SHAPE, low=-128, type=np.int8)
POINTS = integers(9, 5, low=-9, type=np.int8)


def quantize_rows(x):
    scale = x.abs().amax(-1) / 127
    return (x / scale[..., None]).round().char(), scale


def dequantize_int4(packed, scale):
    values = torch.stack([packed % 16, packed // 16], -1).flatten(-2).double() - 8
    return (values.unflatten(-1, (scale.shape[-1], -1)) * scale[..., None]).flatten(-2)


QUANTIZATION = [
    row(
        "quantize",
        lambda x, scale, point: ((x / scale).round() + point).clamp(0, 255).byte(),
        floats(np.arange(-80, 400, 3) / 4),
        0.5,
        np.array(100, np.uint8),
    ),
    row("dequantize", lambda q, scale, point: (q.double() - point) * scale, BYTES, uniform(7), np.array(-5, np.int8)),
    row(
        "quantize_per_channel",
        lambda x, scale, point, dim: ((x / scale[:, None]).round() + point[:, None]).clamp(-128, 127).char(),
        *(X, SCALES, POINTS, 1),
    ),
    row(
        "dequantize_per_channel",
        lambda q, scale, point, dim: (q.double() - point[:, None]) * scale[:, None],
        *(BYTES, uniform(5), POINTS, 1),
    ),
    row("fake_quantize", torch.fake_quantize_per_tensor_affine, X, 0.125, 3, -8, 7),
    row("quantize_rows", quantize_rows, X),
    row(
        "matmul_integer",
        lambda a, b, a_point, b_point: (a.int() - a_point) @ (b.int() - b_point),
        integers(256, 3, 9, 7, type=np.uint8),
        integers(128, 7, 5, low=-128, type=np.int8),
        *(np.array(131, np.uint8), POINTS),
    ),
    row(
        "linear_int8",
        lambda x, w, x_scale, w_scale, bias: F.linear(x * x_scale[..., None], w * w_scale[:, None], bias),
        *(BYTES, integers(128, 9, 7, low=-128, type=np.int8), uniform(3, 5), uniform(9), normal(9)),
    ),
    row("dequantize_int4", dequantize_int4, integers(256, 5, 9, type=np.uint8), uniform(5, 3)),
]


def stepped(optimizer, *slots):
    """The truth of an optimizer: one step of PyTorch's, from the given state."""

    def step(param, *arguments, beta1=None, beta2=None, **options):
        state, (grad, lr, *number) = dict(zip(slots, arguments, strict=False)), arguments[len(slots) :]
        instance = optimizer([param], lr, **options, **({"betas": (beta1, beta2)} if beta1 else {}))
        param.grad = grad
        instance.state[param].update(state, step=torch.tensor(float(number[0] - 1 if number else 0)))
        instance.step()
        return param, *state.values()

    return step


def adam_direction(exp_avg, exp_avg_sq, grad, step, **options):
    moved, *moments = stepped(torch.optim.Adam, *MOMENTS)(grad * 0, exp_avg, exp_avg_sq, grad, 1, step, **options)
    return *moments, -moved


def lamb(param, exp_avg, exp_avg_sq, grad, lr, step):
    *moments, direction = adam_direction(exp_avg, exp_avg_sq, grad, step, eps=1e-6)
    update = direction + 0.01 * param
    return param - lr * param.norm() / update.norm() * update, *moments


def clip_grad_norm(grad, *arguments):
    holder = torch.zeros_like(grad)
    holder.grad = grad
    return grad, torch.nn.utils.clip_grad_norm_(holder, *arguments)


MOMENTS = "exp_avg", "exp_avg_sq"
SQUARES = uniform(*SHAPE)
MOMENTUM = stepped(torch.optim.SGD, "momentum_buffer")

OPTIMIZERS = [
    row("sgd", stepped(torch.optim.SGD), X, X, 0.1, weight_decay=0.2),
    row("decayed_gradient", lambda grad, param, decay: grad + decay * param, X, X, 0.2),
    row("sgd_momentum", MOMENTUM, X, X, X, 0.1, momentum=0.8, dampening=0.3, weight_decay=0.2),
    row("sgd_momentum", MOMENTUM, X, X, X, 0.1, momentum=0.8, nesterov=True),
    row("adam_direction", adam_direction, X, SQUARES, X, 1),
    row("adam", stepped(torch.optim.Adam, *MOMENTS), X, X, SQUARES, X, 0.1, 3, beta1=0.8, beta2=0.95, weight_decay=0.2),
    row("adamw", stepped(torch.optim.AdamW, *MOMENTS), X, X, SQUARES, X, 0.1, 300),
    row("lamb", lamb, X, X, SQUARES, X, 0.1, 3),
    row("adagrad", stepped(torch.optim.Adagrad, "sum"), X, SQUARES, X, 0.1, weight_decay=0.2),
    row("rmsprop", stepped(torch.optim.RMSprop, "square_avg"), X, SQUARES, X, 0.1, weight_decay=0.2),
    row("clip_grad_norm", clip_grad_norm, X, 2),
]

ROWS = ACTIVATIONS + ELEMENTWISE + QUANTIZATION + OPTIMIZERS
