"""The sizes at which an instance is explained and timed."""

import pytest

import akg
from akg.compiler.samples import typical_sizes
from akg.dsl.check import TensorSpec, load_text, specialise
from akg.dsl.ir.types import Type


def sizes_for(condition, **given):
    unit = load_text(f"op f(a: f32[M], b: f32[N]) -> (y: f32[M]) {{ require {condition}; y = a }}")
    program = specialise(unit.operators["f"], {"a": TensorSpec(Type.F32, ("M",)), "b": TensorSpec(Type.F32, ("N",))})
    return {symbol.name: size for symbol, size in typical_sizes(program, given).items()}


def test_bounded_and_derived_sizes_are_solved_for():
    pair = "M == 2 * (N - 1) and N <= 21"
    assert sizes_for(pair) == {"M": 40, "N": 21}
    assert sizes_for(pair, M=8) == {"M": 8, "N": 5}
    assert sizes_for("M <= 8 and N == 100000000 + M") == {"M": 8, "N": 100000008}


def test_if_none_fit_the_error_names_the_flag():
    with pytest.raises(akg.CallError, match=r"--size N=N.*M = 7"):
        sizes_for("M == 2 * N", M=7)
