"""Model files and bound weights in a build."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import akg as run
from shipping import build_in_process, save_onnx

import akg
from akg.backends.cpu import targets

SCALE = '(float[n, 2] "input.1") => (float[n, 2] "out/put") { "out/put" = Mul("input.1", w) }'
LAYER = """op layer(x: f32[B, K], w: f32[K, N], bias: f32[N], inout calls: i64) -> (y: f32[B, N]) {
  y = x @ w + bias
  calls += 1
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build_in_process(monkeypatch)
    save_onnx("My-Net.onnx", SCALE, w=np.float32([3, 4]))


def build(line="My-Net.onnx", status=0):
    return run(f"build {line} -t reference --json", status)


def scaled():
    return akg.load_built("out").my_net(**{"input.1": [[1, 1], [2, 2]]}).tolist()


def test_a_model_keeps_its_names_and_is_built_again_only_if_it_changed():
    assert (build()["built"], build()["unchanged"], scaled()) == (1, 1, [[3, 4], [6, 8]])
    opened = akg.load_built("out").my_net
    assert opened.outputs == ["out/put"]
    save_onnx("My-Net.onnx", SCALE, w=np.float32([5, 6]))
    assert (build()["built"], scaled()) == (1, [[5, 6], [10, 12]])
    assert opened([[1, 1]]).tolist() == [[3, 4]]


def test_a_change_to_external_data_alone_is_noticed():
    save_onnx("My-Net.onnx", SCALE, external=True, w=np.float32([3, 4]))
    build()
    Path("data").write_bytes(np.float32([5, 6]).tobytes())
    build()
    assert scaled() == [[5, 6], [10, 12]]


def test_a_build_is_the_same_wherever_its_model_lies():
    Path("deep").mkdir()
    for path in ("pick.onnx", "deep/pick.onnx"):
        save_onnx(path, "(int64[n] x) => (float[n] y) { y = Gather(w, x) }", w=np.float32([3, 4]))
    build("pick.onnx -o first"), build("deep/pick.onnx -o second")
    assert Path("first/manifest.json").read_text() == Path("second/manifest.json").read_text()
    with pytest.raises(akg.BoundsError, match=r"^pick.onnx: node 0 \(Gather\): error: index 2"):
        akg.load_built("second").pick([2])


def test_a_model_that_breaks_keeps_its_last_good_build_and_goes_when_left_out():
    build()
    Path("My-Net.onnx").write_text("version https://git-lfs")
    assert "not a valid ONNX model" in build(status=1)["failures"][0]["message"]
    with pytest.warns(UserWarning, match="from an earlier build"):
        assert scaled() == [[3, 4], [6, 8]]
    save_onnx("bare.onnx", "(float[2] x) => (float[2] y) { y = Neg(x) }")
    build("bare.onnx")
    assert [path.name for path in Path("out").rglob("*.weights")] == ["bare.weights"]
    assert akg.load_built("out").bare([1, 2]).tolist() == [-1, -2]


def test_bad_weights_are_explained_and_built_again():
    save_onnx("other.onnx", SCALE, w=np.float32([5, 6]))
    build("My-Net.onnx other.onnx")
    path = Path("out/reference/my_net.weights")
    good, other = path.read_bytes(), path.with_name("other.weights").read_bytes()
    for data, message in [(other, "another build"), (good[:-1], "is damaged"), (b"", "is damaged")]:
        path.write_bytes(data)
        with pytest.raises(akg.Error, match=message):
            scaled()
    path.unlink()
    with pytest.raises(akg.Error, match="cannot read"):
        scaled()
    assert (build()["built"], path.read_bytes()) == (1, good)
    manifest = json.loads(Path("out/manifest.json").read_text())
    manifest["targets"]["reference"]["kernels"]["my_net"]["metadata"]["weights"]["offsets"] = [1 << 20]
    Path("out/manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(akg.Error, match=r"manifest\.json is damaged"):
        scaled()


def test_a_size_that_a_node_needs_is_asked_for():
    nodes = "s = Shape(x)\n f = Cast<to = 1>(s)\n r = Sqrt(f)\n m = Cast<to = 7>(r)\n y = Expand(w, m)"
    save_onnx("root.onnx", f'(float["n points"] x) => (float[?] y) {{ {nodes} }}', w=np.float32([7]))
    assert "--size n_points=N" in build("root.onnx", status=1)["failures"][0]["message"]
    assert build("root.onnx --size n_points=9 --size m=1")["warnings"] == ["warning: no model has a size named m"]
    assert akg.load_built("out").root(np.zeros(9, np.float32)).tolist() == [7, 7, 7]
    assert "f32[3]" in run("explain root.onnx --size n_points=9")


def test_bound_weights_fix_sizes_and_leave_the_parameters():
    Path("a.akg").write_text(LAYER)
    np.savez("w.npz", w=np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3)), unused=0)
    np.save("b.npy", np.float32([10, 20, 30]))
    report = run("build a.akg --weights w.npz --weights bias=b.npy --json")
    assert report["warnings"] == ["warning: no kernel has a tensor named unused"]
    assert akg.load_built("out").layer([[1, 1]], calls := np.array(0)).tolist() == [[13, 25, 37]] and calls == 1
    assert "float *out_y, int64_t size_B, int threads" in Path("out/cpu/akg.h").read_text()
    np.save("b.npy", np.float32([0, 0, 0]))
    assert run("build a.akg --weights w.npz --weights bias=b.npy --json")["built"] == 1


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"w": np.ones((2, 3))}, "w is f32[2, 3], but its weights are f64[2, 3]"),
        (
            {"w": np.ones((2, 3), np.float32), "bias": np.ones(4, np.float32)},
            "bias is f32[3], but its weights are f32[4]",
        ),
        ({"w": np.array(["text"])}, "but its weights are <U4[1]"),
        ({"calls": np.array(0)}, "calls is updated in place"),
    ],
)
def test_weights_that_do_not_fit_are_refused(weights, message):
    Path("a.akg").write_text(LAYER)
    np.savez("w.npz", **weights)
    assert message in build("a.akg --weights w.npz", status=1)["failures"][0]["message"]


def test_the_first_version_of_the_weights_file_still_opens():
    """`version1_model/` is a build as the first release with models wrote it. Never regenerate it."""
    shutil.copytree(Path(__file__).parent / "version1_model", "out")
    assert scaled() == [[3, 4], [6, 8]]


@pytest.mark.skipif(bool(targets.missing_features(("avx512vl",))), reason="missing hardware: AVX-512")
def test_a_level_runs_though_an_earlier_one_cannot(monkeypatch):
    run("build My-Net.onnx -t cpu:x86-64-v3-vnni+v4")
    monkeypatch.setitem(targets.host_features(), "avxvnni", False)
    assert scaled() == [[3, 4], [6, 8]]


@pytest.mark.parametrize("target", ["cpu:x86-64-v3+v5", "cpu:x86-64-", "v3+v4"])
def test_a_wrong_list_of_levels_is_refused(target):
    assert "there is no target" in run(f"build My-Net.onnx -t {target}", status=1)
