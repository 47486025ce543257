"""Checks and times the GPU backend on real hardware. Needs a GPU, torch with CUDA, and compute-sanitizer.

The conformance kit and generated programs run under each of the sanitizer's tools. Then the benchmark cases and a large
f16 product are timed beside eager PyTorch (cuBLAS, for the products) and Inductor. Each result goes to gpu.jsonl as it
comes, and gpu.md sums them up. Whatever does not fit in the time is recorded as not run.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpu_worker

import akg.backends.gpu

# The bindings ask the driver for symbols that it may lack, which the sanitizer would count; akg checks its own calls.
# With no launch timeout, it waits for Python's imports.
SANITIZER_FLAGS = ("--error-exitcode", "1", "--report-api-errors", "no", "--launch-timeout", "0")
SANITIZER_ERROR = re.compile("^========= (?!COMPUTE-SANITIZER)", re.MULTILINE)
CHECKED_BY, COMPILED_BY = 0.45, 0.65  # shares of the time


class Results:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.records, self.lock = folder, [], threading.Lock()
        (folder / "gpu.jsonl").write_text("")

    def add(self, record):
        with self.lock:
            self.records.append(record)
            with (self.folder / "gpu.jsonl").open("a") as file:
                print(json.dumps(record), file=file)
            (self.folder / "gpu.md").write_text(self.summary())

    def summary(self):
        counts = Counter((each["step"], each["status"]) for each in self.records)
        lines = [f"- {step}: {count} {status}" for (step, status), count in sorted(counts.items())]
        lines += [f"- failed in {r['step']}: {r['name']}" for r in self.records if r["status"] == "failed"]
        if timed := [each for each in self.records if "akg" in each]:
            lines += ["", f"Microseconds on {timed[0]['device']}: replayed in a CUDA graph / called from Python.", ""]
            lines += ["| Case | akg | Eager | Inductor | Eager / akg | Inductor / akg |", "| --- " * 6 + "|"]
            lines += map(table_row, timed)
        return "\n".join(lines) + "\n"


def table_row(record):
    """The ratios are of the times in a graph."""
    ours, *peers = figures = [record[name] for name in gpu_worker.CONTENDERS]
    cells = [f"{each['graph']:.1f} / {each['call']:.1f}" if "graph" in each else each["failure"] for each in figures]
    cells += [f"{peer['graph'] / ours['graph']:.2f}" if "graph" in peer.keys() & ours else "" for peer in peers]
    return f"| {record['name']} | {' | '.join(cells)} |"


def supervise(step, command, names, deadline, report):
    """Runs a worker on the names. A failure may spoil its context, so it then stops, and a new one takes the rest."""
    pending = list(names)
    while pending and (seconds := int(deadline - time.monotonic())) > 0:
        timed = ["timeout", "--signal=KILL", str(seconds), *command, *pending]  # it kills the whole process group
        log, has_stopped = "", False
        with subprocess.Popen(timed, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as worker:
            for line in worker.stdout:
                before, mark, text = line.partition(gpu_worker.MARK)
                log += before
                if mark:
                    record = {"step": step, "name": pending.pop(0), **json.loads(text), "log": log}
                    has_stopped, log = record["status"] == "failed", ""
                    report(record | {"status": "failed"} if SANITIZER_ERROR.search(record["log"]) else record)
        is_late = time.monotonic() > deadline - 1
        if not (has_stopped or is_late) and (pending or worker.returncode):
            report({"step": step, "name": pending.pop(0) if pending else "exit status", "status": "failed", "log": log})
    for name in pending:
        report({"step": step, "name": name, "status": "not run"})


def read_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build"), help="the folder for gpu.jsonl and gpu.md")
    parser.add_argument("--minutes", type=float, default=9, help="it ends within this time")
    parser.add_argument("--target", default="gpu", help="gpu:sm_90 compiles for an H100 alone, which is quicker")
    parser.add_argument("--tools", default="memcheck,racecheck,synccheck", help="the sanitizer's; '' checks nothing")
    parser.add_argument("--programs", type=int, default=100, help="how many to generate")
    parser.add_argument("--only", default="", help="a regular expression for the names of cases")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes at once")
    parser.add_argument("--small", action="store_true", help="time tiny sizes, briefly, to try the script out")
    return parser.parse_args()


def main():
    start, options, backend = time.monotonic(), read_options(), akg.backends.gpu.Gpu()
    lacks, tools = backend.lacks(backend.target(options.target)), options.tools.replace(",", " ").split()
    missing = [*lacks.to_build, *lacks.to_run]
    if tools and not shutil.which("compute-sanitizer"):
        missing.append("compute-sanitizer on the PATH")
    if missing:
        sys.exit(f"this machine lacks {', '.join(missing)}")
    results, is_chosen = Results(options.out), re.compile(options.only).search
    checks = list(filter(is_chosen, gpu_worker.checks(options.programs)))
    timings = list(filter(is_chosen, gpu_worker.timed_cases()))

    def run(step, task, names, share, report, wrapper=()):
        command = [*wrapper, sys.executable, gpu_worker.__file__, task, options.target, "small" * options.small]
        supervise(step, command, names, start + 60 * options.minutes * share, report)

    def check(tool, names):
        run(tool, "check", names, CHECKED_BY, results.add, ["compute-sanitizer", "--tool", tool, *SANITIZER_FLAGS])

    def fill_caches(names):
        run("compile", "compile", names, COMPILED_BY, lambda record: None)  # a failure will come again when it is timed

    with ThreadPoolExecutor(options.jobs) as pool:
        shards = max(1, options.jobs // max(1, len(tools)))
        jobs = [pool.submit(check, tool, checks[n::shards]) for tool in tools for n in range(shards)]
        jobs += [pool.submit(fill_caches, timings[n :: options.jobs]) for n in range(options.jobs) if options.jobs > 1]
        for job in jobs:
            job.result()
    run("time", "time", timings, 1, results.add)
    print(results.summary())
    sys.exit(not results.records or any(record["status"] != "passed" for record in results.records))


if __name__ == "__main__":
    main()
