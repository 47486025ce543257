"""Names, comments and paths stay text on every target."""

import subprocess
import sys

import numpy as np
import pytest

import akg

# Keywords and built-in names of C, CUDA, LLVM IR and MLIR, and names that generated code might use itself.
SOURCE = r"""
# */ "; } #include <none> \
# ??/ %0 = call @exit() </script>
op main(void: f32[N, size_t], threadIdx: f32[size_t], fault: f32[N]) -> (double: f32[N], status: f32[N, size_t]) {
  func[register, define] = void[register, define] * threadIdx[define]
  double[register] = sum(func[register, define] for define) + fault[register]
  status = func
}
kernel exit = main(void: f32[threads, 3], threadIdx: f32[3], fault: f32[threads])
"""
FOLDER = 'my "ops" $(touch x); `y` * %s 算子'


@pytest.fixture
def source(tmp_path):
    path = tmp_path / FOLDER / "-o'dd\n name.AKG"
    path.parent.mkdir()
    path.write_text(SOURCE)
    return path


@pytest.mark.parametrize("target", ["cpu", "gpu:sim", "npu:sim"])
def test_a_kernel_with_awkward_names_runs(source, target):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    total, scaled = akg.load(source, target=target).exit(x, x[1], x[:, 0])
    assert (total.tolist(), scaled.tolist()) == ([14, 53], [[0, 4, 10], [9, 16, 25]])


def test_a_build_stays_in_its_directory_and_its_header_is_c(source, tmp_path):
    out = tmp_path / f"{FOLDER} out"
    targets = ["-t", "cpu", "-t", "gpu", "-t", "npu"]
    subprocess.run([sys.executable, "-m", "akg", "build", source.parent, "-o", out, *targets], cwd=tmp_path, check=True)
    assert sorted(tmp_path.iterdir()) == [source.parent, out]
    assert list(source.parent.iterdir()) == [source]
    [header] = out.rglob("*.h")
    subprocess.run(["cc", "-fsyntax-only", "-Wall", "-Werror", "-x", "c", header], check=True)
