"""A call works under JAX's transforms, and XLA runs it without Python."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import akg

ops = akg.loads("""
op scan(x: f32[L, D], decay: f32[D], gain: f32 = 1) -> (y: f32[L, D], last: i32[D]) {
  h: f32[D] = 0
  for t in range(L) {
    h = tanh(h * decay + x[t, :])
    y[t, :] = h * gain
  }
  last[d] = i32(argmax(x[t, d] for t))
}

op pick(x: f32[N], at: i32[M]) -> (y: f32[M]) { y[m] = x[at[m]] }
op double(inout x: f32[N]) { x *= 2 }
""")
X, DECAY = (jnp.asarray(np.random.default_rng(0).standard_normal(shape), jnp.float32) for shape in [(5, 3), 3])


def twin(x, decay, gain=1):
    _, rows = jax.lax.scan(lambda h, row: (jnp.tanh(h * decay + row),) * 2, jnp.zeros_like(decay), x)
    return rows * gain, x.argmax(0)


def loss(scan):
    def function(x, decay):
        y, last = scan(jnp.sin(x), decay, 2.0)
        return (y * x).sum() + last.sum()

    return function


TRANSFORMS = {
    "jit": jax.jit,
    "grad": lambda f: jax.grad(f, (0, 1)),
    "jit of one gradient": lambda f: jax.jit(jax.value_and_grad(f, 1)),
    "vmap of grad": lambda f: lambda x, d: jax.vmap(jax.grad(f, 1), (2, None))(jnp.stack([x, x / 2], 2), d),
    "grad of vmap": lambda f: jax.grad(lambda x, d: jax.vmap(f, (None, 0))(x, jnp.stack([d, -d])).sum()),
    "grad of grad": lambda f: jax.grad(lambda x, d: (jax.grad(f, 1)(x, d) ** 2).sum()),
    "checkpoint": lambda f: jax.grad(jax.checkpoint(f)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_agree_with_jax(name):
    got, want = (jax.tree.leaves(TRANSFORMS[name](loss(scan))(X, DECAY)) for scan in (ops.scan, twin))
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_xla_calls_the_kernels_and_never_python():
    text = jax.jit(jax.value_and_grad(loss(ops.scan))).lower(X, DECAY).as_text()
    assert text.count("custom_call @akg_") == 2
    assert "callback" not in text


def test_bound_weights_are_passed_too():
    bound = ops.scan.bind(decay=np.asarray(DECAY))
    got, want = jax.grad(lambda x: bound(x)[0].sum())(X), jax.grad(lambda x: twin(x, DECAY)[0].sum())(X)
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def test_a_failed_check_names_its_line_and_index():
    with pytest.raises(Exception, match=r":11:.*index 7 is out of range for dimension 0 of x, whose size is 3"):
        jax.jit(ops.pick)(DECAY, jnp.array([0, 7])).block_until_ready()


def test_what_jax_cannot_hold_is_refused():
    with pytest.raises(akg.CallError, match="JAX's arrays never change"):
        jax.jit(ops.double)(DECAY)
    with pytest.raises(akg.CallError, match="int64, which JAX would cut to int32"):
        jax.jit(akg.ops.argmax)(DECAY)
