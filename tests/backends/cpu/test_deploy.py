import subprocess

import pytest
from handmade import tally

from akg.backends.cpu import Cpu

PROGRAM = """
#include <stdio.h>
#include "akg.h"
int main(void) {
    int64_t x[3] = {1, 2, 3}, total[3] = {10, 10, 10}, who[3];
    akgrt_fault fault;
    printf("%d ", call_akg_tally(x, total, who, 3, 0, NULL));
    printf("%d ", call_akg_with_a_name_too_long_for_an_archive(x, total, 3, 2, NULL));
    printf("%d ", call_akg_tally(x, total, who, -1, 2, NULL));
    x[0] = -7;
    printf("%d ", call_akg_tally(x, total, who, 3, 2, &fault));
    printf("%d %d %d", (int)total[2], (int)fault.index, (int)fault.size);
}
"""


def build(target="cpu"):
    artifacts = [tally(1, target), tally(0, target, "akg_with_a_name_too_long_for_an_archive")]
    return Cpu().bundle(artifacts, Cpu().target(target))


@pytest.mark.parametrize("library", ["libakg.a", "libakg.so"])
def test_a_c_program_gets_results_and_statuses(tmp_path, library):
    for name, content in {**build(), "main.c": PROGRAM.encode()}.items():
        (tmp_path / name).write_bytes(content)
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-pthread", f"-Wl,-rpath,{tmp_path}"]
    subprocess.run(["cc", "main.c", library, *flags], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"], text=True) == "0 0 2 1 16 -7 3"


@pytest.mark.parametrize("target", ["cpu", "cpu:aarch64"])
def test_a_bundle_is_the_same_every_time(target):
    assert build(target) == build(target)
