"""A training step never holds a whole matrix of logits or of attention's scores."""

import numpy as np
import pytest
from differences import check_gradients
from ml_dtypes import bfloat16

import akg
from akg.dsl.autodiff import recomputation
from akg.dsl.ir.kernel import Kernel, steps_in

SOURCE = """
op loss[T: float](x: T[B, D], w: T[V, D]) -> (y: T) {
  z[b, v] = sum(x[b, d] * w[v, d] for d)
  y = reduce_mean(logsumexp(z, -1))
}

op attention[T: float](q: T[S, D], k: T[S, D], v: T[S, D]) -> (y: T[S, D]) {
  s[i, j] = sum(q[i, d] * k[j, d] for d) if j <= i else -inf
  y = softmax(s) @ v
}
"""


def temporary_bytes(name, shapes, dtype=np.float32, **options):
    """The size of each tensor that a training step returns, saves or uses as a temporary."""
    operator = akg.loads(SOURCE, **options)[name]
    training, arrays = (
        operator.derive("train", *operator.parameters),
        [np.broadcast_to(dtype(0), s) for s in shapes],
    )
    forward, backward = training._halves(training._bind(arrays, {}), shapes)
    tensors = [parameter.tensor for parameter in forward.program.interface.parameters if parameter.role == "out"]
    for half in (forward, backward):
        module, _ = operator.scope.compilation(half).scheduled()
        kernels = [step for step in steps_in(module.steps) if isinstance(step, Kernel)]
        tensors += [buffer.tensor for owner in (module, *kernels) for buffer in owner.buffers]
    return [tensor.bytes.constant for tensor in tensors]


@pytest.mark.parametrize(("name", "shapes"), [("loss", [(4096, 768), (50257, 768)]), ("attention", [(16384, 64)] * 3)])
def test_a_step_needs_a_few_megabytes_beyond_its_arguments(name, shapes):
    assert sum(temporary_bytes(name, shapes)) < 16 << 20


def test_bf16_attention_is_streamed_where_there_is_a_dot_product_for_it():
    assert sum(temporary_bytes("attention", [(4096, 64)] * 3, bfloat16, target="cpu:x86-64-v4-bf16")) < 16 << 20


def test_attention_needs_only_its_result_as_a_tensor_of_that_size():
    result_bytes = 65536 * 64 * 4
    assert [size for size in temporary_bytes("attention", [(65536, 64)] * 3) if size >= result_bytes] == [result_bytes]


@pytest.mark.parametrize(("name", "shapes"), [("loss", [(67, 5), (1100, 5)]), ("attention", [(300, 5)] * 3)])
def test_a_streamed_backward_is_right(name, shapes, monkeypatch):
    monkeypatch.setattr(recomputation, "HISTORY_LIMIT", 0)
    operator, rng = akg.loads(SOURCE)[name], np.random.default_rng(0)
    check_gradients(operator, {key: rng.standard_normal(s) for key, s in zip(operator.parameters, shapes, strict=True)})
