"""`run`, `explain` and `bench` on model files, and `bench --profile`."""

from pathlib import Path

import numpy as np
import pytest
from commands import akg
from shipping import build_in_process, save_onnx

from akg.tuning import profile
from akg.tuning.benchmark import Benchmark

NET = """(float[batch, 64] "input.1") => (float[batch, 64] y, float[batch, 64] z) {
  [dense] y = MatMul("input.1", w)
  [pick] z = Gather<axis = 0>(y, order)
}"""
BANDWIDTH, PEAK = 1e9, 2e9


@pytest.fixture(autouse=True)
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Benchmark, "_bandwidth", lambda self, size: BANDWIDTH)
    monkeypatch.setattr(Benchmark, "_peak", lambda self, type: PEAK)
    monkeypatch.setattr(profile, "_SECONDS", 0)
    save_onnx("net.onnx", NET, w=2 * np.eye(64, dtype=np.float32), order=np.array([1, 0]))


def test_run_takes_the_names_in_the_file():
    np.save("x.npy", x := np.arange(128, dtype=np.float32).reshape(2, 64))
    akg("run net.onnx input.1=x.npy -o out.npz")
    results = np.load("out.npz")
    np.testing.assert_array_equal(results["y"], 2 * x)
    np.testing.assert_array_equal(results["z"], 2 * x[::-1])


def test_explain_shows_the_model_with_its_weights_packed():
    [facts] = akg("explain net.onnx --size batch=5 --json")["instances"]
    assert (facts["instance"], facts["sizes"]) == ("net(input_1: f32[batch, 64])", {"batch": 5})
    assert facts["kernels"][0]["reads"]["w.packed"] == 64 * 64 * 4


def test_static_sizes_give_the_code_of_a_build_with_sizes():
    [facts] = akg("explain net.onnx --size batch=5 --static --json")["instances"]
    assert (facts["instance"], facts["sizes"]) == ("net(input_1: f32[5, 64])", {})


def test_a_weight_that_is_broadcast_along_the_batch_is_packed_ahead():
    graph = """(float[b, 5, 64] x) => (float[b, 5, 64] y) {
      batch = Shape<end = 1>(x)
      shape = Concat<axis = 0>(batch, ones)
      copies = Expand(w, shape)
      y = MatMul(x, copies)
    }"""
    save_onnx("wide.onnx", graph, w=np.tri(64, dtype=np.float32), ones=np.array([1, 1]))
    assert "w.packed" in akg("explain wide.onnx --stage program")
    np.save("x.npy", x := np.arange(640, dtype=np.float32).reshape(2, 5, 64))
    akg("run wide.onnx x=x.npy -o y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), x @ np.tri(64))


@pytest.mark.parametrize("command", ["run", "explain", "build"])
def test_another_format_is_told_those_that_are_taken(command):
    Path("sd.pt").touch()
    assert "not an .akg, .info, .onnx or .pt2 file" in akg(f"{command} sd.pt", 1)


def test_floors_count_no_operation_twice_and_the_bandwidth_of_one_launch(monkeypatch):
    Path("a.akg").write_text("""op paths(inout d: f32[128, 128]) {
      for k in range(128) { d[i, j] = min(d[i, j], d[i, k] + d[k, j]) }
    }""")
    asked = []
    monkeypatch.setattr(Benchmark, "bandwidth_for", lambda self, size: asked.append(size) or BANDWIDTH)
    [found] = akg("bench a.akg --profile --json")["profiles"]
    assert sum(kernel["operations"] or 0 for kernel in found["kernels"]) <= 2 * 128**3
    assert max(asked) < max(kernel["bytes"] for kernel in found["kernels"])
    assert "launches  in a loop: " in akg("explain a.akg")


def test_bench_counts_the_models_work():
    [row] = akg("bench net.onnx --size batch=5 --threads 1 --json")["kernels"]
    assert row["operations"] == 2 * 5 * 64 * 64 and row["seconds"] > 0


def test_a_profile_gives_each_kernel_its_floor_and_its_nodes():
    [found] = akg("bench net.onnx --profile --size batch=50 --json")["profiles"]
    dense, pick = found["kernels"]
    assert (dense["limit"], dense["floor_seconds"]) == ("arithmetic", 2 * 50 * 64 * 64 / PEAK)
    assert (pick["limit"], pick["floor_seconds"]) == ("memory", pick["bytes"] / BANDWIDTH)
    assert [origin["file"] for origin in pick["origins"]] == ["net.onnx: node pick (Gather)"]
    assert dense["seconds"] > 0 < pick["seconds"]


def test_a_profile_cites_source_lines():
    Path("a.akg").write_text("op f(x: f32[8]) -> (y: f32[8]) {\n  y = x * 3\n}")
    *_, heads, row = akg("bench a.akg --profile").splitlines()
    assert heads.split() == ["kernel", "time", "share", "floor", "limit", "from"]
    assert " ".join(row.split()).endswith("100.0% 0.06 us memory a.akg:2 y = x * 3")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("run net.onnx", 1, "input.1 is missing"),
        ("run net.onnx input.1=x.png", 1, "is no .npy file"),
        ("run none.onnx", 1, "cannot read none.onnx"),
        ("run a.akg", 2, "name an operator"),
        ("explain net.onnx dense", 2, "leave out the name"),
        ("bench net.onnx --size rows=1", 1, "there are: batch"),
        ("bench net.onnx --profile -t reference", 1, "neither fuses nor tiles"),
        ("explain net.onnx -t cpu:x86", 1, "`akg build` also takes cpu:x86-64,"),
        ("build net.onnx --weights w=1", 2, "--weights takes an .npz file"),
    ],
)
def test_a_mistake_is_explained(line, status, message):
    assert message in akg(line, status)


def save_convolutions():
    graph = """(float[1, 128, 4096] x) => (float[1, 128, 4096] y) {
      ["/first/Conv"] h = Conv<pads = [1, 1]>(x, w)
      ["/second/Conv"] y = Conv<pads = [1, 1]>(h, w)
    }"""
    save_onnx("audio.onnx", graph, w=np.ones((128, 128, 3), np.float32))


def test_a_rewrite_within_the_library_is_listed_by_the_whole_name_of_its_node():
    save_convolutions()
    report = akg("explain audio.onnx")
    assert "winograd_2d  audio.onnx: node /first/Conv (Conv)" in report
    assert "winograd_2d  audio.onnx: node /second/Conv (Conv)" in report
    assert "winograd" not in akg("explain audio.onnx --no-rewrite-weights")


def test_a_model_is_built_again_without_winograds_form(monkeypatch):
    build_in_process(monkeypatch)
    save_convolutions()
    sizes = []
    for flag in ("", "--no-rewrite-weights"):
        assert akg(f"build audio.onnx {flag} --json")["built"] == 1
        sizes.append(Path("out/cpu/audio.weights").stat().st_size)
    assert sizes[0] > 1.9 * sizes[1]
