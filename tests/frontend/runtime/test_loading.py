import subprocess
import sys

import numpy as np
import plugins
import pytest

import akg

PLUS = "op %s(x: f32[N]) -> (y: f32[N]) { y = x + %d }\n"


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_akg_loads_nothing_heavy():
    assert (
        python("import sys, akg; print({'numpy', 'pydantic', 'lark', 'islpy', 'llvmlite'} & {*sys.modules})") == "set()"
    )


def test_a_warm_start_needs_no_compiler(tmp_path):
    (tmp_path / "a.akg").write_text(PLUS % ("f", 1))
    code = f"""
import sys, akg
ops, library = akg.load({str(tmp_path)!r}, target="reference"), akg.ops(target="reference")
print(ops.f([1]), library.softmax([[7, 7]], axis=1), sorted({{"lark", "islpy", "ml_dtypes"}} & {{*sys.modules}}))"""
    assert "'lark'" in python(code)
    assert python(code) == "[2.] [[0.5 0.5]] []"


def test_an_edit_to_an_import_counts_at_the_next_load_only(tmp_path):
    (tmp_path / "inner.akg").write_text(PLUS % ("g", 1))
    (tmp_path / "outer.akg").write_text('import "inner.akg"\nop f(x: f32[N]) -> (y: f32[N]) { y = g(x) }')
    cold, warm = (akg.load(tmp_path / "outer.akg", target="reference") for _ in range(2))
    assert cold.f([0]) == 1
    (tmp_path / "inner.akg").write_text(PLUS % ("g", 2))
    assert akg.load(tmp_path / "outer.akg", target="reference").f([0]) == 2
    assert warm.f([0, 0]).tolist() == [1, 1]


def test_a_directory_gives_the_operators_of_all_its_files(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "a.akg").write_text("# Adds one.\n" + PLUS % ("one", 1) + PLUS % ("twin", 1))
    (tmp_path / "deep/b.akg").write_text(PLUS % ("two", 2) + PLUS % ("twin", 2))
    ops = akg.load([tmp_path, tmp_path / "a.akg"], target="reference")
    assert sorted(ops) == ["one", "twin", "two"] and "two" in ops
    assert ops["two"](ops.one([0])) == 3
    assert "Adds one." in ops.one.__doc__
    with pytest.raises(akg.CompileError, match=r"twin is defined in .*a\.akg and .*b\.akg"):
        ops.twin([0])
    with pytest.raises(KeyError, match="did you mean two"):
        ops["twoo"]
    assert not hasattr(ops, "three")


def test_the_errors_of_all_files_come_at_once(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.akg").write_text("op f(x: f32[N]) -> (y: f32[N]) { y[i] = x[i + 1] }")
    for _ in range(2):
        with pytest.raises(akg.CompileError, match=r"(?s)a\.akg:1:.*b\.akg:1:"):
            akg.load(tmp_path, target="reference")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: akg.load("no/such.akg"), "there is no file or directory no/such.akg"),
        (lambda: akg.load(__file__), "is not an .akg"),
        (lambda: akg.load(PLUS % ("f", 1)), "use loads"),
        (lambda: akg.load(3), "a path or a list"),
        (lambda: akg.loads(b""), "not bytes"),
        (lambda: akg.loads("", fuze=True), "did you mean fuse"),
        (lambda: akg.loads("", threads=0), "threads must be a positive integer"),
        (lambda: akg.loads("", fuse="no"), "True or False"),
        (lambda: akg.loads("", target="tpu"), "there is no target 'tpu'"),
        (lambda: akg.ops(rules="no/such.akg"), "such.akg"),
    ],
)
def test_a_mistake_in_loading_is_explained(attempt, message):
    with pytest.raises(akg.Error, match=message) as refusal:
        attempt()
    assert not isinstance(refusal.value, akg.InternalError)


def test_options_and_all_rules_reach_the_compiler(tmp_path):
    (tmp_path / "rules.akg").write_text("split from_file: exp -> add")
    options = {"rules": [tmp_path / "rules.akg"], "fuse_except": "exp", "memory_limit": 4096, "target": "reference"}
    operator = akg.loads(PLUS % ("f", 1) + "fuse own: exp -> mul", **options).f
    compilation = operator.compilation(np.zeros(5, np.float32))
    assert [rule.name for rule in compilation.options.rules if not rule.from_library] == ["own", "from_file"]
    assert (compilation.options.fuse_except, compilation.options.memory_limit) == (("exp",), 4096)
    assert compilation.program.interface.parameters[1].tensor.shape[0].known == 5


def test_a_plugin_adds_operators_and_rules(tmp_path, monkeypatch):
    hooks = "@hookimpl\ndef akg_operators(): return [HERE / 'ops']\n@hookimpl\ndef akg_rules(): return [HERE / 'r.akg']"
    plugins.install(tmp_path, "extra", hooks)
    (tmp_path / "ops").mkdir()
    (tmp_path / "r.akg").write_text("split theirs: exp -> add")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    code = """import akg; f = akg.ops(target="reference").plus
print(f([1]), "theirs" in [rule.name for rule in f.compilation([1]).options.rules])"""
    for amount in (1, 2):
        (tmp_path / "ops/plus.akg").write_text(PLUS % ("plus", amount))
        assert python(code) == f"[{1 + amount}.] True"


@pytest.mark.parametrize("option", ["fuse_only", "fuse_except"])
def test_a_misspelt_operator_in_an_option_gets_a_warning(option):
    with pytest.warns(UserWarning, match="no operator") as caught:
        akg.loads("op mine(x: f32[N]) -> (y) { y = x }", **{option: ["mine", "add", "exp", "relu", "sofmax"]})
    assert [str(each.message) for each in caught] == [
        f"{option} names sofmax, which is no operator; did you mean softmax?"
    ]
