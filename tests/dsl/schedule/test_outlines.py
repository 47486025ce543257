from akg.dsl.schedule.planner import Planner
from tests.scheduled import compiled, normal


def test_equal_layers_are_weighed_once(monkeypatch):
    calls, plan = [], Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda *arguments: calls.append(1) or plan(*arguments))

    def plans(depth):
        """Beyond the one for each kernel."""
        calls.clear()
        pairs = "".join(f"x{n}: f32[M, N], w{n}: f32[N, N], " for n in range(depth))
        results = ", ".join(f"y{n}: f32[M, N]" for n in range(depth))
        layers = "".join(f"y{n} = relu(x{n} @ w{n})\n" for n in range(depth))
        source = f"op f({pairs[:-2]}) -> ({results}) {{\n{layers}}}"
        kernels = compiled(source, *[normal(32, 32)] * 2 * depth, run=False).kernels
        return len(calls) - len(kernels)

    assert plans(2) == plans(5) > 0
