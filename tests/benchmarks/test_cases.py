"""The benchmark's operators give the answers of their twins, on tiny sizes and on sizes that leave tails."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import akg

cases = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/cases/cases.py"))
TOLERANCES = {np.float32: 1e-4, np.float64: 1e-10, np.float16: 1e-2}
RUNS = [
    pytest.param(case, size, dtype, id=f"{case.name}-{size}-{dtype.__name__}")
    for number, case in enumerate(cases["CASES"])
    for size, dtype in [("small", np.float32), ("odd", np.float32), ("odd", (np.float64, np.float16)[number % 2])]
    if case.generic or dtype is np.float32
]


@pytest.mark.parametrize(("case", "size", "dtype"), RUNS)
def test_a_case_agrees_with_its_twin(case, size, dtype):
    arguments = [a.astype(dtype) if a.dtype.kind == "f" else a for a in case.arguments(size)]
    want = case.expected(arguments)
    got = case.results(akg.load(case.file)[case.op](*arguments, **case.attributes), arguments)
    assert cases["error"](got, want) <= TOLERANCES[dtype]
