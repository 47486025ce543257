"""One process of gpu.py: checks, compiles or times some cases, prints a record for each, and stops at a failure.

usage: gpu_worker.py check|compile|time TARGET small|'' NAME...
"""

import json
import random
import statistics
import sys
import traceback
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

import akg
from akg.backends import testing
from akg.backends.gpu import Gpu

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parent / "cases"))
import cases
from cases import torch  # imported on first use, so never under the sanitizer

MARK = "record: "
CONTENDERS = ("akg", "eager", "inductor")
TOLERANCES = {np.float32: cases.TOLERANCE, np.float16: 1e-2}


@cache
def kit():
    return {case.name: case for case in testing.cases()}


def checks(programs):
    """Their names, mixed so that a run that is cut short has seen some of each kind."""
    names = [*kit(), *(f"program-{seed}" for seed in range(programs))]
    return random.Random(0).sample(names, len(names))


def check(name, target):
    if name in kit():
        backend = Gpu()
        testing.check_case(kit()[name], backend, backend.target(target))
        return {"status": "passed"}
    from generated import programs, trials

    seed = int(name.removeprefix("program-"))
    way = trials.Way(("default", "all", "none")[seed % 3], dynamic=seed % 2 == 0, target=target)
    trials.check(programs.Writer(random.Random(seed)).program(), way)
    return {"status": "passed"}


def timed_cases():
    """Each with its float type, by name."""
    found = {case.name: case for case in cases.CASES if case.large and case.torch}
    halves = {
        "product_4096_f16": replace(found["product"], large=dict.fromkeys("MKN", 4096)),
        "causal_attention_f16": replace(found["causal_attention"], large={"B": 4, "H": 16, "S": 2048, "D": 64}),
    }
    return {name: (case, np.float16) for name, case in halves.items()} | {n: (c, np.float32) for n, c in found.items()}


def microseconds(work, rounds):
    """The median over the rounds, by CUDA events."""
    times = []
    for _ in range(rounds):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000)
    return statistics.median(times)


def measure(call, calls, rounds):
    """A CUDA graph shows the kernels' time alone. Calls in a row show the host's, where that is the longer."""

    def repeat():
        for _ in range(calls):
            call()

    figures = {"call": microseconds(repeat, rounds) / calls}
    try:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            repeat()
    except akg.CallError as refusal:
        return figures | {"failure": f"no graph / {figures['call']:.1f}", "refusal": str(refusal)}
    return figures | {"graph": microseconds(graph.replay, rounds) / calls}


def race(name, target, is_small, is_timed):
    """A result is compared with eager PyTorch's in f64 before it is timed."""
    case, dtype = timed_cases()[name]
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.compiler.reset()
    arguments = [
        a.astype(dtype) if a.dtype.kind == "f" else a for a in case.arguments("small" if is_small else "large")
    ]
    ours = partial(akg.load(case.file, target=target)[case.op], **case.attributes)
    functions = dict(zip(CONTENDERS, (ours, case.torch, torch.compile(case.torch)), strict=True))

    def upload(arrays):
        return [torch.from_numpy(array).cuda() for array in arrays]

    def download(returned):
        return [tensor.cpu().numpy() for tensor in cases.as_list(returned)]

    if not is_timed:
        for function in functions.values():
            function(*upload(arguments))
        return {"status": "passed"}
    expected = download(case.torch(*upload(a.astype(np.float64) if a.dtype.kind == "f" else a for a in arguments)))
    record = {"device": torch.cuda.get_device_name(), "torch": torch.__version__}
    for contender, function in functions.items():
        call = partial(function, *(tensors := upload(arguments)))
        returned = call()
        error = cases.error(download(tensors[: case.inout] if case.inout and function is ours else returned), expected)
        record[contender] = {"error": error, "failure": f"wrong by {error:.2g}"}
        if error <= TOLERANCES[dtype]:
            record[contender] = {"error": error, **measure(call, *((1, 1) if is_small else (20, 15)))}
    return record | {"status": "passed" if "call" in record["akg"] else "failed"}


def main(task, target, size, *names):
    for name in names:
        try:
            record = check(name, target) if task == "check" else race(name, target, size == "small", task == "time")
        except Exception:
            record = {"status": "failed", "error": traceback.format_exc()}
        print(MARK + json.dumps(record), flush=True)
        if record["status"] == "failed":
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
