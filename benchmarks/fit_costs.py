"""Measures the constants of the CPU's cost model on this machine, for the table in backends/cpu/targets.py.

    python benchmarks/fit_costs.py

Each comes from a small kernel on one thread, at its best of many calls. A cycle is the time of one integer operation
in a chain. Run it on a quiet machine.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import akg
from akg.backends.cpu.targets import find_target

SOURCE = """
op chain(x: i64, steps: int) -> (y: i64) { y = x; for t in range(steps) { y = (y + t) ^ x } }
op product(a: f32[M, K], b: f32[K, N]) -> (c) { c = a @ b }
op total(x: f32[R, N]) -> (y) { y = reduce_sum(x) }
op copy(x: f32[R, N]) -> (y) { y = x + 1 }
op starts(x: f32[R, N], length: int) -> (y: f32) { y = sum(x[i, j] for i, j in range(length)) }
"""


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    """Of one call, without the cost of calling."""
    best, stop = np.inf, time.perf_counter() + 0.5
    out = function(*arguments)
    while time.perf_counter() < stop or best == np.inf:
        start = time.perf_counter()
        function(*arguments, out=out)
        best = min(best, time.perf_counter() - start)
    return best


def ones(*shape: int) -> np.ndarray:
    """Aligned to a cache line."""
    memory = np.ones(np.prod(shape) + 16, np.float32)
    return memory[-memory.ctypes.data // 4 % 16 :][: np.prod(shape)].reshape(shape)


def main() -> None:
    target, ops = find_target("cpu"), akg.loads(SOURCE, threads=1, dynamic=False)
    lanes, steps = target.vector_bytes // 4, 1 << 22
    cycle = seconds(ops.chain, np.int64(1), steps) / steps / 2

    def extra(function: Callable[..., Any], *arguments: Any, over: float) -> float:
        return seconds(function, *arguments) / cycle - over

    call = extra(ops.total, ones(1, lanes), over=0)
    figures = {"instruction": extra(ops.product, ones(96, 256), ones(256, 64), over=call) / (96 * 256 * 64 / lanes)}
    sizes = {memory.name: memory.bytes // 2 for memory in target.memories[1:]}
    for name, size in (sizes | {"memory": 32 * target.memories[-1].bytes}).items():
        figures[f"{name} bytes_per_cycle"] = size / extra(ops.copy, ones(size // 8192, 1024), over=call)
    far, rate = ones(target.memories[-1].bytes // 128, 1024), figures["memory bytes_per_cycle"]
    figures["exposed_run_bytes"] = extra(ops.starts, far, 128, over=call) / len(far) * rate - 512

    print(f"{target.features[0]}, {target.vector_bytes}-byte vectors, {1e-9 / cycle:.2f} GHz")
    for name, value in figures.items():
        print(f"  {name}: {value:.3g}")


if __name__ == "__main__":
    main()
