import json

import numpy as np
import pytest
from commands import command
from infos import Info, centre_and_update, literal

import akg

X = np.arange(12, dtype="f4").reshape(3, 4)
SOURCE = """\
op Fused_ReduceSum_Sub_Assign_7(
  input_0: f32[3, 4],
  inout input_1: f32[4],
) -> (
  output_0_1: f32[3, 4],
  output_0_3: f32[0],
) {
  output_0_0: f32[4] = reduce_sum(input_0, [0])
  output_0_1 = input_0 - output_0_0
  output_0_2: f32[4] = input_1 + output_0_0
  input_1 = output_0_2
  output_0_3 = 0.0
}
"""


@pytest.fixture
def path(tmp_path):
    info, outputs = centre_and_update(X)
    return info.save(tmp_path, *outputs)


def test_import_prints_readable_source(path):
    assert command("import", path) == SOURCE
    command("import", path, "-o", path.with_suffix(".akg"))
    assert "0 errors, 0 warnings" in command("check", path.with_suffix(".akg"))


def test_the_other_commands_take_info_files(path):
    name, running = "Fused_ReduceSum_Sub_Assign_7", np.ones(4, "f4")
    command("build", path.parent, "-o", path.parent / "out", "-j", 1)
    centred, dummy = akg.load_built(path.parent / "out")[name](X, running)
    assert (centred.tolist(), running.tolist(), dummy.size) == ((X - X.sum(0)).tolist(), [13, 16, 19, 22], 0)
    np.save(x := path.with_name("x.npy"), X)
    np.save(r := path.with_name("r.npy"), running)
    shown = command("run", path, name, f"input_0={x}", f"input_1={r}", "--json")
    assert shown["results"]["input_1"]["values"] == [25, 31, 37, 43]


def test_check_reports_each_bad_file(path):
    path.with_name("a.info").write_text("[]")
    path.with_name("b.info").write_text('{"op": ')
    output = command("check", path.parent, status=1)
    assert "a.info must hold one JSON object" in output
    assert "b.info:1:8: error: not JSON" in output
    assert "checked 3 files: 2 errors" in output


def test_an_assignment_is_seen_by_later_reads_and_not_by_earlier_results(tmp_path):
    info = Info()
    a, b = info.input(X), info.input(X)
    old = info.op("InplaceAssign", [a, b, a], fake_output=False)
    info.op("Assign", [b, literal(2.0)])
    first, second = X.copy(), X + 100
    results = akg.from_composite(info.save(tmp_path, old, info.op("Mul", [a, b])))(first, second)
    np.testing.assert_array_equal([*results, first, second], [X, (X + 100) * 2, X + 100, np.full_like(X, 2)])


def test_an_output_may_be_an_input_or_be_listed_twice(tmp_path):
    info = Info()
    negated = info.op("Neg", [x := info.input(X)])
    np.testing.assert_array_equal(akg.from_composite(info.save(tmp_path, negated, x, negated))(X), [-X, X, -X])


def test_a_scalar_may_change_its_shape_between_uses(tmp_path):
    info, one = Info(), np.array([3], "f4")
    half = info.op("RealDiv", [info.input(one), literal(2.0)], one[0])
    square = info.op("Mul", [half | {"shape": [1, 1]}, half], one)
    got = akg.from_composite(info.save(tmp_path, half | {"shape": [1]}, square | {"shape": []}))(one)
    assert [result.tolist() for result in got] == [[1.5], 2.25]


def test_names_that_the_language_cannot_take_are_changed(tmp_path):
    info = Info("exp")
    inputs = [info.input(X, tensor_name=name) for name in ("for", "i0", "a/b", "a.b", "7")]
    result = info.op("Exp", [info.op("PadAkg", [info.op("AddN", inputs)], X[[0] * 4], head=[1, 0], tail=[0, 0])])
    got = akg.from_composite(info.save(tmp_path, result), target="reference")(*[X / 50] * 5)
    np.testing.assert_allclose(got, np.exp(np.vstack([0 * X[0], X / 10])), rtol=1e-6)


