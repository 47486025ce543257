"""Built models, as C programs meet them."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from commands import command
from shipping import build_in_process, save_encoder, save_onnx

import akg

EXAMPLE = Path(__file__).parents[3] / "examples/c_model"
TOKENS = np.array([[101, 7592, 2088], [102, 5, 6]])
LAYERS = """
op scale(x: f32[B, N], gain: f32[N]) -> (y: f32[B, N]) { y = x * gain }
op twice(x: f32[N]) -> (y: f32[N]) { y = x * 2 }
"""
# For each file, prints the status of opening it. Writes the outputs to `result`, and prints the other calls' results.
PROGRAM = r"""
#include <stdio.h>
#include "akg.h"
int main(int argc, char **argv) {
    int64_t tokens[6] = {101, 7592, 2088, 102, 5, 6}, shape[3];
    static float hidden[6 * 384];
    float x[2] = {1, 2}, y[2] = {0, 0}, z[2] = {0, 0};
    akgrt_model *model = NULL, *scale;
    akgrt_fault fault;
    for (int n = 1; n < argc; n++) {
        close_akg_minilm(model);
        printf("%d ", open_akg_minilm(argv[n], &model));
    }
    if (!model) return printf("%d", run_akg_minilm(model, tokens, tokens, tokens, hidden, 2, 3, 0, NULL)) < 0;
    if (run_akg_minilm(model, tokens, tokens, tokens, hidden, 2, 3, 2, NULL)) return 1;
    fwrite(hidden, sizeof hidden, 1, fopen("result", "wb"));
    if (shapes_akg_minilm(2, 3, shape)) return 2;
    printf("[%d %d %d] ", (int)shape[0], (int)shape[1], (int)shape[2]);
    printf("%d ", shapes_akg_minilm(-2, 3, shape));
    tokens[4] = 8000;
    printf("%d ", run_akg_minilm(model, tokens, tokens, tokens, hidden, 2, 3, 0, &fault));
    printf("%d %d ", (int)fault.index, run_akg_scale(model, x, y, 1, 0, NULL));
    if (open_akg_scale("scale.weights", &scale) || run_akg_scale(scale, x, y, 1, 0, NULL)) return 3;
    if (call_akg_twice(x, z, 2, 0, NULL)) return 4;
    printf("%g %g %g %g", y[0], y[1], z[0], z[1]);
    close_akg_scale(scale);
    close_akg_minilm(model);
    return 0;
}
"""
PRINTED = "0 [2 3 384] 2 1 8000 8 3 8 2 4"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="missing hardware: an x86 processor")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The build's folder, and the NumPy twin of its model."""
    folder = tmp_path_factory.mktemp("built")
    twin = save_encoder(folder / "minilm.onnx")
    (folder / "layers.akg").write_text(LAYERS)
    np.savez(folder / "layers.npz", gain=np.float32([3, 4]))
    sources = [folder / "minilm.onnx", folder / "layers.akg", "--weights", folder / "layers.npz"]
    command("build", *sources, "-t", "cpu:x86-64", "-t", "cpu:aarch64", "-j", 1, "-o", folder / "out")
    return folder / "out", twin


