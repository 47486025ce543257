"""Checks and times the GPU backend on real hardware. Needs a GPU, torch with CUDA, and compute-sanitizer.

First the conformance kit runs under each of the sanitizer's tools. Then the fused and dense cases, and a large f16
product, are timed beside eager PyTorch (cuBLAS, for the products) and Inductor. A result is checked before it is timed.
"""

import argparse
import statistics
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

import akg
from akg.backends.gpu import Gpu
from akg.backends.testing import cases as kit
from akg.backends.testing import check_case

sys.path.insert(0, str(Path(__file__).parent / "cases"))
import cases

TOOLS = ("memcheck", "racecheck", "synccheck")
HALF_TOLERANCE = 1e-2
CALLS, ROUNDS = 20, 15


def run_kit(target):
    backend, failed = Gpu(), 0
    for case in kit():
        try:
            check_case(case, backend, backend.target(target))
        except (AssertionError, akg.Error) as error:
            print(f"{case.name}: {error}")
            failed += 1
    print(f"the kit on {target}: {failed} failed")
    return failed


def sanitize(target):
    command = [sys.executable, __file__, "kit", "--target", target]
    runs = [subprocess.run(["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *command]) for tool in TOOLS]
    return sum(run.returncode != 0 for run in runs)


def microseconds(call):
    """The median over rounds of calls in a row, so it is the host's time for a call if that is the longer."""
    rounds = []
    for _ in range(ROUNDS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(CALLS):
            call()
        end.record()
        end.synchronize()
        rounds.append(start.elapsed_time(end) * 1000 / CALLS)
    return statistics.median(rounds)


def race(case, dtype, tolerance, target):
    """Prints one row, and returns how many contenders were wrong."""
    arguments = [a.astype(dtype) if a.dtype.kind == "f" else a for a in case.arguments("large")]
    expected, cells = case.expected(arguments), []
    torch.compiler.reset()
    ours = partial(akg.load(case.file, target=target)[case.op], **case.attributes)
    for function in (ours, case.torch, torch.compile(case.torch)):
        tensors = [torch.from_numpy(argument).cuda() for argument in arguments]
        returned = function(*tensors)
        results = tensors[: case.inout] if case.inout else cases.as_list(returned)
        is_right = cases.error([result.cpu().numpy() for result in results], expected) <= tolerance
        cells.append(f"{microseconds(partial(function, *tensors)):.1f}" if is_right else "wrong")
    print(f"| {case.name} | {np.dtype(dtype)} | {' | '.join(cells)} |", flush=True)
    return cells.count("wrong")


def time_all(target):
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    print(f"Microseconds a call on {torch.cuda.get_device_name()}\n")
    print("| Case | Type | akg | Eager | Inductor |\n| --- | --- | --- | --- | --- |")
    timed = [case for case in cases.CASES if case.large and case.torch]
    product = next(case for case in timed if case.name == "product")
    large = replace(product, large=dict.fromkeys("MKN", 4096), label="product 4096³")
    wrong = sum(race(case, np.float32, cases.TOLERANCE, target) for case in timed)
    return wrong + race(large, np.float16, HALF_TOLERANCE, target)


def main():
    steps = {"kit": [run_kit], "sanitize": [sanitize], "time": [time_all], "all": [sanitize, time_all]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", nargs="?", choices=steps, default="all")
    parser.add_argument("--target", default="gpu")
    options, backend = parser.parse_args(), Gpu()
    lacks = backend.lacks(backend.target(options.target))
    if missing := lacks.to_build + lacks.to_run:
        sys.exit(f"this machine lacks {', '.join(missing)}")
    sys.exit(1 if sum(step(options.target) for step in steps[options.step]) else 0)


if __name__ == "__main__":
    main()
