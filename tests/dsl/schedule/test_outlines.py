import numpy as np
from scheduled import assert_close, compiled, normal

from akg.dsl.schedule.planner import Planner


def layers(depth):
    pairs = "".join(f"x{n}: f32[M, N], w{n}: f32[N, N], " for n in range(depth))
    results = ", ".join(f"y{n}: f32[M, N]" for n in range(depth))
    body = "".join(f"y{n} = relu(x{n} @ transpose(w{n}))\n" for n in range(depth))
    return f"op f({pairs[:-2]}) -> ({results}) {{\n{body}}}", *(normal(64, 64, seed=n) for n in range(2 * depth))


def test_equal_layers_are_planned_once(monkeypatch):
    calls, plan = [], Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda *arguments: calls.append(1) or plan(*arguments))

    def plans(depth):
        calls.clear()
        compiled(*layers(depth), run=False)
        return len(calls)

    assert plans(1) == plans(5) > 0


def test_each_of_them_keeps_its_own_tensors_line_and_tuning_key():
    source, *arrays = layers(3)
    found = compiled(source, *arrays)
    for got, x, w in zip(found.result, arrays[::2], arrays[1::2], strict=True):
        assert_close(got, np.maximum(x.astype(float) @ w.T, 0))
    assert [(kernel.name, kernel.span.line) for kernel in found.kernels] == [("y0", 2), ("y1", 3), ("y2", 4)]
    assert [each.space.key.split(" over ")[0] for each in found.trace.kernels] == ["y0", "y1", "y2"]
    buffers = [buffer.tensor.name for kernel in found.kernels for buffer in kernel.buffers]
    assert len(set(buffers)) == len(buffers) > 0