def compiled(folder, *compiler):
    (folder / "main.c").write_text(PROGRAM)
    subprocess.run([*compiler, *STRICT, "-pthread"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def x86(built):
    return compiled(built[0] / "cpu-x86-64", "cc", "main.c", "libakg.a")


def output_of(folder, *words):
    return subprocess.check_output(words, cwd=folder, text=True, stderr=subprocess.DEVNULL).strip()


def result_in(folder, twin):
    result = np.fromfile(folder / "result", np.float32).reshape(2, 3, 384)
    np.testing.assert_allclose(result, twin(TOKENS), rtol=1e-5, atol=1e-5)
    return result


def test_a_model_runs_on_aarch64(built):
    folder = compiled(built[0] / "cpu-aarch64", "aarch64-linux-gnu-gcc", "-static", "main.c", "libakg.a")
    assert output_of(folder, "qemu-aarch64", "a.out", "none", "scale.weights", "minilm.weights") == f"5 7 {PRINTED}"
    result_in(folder, built[1])


@pytest.mark.parametrize("level", ["dotprod", "bf16"])
def test_an_older_aarch64_processor_gets_a_status(level, tmp_path, monkeypatch):
    build_in_process(monkeypatch)
    save_onnx(tmp_path / "net.onnx", "(float[2] x) => (float[2] y) { y = Neg(x) }")
    command("build", tmp_path / "net.onnx", "-t", f"cpu:aarch64-{level}", "-o", tmp_path)
    folder = tmp_path / f"cpu-aarch64-{level}"
    opening = 'akgrt_model *model; printf("%d", open_akg_net("net.weights", &model));'
    (folder / "main.c").write_text(f'#include <stdio.h>\n#include "akg.h"\nint main(void) {{ {opening} }}')
    output_of(folder, "aarch64-linux-gnu-gcc", "-static", "main.c", "libakg.a", "-pthread")
    statuses = [output_of(folder, "qemu-aarch64", "-cpu", cpu, "a.out") for cpu in ("cortex-a53", "cortex-a76", "max")]
    assert statuses == ["9", "0" if level == "dotprod" else "9", "0"]


@on_x86
def test_each_processor_gets_the_best_level_that_it_can_run(built, x86):
    results = {}
    for processor in ("Nehalem", "Haswell", "Haswell,-xsave"):
        assert output_of(x86, "qemu-x86_64", "-cpu", processor, "a.out", "minilm.weights") == PRINTED
        results[processor] = result_in(x86, built[1]).tobytes()
    # Only the third level has fused multiply-adds, and it needs a system that saves the wide registers.
    assert results["Nehalem"] == results["Haswell,-xsave"] != results["Haswell"]
    assert output_of(x86, "qemu-x86_64", "-cpu", "core2duo", "a.out", "minilm.weights") == "9 8"


@on_x86
def test_python_and_c_choose_the_same_level(built, x86):
    assert output_of(x86, "./a.out", "minilm.weights") == PRINTED
    models = akg.load_built(built[0], target="cpu:x86-64")
    np.testing.assert_array_equal(models.minilm(TOKENS, TOKENS, TOKENS), result_in(x86, built[1]))
    assert (models.scale([[1, 2]]).tolist(), models.twice([1]).tolist()) == ([[3, 8]], [2])


@on_x86
def test_levels_share_the_weights_that_they_store_alike(x86):
    table, packed = 8000 * 8 * 4, 8 * 384 * 4
    assert (x86 / "minilm.weights").stat().st_size == 64 + table + 3 * packed


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 0x80]) + data[position + 1 :]


@on_x86
def test_a_bad_weights_file_gets_a_status(x86, tmp_path):
    good = (x86 / "minilm.weights").read_bytes()
    swapped = good[:64] + good[68:72] + good[64:68] + good[72:]
    damaged = [b"", good[:63], good[:64], good[:-4], good + bytes(64), swapped, good.replace(b"\n", b"\r\n")]
    damaged += [flipped(good, position) for position in (0, 40, 48, 63, 64, len(good) // 2, len(good) - 1)]
    others = [flipped(good, 8), (x86 / "scale.weights").read_bytes()]
    for number, data in enumerate(damaged + others):
        (tmp_path / str(number)).write_bytes(data)
    files = [tmp_path / str(number) for number in range(len(damaged + others))]
    statuses = output_of(x86, "./a.out", *files, tmp_path / "none", tmp_path).split()
    assert statuses[:-2] == ["6"] * len(damaged) + ["7"] * len(others) + ["5"]
    assert statuses[-2:] in (["5", "8"], ["6", "8"])  # some file systems give a directory a small size


@on_x86
def test_cmake_and_pkg_config_find_a_build_that_was_moved(built, tmp_path):
    moved = shutil.copytree(built[0] / "cpu-x86-64", tmp_path / "moved")
    output_of(tmp_path, "cmake", "-S", EXAMPLE, "-B", "build", f"-DCMAKE_PREFIX_PATH={moved}")
    output_of(tmp_path, "cmake", "--build", "build")
    environment = os.environ | {"PKG_CONFIG_PATH": str(moved)}
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "akg"], env=environment, text=True)
    output_of(tmp_path, "cc", EXAMPLE / "main.c", *flags.split(), "-o", "build/static")
    output_of(
        tmp_path,
        "cc",
        EXAMPLE / "main.c",
        f"-I{moved}",
        moved / "libakg.so",
        f"-Wl,-rpath,{moved}",
        "-o",
        "build/shared",
    )
    for program in ("./embed", "./static", "./shared"):
        printed = np.float64(output_of(tmp_path / "build", program).split())
        np.testing.assert_allclose(printed, built[1](101)[:3], atol=1e-5)
