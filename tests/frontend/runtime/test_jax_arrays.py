"""Calls on JAX's arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import akg


@pytest.fixture(scope="module")
def ops():
    return akg.loads("""
        op twice[T: float](x: T[N]) -> (y: T[N]) { y = x + x }
        op bump[T: float](inout x: T[N]) { x += 1 }
        op signed(x: f32[N]) -> (y: i64[N]) { y = i64(x) + 1 }
        op unsigned(x: f32[N]) -> (y: u64[N]) { y = u64(x) + 1 }
        op double(x: f32[N]) -> (y: f64[N]) { y = f64(x) + 1 }
    """)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_arrays_are_read_but_never_written(ops, dtype):
    y = ops.twice(x := jnp.array([1, 2], dtype))
    assert isinstance(y, jax.Array) and (y.dtype, y.tolist()) == (dtype, [2, 4])
    for write in (ops.bump, lambda x: ops.twice(y, out=x)):
        with pytest.raises(akg.CallError, match="read-only"):
            write(x)


@pytest.mark.parametrize("name", ["signed", "unsigned", "double"])
def test_a_result_is_cut_to_32_bits_only_if_that_changes_no_value(ops, name):
    assert ops[name](jnp.array([5.0])).tolist() == [6]
    with pytest.raises(akg.CallError, match=f"{name}: y is .64, .* set jax_enable_x64"):
        ops[name](jnp.array([2.0**32]))
    with jax.enable_x64(True):
        assert ops[name](jnp.array([2.0**32], jnp.float32)).tolist() == [2**32 + 1]


def test_a_tracer_is_refused_in_a_call_with_out(ops):
    with pytest.raises(akg.CallError, match="x is being traced by JAX"):
        jax.jit(lambda x: ops.twice(x, out=np.ones(2, np.float32)))(jnp.ones(2))


def test_a_callback_can_be_compiled(ops):
    twice = jax.jit(lambda x: jax.pure_callback(ops.twice, jax.ShapeDtypeStruct(x.shape, x.dtype), x))
    assert [twice(jnp.full(2, value)).tolist() for value in (1.0, 3.0)] == [[2, 2], [6, 6]]
