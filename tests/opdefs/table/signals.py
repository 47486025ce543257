"""Fourier transforms and random numbers."""

import math

import numpy as np
import torch

from .rows import X, normal, row, uniform

SEED = -0x123456789ABCDEF


def on_pairs(function):
    def truth(*arguments, **named):
        given = [torch.view_as_complex(each) if torch.is_tensor(each) else each for each in arguments]
        return torch.view_as_real(function(*given, **named))

    return truth


def philox(low, high, key):
    """In Python's integers. The library's example holds the generator's published answer for zeros."""
    mask = 0xFFFFFFFF
    a, b, c, d, first, second = (int(half) >> shift & mask for half in (low, high, key) for shift in (0, 32))
    for _ in range(10):
        left, right = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = right >> 32 ^ b ^ first, right & mask, left >> 32 ^ d ^ second, left & mask
        first, second = first + 0x9E3779B9 & mask, second + 0xBB67AE85 & mask
    return tuple(np.uint64([b << 32 | a, d << 32 | c]).view(np.int64))


def bits(seed, shape, stream=0):
    return torch.tensor([philox(n, stream, seed)[0] for n in range(math.prod(shape))]).reshape(tuple(shape))


def fractions(seed, shape):
    return (bits(seed, shape) // 2**40 % 2**24).double() / 2**24


def box_muller(seed, shape):
    return (-2 * (fractions(seed, shape) + 2**-24).log()).sqrt() * (
        bits(seed, shape).int().double() * np.pi / 2**31
    ).cos()


def whole_numbers(seed, shape, low, high):
    return (bits(seed, shape) & 2**63 - 1) % (high - low) + low


def dropout(x, seed, p):
    keep = fractions(seed, x.shape) >= p
    return x * keep / (1 - p), keep


def first_arrivals(weights, seed, samples):
    return (-(1 - fractions(seed, weights.shape)).log() / weights).argsort()[..., :samples]


def categorical(logits, seed, samples):
    return torch.searchsorted(logits.softmax(-1).cumsum(-1), fractions(seed, [len(logits), samples]), right=True)


ROWS = [
    row("complex_multiply", on_pairs(torch.mul), normal(5, 7, 2), normal(7, 2)),
    row("fft_radix2", on_pairs(torch.fft.fft), normal(17, 100, 2), 128),
    row("fft", on_pairs(lambda x, _: torch.fft.ifft(x)), normal(3, 101, 2), True),
    row("rfft", lambda x: torch.view_as_real(torch.fft.rfft(x)), normal(3, 256)),
    row("irfft", lambda x, n: torch.fft.irfft(torch.view_as_complex(x), n), normal(3, 9, 2), 19),
    row("philox", philox, np.array(-5), np.array(1 << 40), np.array(SEED)),
    row("random_bits", bits, SEED, [3, 47], 5),
    row("random_uniform", lambda seed, shape, *_: fractions(seed, shape) * 3 - 1, SEED, [131], -1, 2),
    row("random_normal", box_muller, SEED, [131]),
    row("random_integers", whole_numbers, SEED, [70], -3, 1000),
    row("random_permutation", lambda seed, n: bits(seed, [n]).argsort(), SEED, 20),
    row("bernoulli", lambda p, seed: fractions(seed, p.shape) < p, uniform(5, 19), SEED),
    row("random_dropout", dropout, X, SEED, 0.25),
    row("multinomial", first_arrivals, uniform(3, 19), SEED, 4),
    row("categorical", categorical, normal(3, 50), SEED, 9),
]
