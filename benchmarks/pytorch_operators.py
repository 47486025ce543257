"""Counts the operators in PyTorch's OpInfo database that akg runs whole. Needs the package expecttest.

    python benchmarks/pytorch_operators.py [PATTERN] [--samples 3] [--target cpu] [--verbose]

It takes every operator that supports float32 on the CPU, with a few of its samples, evenly spaced. One counts as whole
if `torch.compile` takes every sample, akg leaves PyTorch no node that computes, and the results are eager PyTorch's.
The values of `empty` and its kin are not compared. The exit status is 1 if a result is wrong.
"""

import argparse
import re
import sys
import warnings
from collections import Counter
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map_only

from akg.pytorch import Report


def outcome_of(operator: Any, sample: Any, target: str) -> tuple[str, str]:
    def call(first: Any, positional: Any, named: Any) -> Any:
        return operator.op(first, *positional, **named)

    def run(function: Any) -> Any:
        return function(*tree_map_only(torch.Tensor, torch.clone, (sample.input, sample.args, sample.kwargs)))

    torch.compiler.reset()
    try:
        report, wanted = Report(), run(call)
    except (RuntimeError, AssertionError) as error:
        return "beyond eager PyTorch", str(error)
    options = {"report": report, "target": target}
    try:
        results = run(torch.compile(call, backend="akg", dynamic=False, fullgraph=True, options=options))
    except Exception as error:
        try:
            run(torch.compile(call, backend="aot_eager", dynamic=False, fullgraph=True))
        except Exception:
            return "beyond torch.compile", str(error)
        return "failed", str(error)
    if report.failures:
        return "failed", report.failures[0]
    if report.left:
        return "partly PyTorch's", ", ".join(name for name, _ in report.left)
    try:
        if "empty" not in operator.name:
            torch.testing.assert_close(results, wanted, rtol=1e-4, atol=1e-4, equal_nan=True)
    except AssertionError as error:
        return "wrong", str(error)
    return "whole", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--samples", type=int, default=3)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--verbose", action="store_true", help="also list what PyTorch runs")
    options, counts = parser.parse_args(), Counter[str]()
    warnings.simplefilter("ignore")
    for operator in op_db:
        runs_here = operator.supports_dtype(torch.float32, "cpu") and "jiterator" not in operator.name  # needs a GPU
        if not (runs_here and re.search(options.pattern, operator.full_name)):
            continue
        if not (samples := list(operator.sample_inputs("cpu", torch.float32))):
            continue
        chosen = sorted({len(samples) * (2 * n + 1) // (2 * options.samples) for n in range(options.samples)})
        outcomes = (outcome_of(operator, samples[n], options.target) for n in chosen)
        outcome, details = next((each for each in outcomes if each[0] != "whole"), ("whole", ""))
        counts[outcome] += 1
        if outcome in ("wrong", "failed") or (options.verbose and details):
            print(f"{operator.full_name}: {outcome}: {' '.join(details.split())[:200]}", flush=True)
    for outcome, count in counts.most_common():
        print(f"{count:4} of {counts.total()} ({count / counts.total():.1%}) {outcome}")
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
