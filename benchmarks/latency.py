#!/usr/bin/env python3
"""What a call costs beside the kernel itself: compiling, starting from the disk cache, dispatch and dynamic sizes.

usage: latency.py [--inductor] [first | dispatch | dynamic]...
"""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "cases"))
import cases
import numpy as np

LARGE = {case.name: case for case in cases.CASES if case.large}


def first_result(contender, name):
    """Runs in a new process. Prints the seconds to load the operator, and those of its first call."""
    case = LARGE[name]
    arguments = case.arguments("large")
    if contender == "inductor":
        cases.torch, cases.F = cases.torch.load(), cases.F.load()
        arguments = [cases.torch.from_numpy(argument) for argument in arguments]
    start = time.perf_counter()
    if contender == "inductor":
        function = cases.torch.compile(case.torch, dynamic=False)
    else:
        import akg

        function = getattr(akg.load(case.file), case.op)
    loaded = time.perf_counter()
    function(*arguments)
    print(loaded - start, time.perf_counter() - loaded)


def in_new_process(contender, name, cache):
    environment = {**os.environ, "AKG_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
    command = [sys.executable, __file__, "--worker", contender, name]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return [float(word) for word in done.stdout.split()]


def first_calls(inductor):
    rows = {"akg, first call": [], "akg, import, load and first call": [], "akg, the same from the disk cache": []}
    for name in LARGE:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = in_new_process("akg", name, cache), in_new_process("akg", name, cache)
        for row, seconds in zip(rows.values(), (cold[1], sum(cold), sum(warm)), strict=True):
            row.append(seconds)
    if inductor:  # every sixth case, since each takes it many seconds
        for name in [name for name, case in LARGE.items() if case.torch][::6]:
            with tempfile.TemporaryDirectory() as cache:
                rows.setdefault("Inductor, first call", []).append(in_new_process("inductor", name, cache)[1])
    for label, seconds in rows.items():
        print(f"{label}: median {statistics.median(seconds):.2f} s, {min(seconds):.2f} to {max(seconds):.2f} s")


def best(calls, number):
    """Each call's least time. They take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [[timeit.timeit(call, number=number) / number for call in calls] for _ in range(40)]
    return [min(times) for times in zip(*rounds, strict=True)]


def dispatch():
    import akg

    add, x = akg.loads("op add(x: f32[N], w: f32[N]) -> (y) { y = x + w }").add, np.ones(4, np.float32)
    ours, theirs = best([lambda: add(x, x), lambda: np.add(x, x)], 20000)
    print(f"a cached call: {ours * 1e9:.0f} ns; np.add: {theirs * 1e9:.0f} ns")


def dynamic():
    """Each case whose first dimension is a batch, as a kernel with that dimension left open, beside its static twin."""
    import akg

    for name in ("bias_gelu", "masked_softmax", "add_layer_norm", "rms_scale", "linear_gelu", "product"):
        case = LARGE[name]
        arguments, static = case.arguments("large"), getattr(akg.load(case.file), case.op)
        batch, specs = case.inputs.split(",")[0], []
        parameters = static.compilation(*arguments).program.interface.parameters
        for parameter, text, array in zip(parameters, case.inputs.split(), arguments, strict=False):
            sizes = [batch if size == batch else n for size, n in zip(text.split(","), array.shape, strict=True)]
            specs.append(f"{parameter.tensor.name}: f32[{', '.join(map(str, sizes))}]")
        twin = akg.loads(f'import "{case.file}"\nkernel twin = {case.op}({", ".join(specs)})').twin
        times = best([functools.partial(function, *arguments) for function in (twin, static)], 5)
        print(f"{name}: dynamic / static {times[0] / times[1]:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inductor", action="store_true", help="time its first calls too")
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("parts", nargs="*", default=["first", "dispatch", "dynamic"])
    options = parser.parse_args()
    if options.worker:
        first_result(*options.worker)
        return
    parts = {"first": lambda: first_calls(options.inductor), "dispatch": dispatch, "dynamic": dynamic}
    for part in options.parts:
        parts[part]()


if __name__ == "__main__":
    main()
