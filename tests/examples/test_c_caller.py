import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/c_caller"


def test_a_c_program_calls_a_built_kernel_and_hears_of_a_bad_index(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "akg", "build", EXAMPLE / "lookup.akg", "-o", "out"], cwd=tmp_path, check=True
    )
    subprocess.run(["cc", EXAMPLE / "main.c", "-Iout/cpu", "out/cpu/libakg.a", "-pthread"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"], text=True) == "30 31 10 11\nthere is no row 9 among 4\n"
