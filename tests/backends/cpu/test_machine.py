import subprocess
from functools import partial

import aarch64
import numpy as np
import pytest
from elementwise import DTYPES, EXACT, emit_loop, evaluate, ulps

from akg.backends.cpu.arithmetic import apply, convert
from akg.backends.cpu.builder import Unit
from akg.backends.cpu.machine import assembly, compile_object
from akg.backends.cpu.targets import VARIANTS, find_target, missing_features
from akg.dsl.errors import InternalError
from akg.dsl.ir.types import Type

X = np.concatenate([np.linspace(0.01, 0.99, 58), [0, 1e-40, 7, 1e30, np.inf, np.nan]]).astype(np.float32)


def through(type):
    return lambda x: convert(convert(x, type), Type.F32)


with np.errstate(all="ignore"):
    CASES = [(partial(apply, name), exact(X.astype(float))) for name, exact in EXACT.items()]
    CASES += [(through(type), X.astype(DTYPES[type]).astype(float)) for type in (Type.F16, Type.BF16)]
    CASES += [(lambda x: apply("max", x, x * x), np.maximum(X, X * X)), (lambda x: apply("pow", x, x), X**X)]

# Reads X, calls each case, and writes the results, with no C library.
START = """
.globl _start
_start: mov x0, 0; ldr x1, =input; mov x2, {bytes}; mov x8, 63; svc 0
{calls}
        mov x0, 0; mov x8, 93; svc 0
.bss
input: .skip {bytes}
output: .skip {bytes}
"""
CALL = """
        mov x0, {count}; ldr x1, =output; ldr x2, =input; bl case{number}
        mov x0, 1; ldr x1, =output; mov x2, {bytes}; mov x8, 64; svc 0
"""


def all_cases(target):
    unit = Unit(frozenset(target.features))
    for number, (compute, _) in enumerate(CASES):
        emit_loop(unit, f"case{number}", compute, [Type.F32], target.vector_bytes // 4)
    return unit


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_compiles_without_imports_and_is_right_where_it_runs(variant):
    target = find_target(f"cpu:{variant}")
    assert compile_object(all_cases(target), target).startswith(b"\x7fELF")
    if not missing_features(target.features):
        for compute, exact in CASES:
            assert ulps(evaluate(compute, X, target=target), exact).max() <= 4


def test_aarch64_code_is_right_under_qemu(tmp_path):
    target = find_target("cpu:aarch64")
    calls = "".join(CALL.format(count=len(X), bytes=X.nbytes, number=number) for number in range(len(CASES)))
    start, code = START.format(bytes=X.nbytes, calls=calls), compile_object(all_cases(target), target)
    output = subprocess.check_output(aarch64.link(tmp_path, start, code), input=X.tobytes())
    for result, (_, exact) in zip(np.frombuffer(output, np.float32).reshape(-1, len(X)), CASES, strict=True):
        assert ulps(result, exact).max() <= 4


def test_avx512_uses_whole_registers():
    target = find_target("cpu:x86-64-v4")
    unit = Unit(frozenset(target.features))
    emit_loop(unit, "run", partial(apply, "exp"), [Type.F32], 16)
    assert "zmm" in assembly(unit, target)


def test_a_call_of_libm_is_caught():
    with pytest.raises(InternalError, match="calls expf"):
        evaluate(lambda x: x.function.intrinsic("exp", x), X)
