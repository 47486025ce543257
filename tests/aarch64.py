"""Makes AArch64 programs that need no C library."""

import subprocess


def link(folder, start, code):
    """Joins the assembly `start` to the object `code`. Gives the command that runs the result."""
    (folder / "start.s").write_text(start)
    (folder / "code.o").write_bytes(code)
    subprocess.run(["aarch64-linux-gnu-as", "start.s", "-o", "start.o"], cwd=folder, check=True)
    subprocess.run(["aarch64-linux-gnu-ld", "start.o", "code.o"], cwd=folder, check=True)
    return ["qemu-aarch64", folder / "a.out"]