def test_each_op_rounds_as_it_would_alone(tmp_path):
    info, x, divisor = Info(), np.random.default_rng(0).normal(size=999).astype("f4"), np.array([0.7], "f4")
    quotient = info.op("RealDiv", [data := info.input(x), info.input(divisor)])
    result = info.op("Sub", [info.op("Mul", [quotient, literal(0.7)]), data])
    np.testing.assert_array_equal(
        akg.from_composite(info.save(tmp_path, result))(x, divisor), x / divisor * divisor - x
    )


def test_a_half_float_is_rounded_after_each_op_but_not_within_one(tmp_path):
    info, large, one = Info(), np.array([2048], "f2"), literal(1.0, "float16")
    x = info.input(large)
    outputs = info.op("Sub", [info.op("Add", [x, one]), x]), info.op("AddN", [x, one, one])
    got = akg.from_composite(info.save(tmp_path, *outputs))(large)
    assert [result.tolist() for result in got] == [[0], [2050]]


def test_rules_name_the_ops(tmp_path):
    info = Info()
    path = info.save(tmp_path, info.op("Abs", [info.op("Neg", [info.input(X)])]))
    (rules := tmp_path / "rules.akg").write_text("rewrite unsigned(x: f32[M, N]) { abs(-x) => abs(x) }")
    assert "unsigned" in str(akg.from_composite(path, rules=[rules]).explain(X))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_may_be_saved_by_an_editor(path, encoding):
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2), encoding, newline="\r\n")
    assert command("import", path) == SOURCE


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("op_desc 1 name", "Subb", "op_desc[1] (Subb): name: there is no primitive Subb; did you mean Sub?"),
        ("op_desc 1 name", "Custom", "op_desc[1] (Custom): name: a Custom op carries Python source"),
        ("op_desc 1 name", "Exp", "op_desc[1] (Exp): input_desc: the number of operands is 2, but must be 1"),
        ("op_desc 1 input_desc 0 0 tensor_name", "ghost", "op_desc[1] (Sub): tensor_name: ghost is neither"),
        ("op_desc 1 input_desc 0 0 data_type", "f32", "op_desc[1] (Sub): input_desc[0][0].data_type: 'f32' is none"),
        (
            "op_desc 1 input_desc 0 0 data_type",
            "int32",
            "op_desc[1] (Sub): data_type: input_0 is i32 here, but was f32",
        ),
        ("op_desc 1 input_desc 0 0 shape", [4, 3], "op_desc[1] (Sub): shape: the shapes [4, 3] and [4] do not"),
        ("op_desc 0 input_desc 1 0 value", 2, "op_desc[0] (ReduceSum): axis: there is no axis 2 among 2"),
        ("op_desc 0 input_desc 1 0 value", "0", "op_desc[0] (ReduceSum): axis: '0' is not an integer"),
        ("op_desc 0 output_desc 0 shape", [3], "op_desc[0] (ReduceSum): shape: [4] cannot become [3]"),
        ("op_desc 2 input_desc 1 0", literal(None), "op_desc[2] (Add): value: None is not a number"),
        ("input_desc 0 0 shape", [-1, 4], "input_desc[0][0].shape: [-1, 4] is dynamic"),
        ("output_desc 0 tensor_name", "ghost", "output_desc: tensor_name: ghost is neither"),
        ("version", 3, "version: Input should be less than or equal to 2"),
    ],
)
def test_a_fault_names_the_file_the_op_and_the_field(path, place, value, message):
    data = holder = json.loads(path.read_text())
    *steps, last = (int(step) if step.isdigit() else step for step in place.split())
    for step in steps:
        holder = holder[step]
    holder[last] = value
    path.write_text(json.dumps(data))
    with pytest.raises(akg.CompileError) as caught:
        akg.from_composite(path)
    assert f"{path}: {message}" in str(caught.value)
