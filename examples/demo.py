"""Runs a kernel that `akg build opdefs -o DIRECTORY` made, and then compiles a fused operator of its own.

usage: python examples/demo.py DIRECTORY
"""

import sys

import numpy as np

import akg

SOURCE = """
op classify[T: float](x: T[B, K], w: T[K, N], bias: T[N]) -> (p: T[B, N]) {
  p = softmax(x @ w + bias)
}
"""


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def show(title, got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-7)
    print(f"{title}: {got.dtype}{list(got.shape)}, within {np.abs(got - want).max():.1e} of NumPy in float64")


def main(directory):
    rng = np.random.default_rng(0)
    x, w, bias = (rng.standard_normal(shape, np.float32) for shape in [(64, 32), (32, 10), (10,)])

    built = akg.load_built(directory)
    print(f"{directory} holds {len(built)} kernels")
    show("softmax_f32, built ahead of time", built.softmax_f32(x), softmax(x.astype(np.float64)))

    ops = akg.loads(SOURCE)
    show("classify, compiled on first use", ops.classify(x, w, bias), softmax(x.astype(np.float64) @ w + bias))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
