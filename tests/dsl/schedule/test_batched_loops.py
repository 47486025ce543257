"""A loop around a product runs inside the tasks that share out its batch."""

import numpy as np
import pytest
from scheduled import assert_close, compiled, normal

from akg.dsl.ir.kernel import Contract, For, Kernel, steps_in

SOURCE = """op f(x: f32[L, B, H], w: f32[H, H]) -> (state: f32[B, H]) {
  state = 0
  for t in range(L) {
    mixed: f32[B, H]
    mixed[b, j] = sum(state[%s, k] * w[k, j] for k)
    state = tanh(mixed + x[t, :, :])
  }
}"""


@pytest.mark.parametrize(("row", "is_batch"), [("b", True), ("B - 1 - b", False)])
def test_only_rows_that_never_meet_stay_in_their_tasks(row, is_batch):
    x, w, state = normal(40, 13, 33), normal(33, 33) / 8, np.zeros((13, 33))
    found = compiled(SOURCE % row, x, w)
    for step in x:
        state = np.tanh((state if is_batch else state[::-1]) @ w + step)
    assert_close(found.result, state)
    on_host = [step for step in found.module.steps if isinstance(step, For)]
    assert bool(on_host) != is_batch
    assert any(isinstance(step, Contract) for step in steps_in(on_host or found.steps(Kernel)[-1:]))
