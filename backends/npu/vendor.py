"""Runs Huawei's compiler, `bishengir-compile`, and reads its verdict."""

from __future__ import annotations

import mmap
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path

from akg.backends.npu.chip import CHIP

PACKAGE, VERSION = "ascendnpu-ir", "1.2.0"  # its calling convention may change with any release

# Outside its tuning mode, it answers an overflow by slowly trying again without double buffering.
_FLAGS = ("hfusion-compile", "hivm-compile", "triton-kernel-compile", "auto-multi-buffer", "tuning-mode")
_LIBRARIES = "lib/meta_op.*c220.bc"  # the device's routines, for the 910B's architecture
# Its default solver for synchronisation can take minutes on more lines, where the older one takes a second.
_LONG = 200
TIME_LIMIT = 120  # seconds. Most kernels take one, but one of over a thousand lines may take hours
_ABOUT_HIVMC = re.compile(r"hivmc|Failed to run BiShengIR pipeline")
_OVERFLOW = re.compile(r"(\w+) overflow, requires (\d+) bits while (\d+) bits available")
_LAST_STRIDE = re.compile(r"memref.cast \S+ : memref<\S+, strided<\[[^]]*?([\d?]+)\][^>]*>, #hivm.address_space<gm>")


class Refused(Exception):
    """The vendor's compiler cannot take a kernel."""


class TooSlow(Refused):
    pass


class Overflow(Refused):
    def __init__(self, memory: str, needed: int, available: int) -> None:
        super().__init__(f"it needs {needed} bytes of {memory.upper()}, which has {available}")
        self.excess = needed / available


@dataclass(frozen=True)
class Compiled:
    lowered: str  # what `hivmc` is given
    binary: bytes | None  # what it gives, where it is installed

    def host_number(self, query: str) -> int:
        """The answer of one of the constant functions that the compiler adds for the host, or 0 without it."""
        found = re.search(rf"@\w+_infer_{query}_function\(.*\n.*arith.constant (\d+)", self.lowered)
        return int(found[1]) if found else 0


@cache
def installation() -> Path | None:
    try:
        package = metadata.distribution(PACKAGE)
    except metadata.PackageNotFoundError:
        return None
    return Path(str(package.locate_file("ascendnpuir"))) if package.version == VERSION else None


def tool(name: str) -> Path:
    root = installation()
    assert root
    return root / "bin" / name


def has_hivmc() -> bool:
    return shutil.which("hivmc") is not None


@lru_cache(maxsize=64)
def compile_kernel(text: str) -> Compiled:
    """Without `hivmc` the exit status is always 1, so success is the lowered module and no other complaint."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel.mlir").write_text(text)
        flags = [f"--target={CHIP}", *(f"--enable-{flag}=true" for flag in _FLAGS), f"--save-temps={folder}"]
        flags += ["--enable-hivm-graph-sync-solver=false"] * (text.count("\n") > _LONG)
        command = [str(tool("bishengir-compile")), "kernel.mlir", *flags, "-o", "kernel.o"]
        try:
            run = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=TIME_LIMIT
            )
        except subprocess.TimeoutExpired:
            raise TooSlow(f"it has not finished after {TIME_LIMIT} seconds") from None
        output, lowered, binary = run.stdout + run.stderr, folder / "module.hivm.opt.mlir", folder / "kernel.o"
        errors = [line for line in output.splitlines() if re.search(r"error:|\[ERROR\]", line)]
        errors = errors if has_hivmc() else [line for line in errors if not _ABOUT_HIVMC.search(line)]
        if errors or not lowered.exists() or run.returncode not in (0, int(not has_hivmc())):
            if found := _OVERFLOW.search(output):
                raise Overflow(found[1], int(found[2]) // 8, int(found[3]) // 8)
            raise Refused(errors[0].split("error: ")[-1] if errors else f"it ended with status {run.returncode}")
        result = Compiled(lowered.read_text(), binary.read_bytes() if binary.exists() else None)
    _audit(result.lowered)
    return result


def _audit(lowered: str) -> None:
    """Refuses what the compiler lets through, but the device could not link or would get wrong."""
    for routine in re.findall(r"func.func private @(\w+)", lowered):
        if not has_routine(routine):
            raise Refused(f"it calls {routine}, which the device's library lacks")
    for function in lowered.split("func.func @")[1:]:
        if "func_core_type<AIC>" in function.partition("\n")[0] and set(_LAST_STRIDE.findall(function)) - {"1"}:
            raise Refused("the cube core would copy a matrix whose rows are not dense")


@cache
def has_routine(name: str) -> bool:
    """Bitcode ends with its symbols' names, run together: the match must not be the start of a longer name."""
    pattern = re.compile(rf"_mlir_ciface_{name}(?!_(?!mlir_ciface)[a-z0-9])".encode())
    return any(pattern.search(names) for names in _symbol_tables())


@cache
def _symbol_tables() -> list[bytes]:
    tables = []
    for path in sorted(tool("").parent.glob(_LIBRARIES)):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            tables.append(contents[contents.find(b"_mlir_ciface_") :])
    return tables
