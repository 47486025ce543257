"""Times a forward and backward step of operators that have only a forward, beside eager PyTorch and Inductor.

    python benchmarks/gradients.py [NAME or GROUP...]
    python benchmarks/gradients.py --memory

The contenders take turns in one process, and a figure is the least of nine steps. akg's gradients are first checked
against PyTorch's in f64. `--memory` gives what one large step needs beyond its arguments, results and gradients.
"""

import argparse
import multiprocessing
import runpy
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import akg

CASES = Path(__file__).parent / "cases"
sys.path.insert(0, str(CASES))

# Against f64, a ReLU or a maximum over millions of values falls the other way now and then.
TOLERANCE = 4e-3
LARGE_STEPS = {
    "head_loss": [(4096, 768), (50257, 768), (4096,)],
    "window_attention": [(1, 8, 16384, 64)] * 3 + [(8,)],
}

Step = Callable[[], list[np.ndarray]]


def step_of(function: Callable[..., Any], arrays: Sequence[np.ndarray], dtype: torch.dtype = torch.float32) -> Step:
    tensors = [
        torch.tensor(a, dtype=dtype, requires_grad=True) if a.dtype.kind == "f" else torch.tensor(a) for a in arrays
    ]
    seeds: list[torch.Tensor] = []

    def step() -> list[np.ndarray]:
        found = function(*tensors)
        results = [each for each in (found if isinstance(found, tuple) else [found]) if each.is_floating_point()]
        if not seeds:
            generator = torch.Generator().manual_seed(1)
            seeds.extend(torch.randn(each.shape, generator=generator).to(each.dtype) for each in results)
        leaves = [tensor for tensor in tensors if tensor.requires_grad]
        return [each.numpy() for each in torch.autograd.grad(results, leaves, seeds, materialize_grads=True)]

    return step


def race(case: Any) -> float:
    """Prints the times, and gives the faster peer's over akg's."""
    torch._dynamo.reset()
    operator, arrays = akg.load(case.file)[case.op], case.arguments("large")
    steps = {
        "akg": step_of(lambda *each: operator(*each, **case.attributes), arrays),
        "eager": step_of(case.torch, arrays),
    }
    if case.group != "recurrent":  # Inductor would unroll its 512 steps
        steps["inductor"] = step_of(torch.compile(case.torch, dynamic=False), arrays)
    for got, want in zip(steps["akg"](), step_of(case.torch, arrays, torch.float64)(), strict=True):
        if not np.linalg.norm(got - want) <= TOLERANCE * np.linalg.norm(want):
            sys.exit(f"{case.name}: a gradient is wrong")
    times: dict[str, list[float]] = {name: [] for name in steps}
    for name in [name for name in steps for _ in range(3)] * 3:
        start = time.perf_counter()
        steps[name]()
        times[name].append(time.perf_counter() - start)
    ours, *peers = map(min, times.values())
    print(
        f"{case.name:20}{min(peers) / ours:6.2f}",
        *(f"{name} {min(each) * 1e3:8.2f} ms" for name, each in times.items()),
    )
    return min(peers) / ours


def print_memory(name: str) -> None:
    """The growth of this process's peak during one step, which is compiled beforehand."""
    operator = akg.load(CASES / "trained.akg")[name]
    tensors = [torch.randn(shape).mul_(0.05).requires_grad_() for shape in LARGE_STEPS[name]]
    if name == "head_loss":
        tensors[-1] = torch.randint(len(tensors[1]), tensors[-1].shape)
    leaves = {key: tensor for key, tensor in zip(operator.parameters, tensors, strict=False) if tensor.requires_grad}
    operator.derive("train", *leaves).plan_for(*(tensor.detach() for tensor in tensors))
    seed = torch.ones(() if name == "head_loss" else tensors[0].shape)
    akg.ops.relu(torch.ones(1, requires_grad=True)).backward(torch.ones(1))  # autograd imports what it needs
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_peak()
    result = operator(*tensors)
    gradients = torch.autograd.grad(result, list(leaves.values()), seed)
    beyond = resident_peak() - before - sum(each.nbytes for each in (result, *gradients))
    print(f"{name:20}{beyond / 2**20:8.1f} MiB, beside a result of {result.nbytes / 2**20:.1f} MiB")


def resident_peak() -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) << 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    if options.memory:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            pool.map(print_memory, LARGE_STEPS, chunksize=1)
        return
    ratios: dict[str, list[float]] = {}
    for case in (case for file in ("cases.py", "trained.py") for case in runpy.run_path(str(CASES / file))["CASES"]):
        is_trainable = case.torch and case.large and not (case.inout or case.label)
        if is_trainable and (not options.names or {case.name, case.group} & set(options.names)):
            ratios.setdefault(case.group, []).append(race(case))
    for group, found in ratios.items():
        print(f"{group}: geomean {statistics.geometric_mean(found):.2f}, worst {min(found):.2f}")


if __name__ == "__main__":
    main()
