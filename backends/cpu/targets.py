"""The machines that this backend compiles for, as Targets."""

from __future__ import annotations

import os
import platform
from functools import cache
from pathlib import Path

from akg.dsl.ir.types import Type
from akg.dsl.target import BF16_DOT, EXTENSIONS, Costs, DotProduct, MatrixUnit, Memory, Target

MODEL = "model="  # starts the one feature that is not LLVM's: its name for the processor

_V1 = ("64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2")
_V2 = ("cmov", "cx16", "cx8", "fxsr", "mmx", "popcnt", "sahf", "sse", "sse2", "sse3", "sse4.1", "sse4.2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_V4 = (*_V3, "avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl")
_PORTABLE = {
    "cpu:x86-64-v2": ("x86-64-v2", _V2),
    "cpu:x86-64-v3": ("x86-64-v3", _V3),
    "cpu:x86-64-v3-vnni": ("x86-64-v3", (*_V3, "avxvnni")),
    "cpu:x86-64-v4": ("x86-64-v4", _V4),
    "cpu:x86-64-v4-vnni": ("x86-64-v4", (*_V4, "avx512vnni")),
    "cpu:x86-64-v4-bf16": ("x86-64-v4", (*_V4, "avx512vnni", "avx512bf16")),
    "cpu:aarch64": ("generic", ("fp-armv8", "neon")),
    "cpu:aarch64-dotprod": ("generic", ("fp-armv8", "neon", "dotprod")),
    "cpu:aarch64-i8mm": ("generic", ("fp-armv8", "neon", "dotprod", "i8mm")),
    "cpu:aarch64-bf16": ("generic", ("fp-armv8", "neon", "dotprod", "i8mm", "bf16")),
}
VARIANTS = tuple(name.removeprefix("cpu:") for name in _PORTABLE)
_X86, _USUAL_LEVELS = "cpu:x86-64", "v2+v3+v4+v4-vnni"
BUNDLES = ((_X86.removeprefix("cpu:"), f"the levels {_USUAL_LEVELS} and picks one when it runs"),)

_PORTABLE_UNITS = 8  # a portable build must not depend on the machine that makes it
_USUAL_CACHES = {1: 32 << 10, 2: 512 << 10, 3: 2 << 20}  # bytes for one core, by level
_BYTES_PER_CYCLE = {1: 64, 2: 32, 3: 12}
_MEMORY_BYTES_PER_CYCLE = 5
# By LLVM's name for the processor, from benchmarks/fit_costs.py. The cache rates that it measures are those of one core
# alone; on Zen 4 they gave plans that were 5% slower on all cores than the lower rates above.
FITTED = {"znver4": Costs(instruction=1, exposed_run_bytes=1000)}
_USUAL_COSTS = Costs(exposed_run_bytes=1000)

# By the feature that brings them: the bytes of a vector, and the rows and vectors of a register tile. The tile leaves
# registers for one row of the right operand and a splat of the left, and for a product where there is no FMA.
_REGISTERS = {"avx512f": (64, 12, 2), "avx": (32, 6, 2), "neon": (16, 8, 2), "sse2": (16, 4, 2)}
# Best first, with the features of which each needs one. Every machine can widen to 16 bits.
_DOT_PRODUCTS = {
    DotProduct(left=Type.I8, right=Type.I8, words=8): {"i8mm"},
    DotProduct(left=Type.I8, right=Type.I8): {"dotprod"},
    DotProduct(left=Type.U8, right=Type.I8): {"avx512vnni", "avxvnni"},
    DotProduct(left=Type.U8, right=Type.I8, saturates=True): {"ssse3"},
    DotProduct(left=Type.I16, right=Type.I16): {"sse2", "neon"},
    BF16_DOT: {"avx512bf16", "bf16"},
}


@cache
def find_target(name: str) -> Target:
    """The Target `cpu`, or `cpu:` and one of `VARIANTS`."""
    if name in _PORTABLE:
        return _target(name, *_PORTABLE[name], _PORTABLE_UNITS, _USUAL_CACHES)
    from llvmlite import binding

    features = tuple(feature for feature, present in host_features().items() if present)
    return _target(name, binding.get_host_cpu_name(), features, *host_resources())


def levels_of(name: str) -> tuple[str, ...]:
    """The targets that one target of a build holds, the oldest first. As a rule, that is only itself.

    `cpu:x86-64` holds the usual x86 levels, and a name such as `cpu:x86-64-v3+v4` holds those that it lists.
    """
    spelt = _USUAL_LEVELS if name == _X86 else name.removeprefix(f"{_X86}-")
    listed = {f"{_X86}-{level}" for level in spelt.split("+")}
    if not (name.startswith(_X86) and listed.issubset(_PORTABLE)):
        return (name,)
    return tuple(level for level in _PORTABLE if level in listed)


def baseline_of(target: Target) -> Target:
    """The target with only the features that every processor of its family has."""
    model, features = _PORTABLE["cpu:aarch64"] if "neon" in target.features else ("x86-64", _V1)
    return target.model_copy(update={"features": (MODEL + model, *features), "vector_bytes": 16})


def host_resources() -> tuple[int, dict[int, int]]:
    """The number of processors, and one's share of each cache. Neither a quota nor `threads` may change a schedule."""
    return os.cpu_count() or 1, _host_caches()


@cache
def host_features() -> dict[str, bool]:
    """Every feature that LLVM can detect here, and whether this machine has it."""
    from llvmlite import binding

    try:
        found = dict(binding.get_host_cpu_features())
    except RuntimeError:
        found = {}
    baseline = ("fp-armv8", "neon") if platform.machine() in ("aarch64", "arm64") else ("sse", "sse2")
    return found | dict.fromkeys(baseline, True)


def missing_features(features: tuple[str, ...]) -> list[str]:
    """Those of a Target's features that this machine lacks."""
    return [name for name in features if not name.startswith(MODEL) and not host_features().get(name)]


def _target(name: str, model: str, features: tuple[str, ...], units: int, caches: dict[int, int]) -> Target:
    vector_bytes, rows, vectors = next(row for feature, row in _REGISTERS.items() if feature in features)
    dots = tuple(dot for dot, needs in _DOT_PRODUCTS.items() if needs.intersection(features))
    return Target(
        name=name,
        units=units,
        vector_bytes=vector_bytes,
        memories=tuple(
            Memory(name=f"L{level}", bytes=size, bytes_per_cycle=_BYTES_PER_CYCLE[level])
            for level, size in sorted(caches.items())
        ),
        bytes_per_cycle=_MEMORY_BYTES_PER_CYCLE,
        costs=FITTED.get(model, _USUAL_COSTS),
        matrix=MatrixUnit(rows=rows, columns=vectors * vector_bytes // 4, filters=True, dots=dots),
        carries_state=True,
        extensions=EXTENSIONS,
        features=(MODEL + model, *sorted(features)),
    )


def _host_caches() -> dict[int, int]:
    """One core's share of each level of data cache, as Linux reports it."""
    caches = dict(_USUAL_CACHES)
    core = Path("/sys/devices/system/cpu/cpu0")
    for folder in sorted(core.glob("cache/index*")):
        try:
            level, kind, size = ((folder / name).read_text().strip() for name in ("level", "type", "size"))
            cores = _count_processors(folder / "shared_cpu_map") // _count_processors(core / "topology/thread_siblings")
            share = int(size.removesuffix("K")) * 1024 // max(1, cores)
            if kind != "Instruction" and int(level) in caches and share > 0:
                caches[int(level)] = share
        except (OSError, ValueError):
            continue
    caches[2] = max(caches[1], caches[2])
    caches[3] = max(caches[2], caches[3])
    return caches


def _count_processors(mask: Path) -> int:
    return max(1, int(mask.read_text().replace(",", ""), 16).bit_count())
