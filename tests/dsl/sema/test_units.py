"""Files, what they import and the instances that they name."""

import pytest
from elaborated import findings

from akg.dsl.check import (
    TensorSpec,
    check,
    convert_literals,
    fusion_rules_of,
    kernels_of,
    load_file,
    load_library,
    load_text,
    specialise,
)
from akg.dsl.errors import CallError
from akg.dsl.ir.program import assignments
from akg.dsl.ir.types import Type

SCALE = "op scale[T: number](x: T[B, N], gain: T[N], bias: T[N] = 0, k: int = 2) -> (y) { y = x * gain * k + bias }\n"


def test_imports_bring_operators_and_rules_even_in_a_cycle(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a.akg").write_text('import "sub/b.AKG"\nop f(x: f32[M, N]) -> (y) { y = scale(x, x[0, :]) }')
    (tmp_path / "sub/b.AKG").write_text(f'import "../a.akg"\n{SCALE}fuse mine: scale -> relu')
    unit = load_file(tmp_path / "a.akg")
    assert (check(unit), list(unit.operators), fusion_rules_of(unit)[0].name) == ([], ["f"], "mine")
    assert (tmp_path / "sub/b.AKG").resolve() in unit.files


def test_a_plugin_directory_joins_the_library(tmp_path):
    (tmp_path / "extra.akg").write_text(f"# Scales.\n{SCALE}")
    assert load_library(libraries=[tmp_path]).operators["scale"].doc == "Scales."


def test_kernels_are_completed_and_plain_operators_are_their_own():
    named, own = kernels_of(
        load_text(f"{SCALE}kernel k = scale(x: f16[B, 8], k = 3); op g(x: f32[2 * H]) -> (y) {{ y = x }}")
    )
    assert named.arguments == {"x": TensorSpec(Type.F16, ("B", 8)), "gain": TensorSpec(Type.F16, (8,)), "k": 3}
    assert (own.name, str(own.arguments["x"].shape)) == ("g", "(2 * H,)")


def test_literals_take_the_parameters_type():
    operator, x = load_text(SCALE).operators["scale"], TensorSpec(Type.I8, (1, 1))
    assert convert_literals(operator, {"x": x, "gain": [3]})["gain"].dtype == "int8"
    with pytest.raises(CallError, match="gain holds 300, which does not fit in i8"):
        convert_literals(operator, {"x": x, "gain": [300]})


def test_statements_know_the_calls_that_they_came_from():
    operator = load_text("op g(x: f32[4]) -> (y) { y = exp(x) }\nop f(x: f32[4]) -> (y) { y = g(x + 1) }").operators[
        "f"
    ]
    program = specialise(operator, {"x": TensorSpec(Type.F32, (4,))})
    calls = [[call.name for call in statement.origin.calls] for statement in assignments(program.body)]
    assert calls == [["add"], ["g", "exp"], ["g"], []]


def test_a_thousand_statements_are_proven():
    steps = "\n".join(f"y[{n + 1}] = y[{n}] + x[{n}]" for n in range(1000))
    assert findings(f"op f(x: f32[1000]) -> (y: f32[1001]) {{\ny[0] = 0\n{steps}\n}}") == ""
