"""Compiles a program in one of many ways, and checks its results against the reference and an enclosure."""

import contextlib
import random
import zlib
from dataclasses import dataclass, replace

import numpy as np
import pytest
from generated import inputs
from generated.enclosure import Undecided, enclose

from akg.backends.api import Fault, check_types
from akg.backends.cpu import Cpu
from akg.backends.reference import Interpreted
from akg.backends.testing.runs import compare_outcomes, run, shape_of
from akg.compiler.artifacts import pack_artifact, unpack_artifact
from akg.compiler.compilation import find_provider
from akg.dsl.check import TensorSpec, fusion_rules_of, kernels_of, load_text, specialise
from akg.dsl.options import Options, Tile
from akg.dsl.schedule import candidates, planner, sequential, wavefronts
from akg.dsl.target import MatrixUnit, Memory
from akg.dsl.transforms import boxes

FUSE_ALL = "fuse all: any -> any priority 9\n"


@dataclass(frozen=True)
class Way:
    """How to compile. The seeds choose a small machine, and tiles at random."""

    fusion: str = "default"  # or "none" or "all"
    dynamic: bool = False
    machine: int | None = None
    tiles: int | None = None
    target: str = "cpu"


def check(generated, way):
    """Gives, for each kind of input, how many elements of the results were pinned down and how many there were."""
    unit = load_text(generated.source + FUSE_ALL * (way.fusion == "all"))
    [kernel] = kernels_of(unit)
    general = specialise(kernel.operator, kernel.arguments)
    shapes = input_shapes(general, generated.sizes)
    fixed = specialise(kernel.operator, {t.name: TensorSpec(t.type, shape) for t, shape in shapes.items()})
    program = general if way.dynamic else fixed
    # Whether a half `inout` is rounded at each store is left open, and a dynamic size may change the choice.
    updates_halves = any(p.role == "inout" and p.tensor.type.is_half for p in fixed.interface.parameters)
    meaning = program if updates_halves else fixed
    executable = compiled(program, way, fusion_rules_of(unit))
    random, counts = np.random.default_rng(zlib.crc32(generated.source.encode())), {}
    for draw in (inputs.small, inputs.ordinary, inputs.extreme):
        arguments = {tensor.name: draw(tensor.type, shape, random) for tensor, shape in shapes.items()}
        try:
            counts[draw.__name__] = compare(
                executable, program, meaning, arguments, generated.sizes, draw is inputs.small
            )
        except AssertionError as error:
            error.add_note(f"on {draw.__name__} inputs")
            raise
    return counts


def input_shapes(program, sizes):
    return {p.tensor: shape_of(p.tensor, sizes) for p in program.interface.parameters if p.role != "out"}


def compiled(program, way, rules):
    provider, options = find_provider(way.target), Options(fuse=way.fusion != "none", rules=rules)
    target = provider.target if way.machine is None else small_machine(random.Random(way.machine))
    check_types(program, target)
    with contextlib.nullcontext() if way.tiles is None else random_tiles(random.Random(way.tiles)):
        artifact = provider.backend.compile(program, target, options, "akg_f")
    return provider.backend.load(unpack_artifact(pack_artifact(artifact)))  # as it comes back from the cache


def compare(executable, program, meaning, arguments, sizes, is_exact=False):
    """Runs the executable of `program`, which must do what `meaning` says."""
    wanted = run(Interpreted(meaning), meaning.interface, arguments, sizes)
    try:
        allowed, rounding_may_fault = enclose(meaning, arguments, sizes)
    except Undecided:  # a range's end may depend on rounding, so only an exact comparison is left
        allowed, rounding_may_fault = {}, not is_exact
    must_fault = any(value.faulted.any() for value in allowed.values())
    if not isinstance(wanted, Fault):
        assert not must_fault, "the reference and the enclosure disagree on a fault"
        check_enclosed(wanted, allowed, "the reference's ")
    for at_end, threads in ((True, 1), (False, 2)):
        got = run(executable, program.interface, arguments, sizes, at_end, threads)
        if isinstance(got, Fault):
            assert isinstance(wanted, Fault) or rounding_may_fault, f"the call gave {got}, but should give no fault"
            assert not 0 <= got.index < got.size, f"{got} is in range"
            continue
        assert not must_fault, f"the call gave no fault, but should give {wanted}"
        check_enclosed(got, allowed)
        if is_exact and not isinstance(wanted, Fault):
            for name, array in wanted.items():
                compare_outcomes(got, {name: array}, ulps=64 * name.startswith("rounded"), is_summed=True)
    results = [allowed[p.tensor.name].interval for p in meaning.interface.parameters if p.role != "in" and allowed]
    return np.sum([(0, 0), *((is_narrow(result).sum(), result.low.size) for result in results)], 0)


def check_enclosed(results, allowed, whose=""):
    for name, (interval, _) in allowed.items():
        got = results[name].view(np.uint8) if results[name].dtype == bool else results[name]
        if (wrong := ~interval.holds(got)).any():
            first = tuple(np.argwhere(wrong)[0].tolist())
            low, high, may_be_nan = (part[first] for part in interval)
            raise AssertionError(
                f"{whose}{name}{list(first)} is {got[first]!r}, but should be from {low!r} to {high!r}"
                f"{' or NaN' * bool(may_be_nan)} ({wrong.sum()} of {wrong.size} differ)"
            )


def is_narrow(interval):
    """Whether an element is exact, or known to within 1% or one step of its type."""
    if interval.low.dtype.kind in "biu":
        return interval.is_exact
    low, high = interval.low.astype(np.float64), interval.high.astype(np.float64)
    with np.errstate(all="ignore"):
        is_close = (high - low <= np.minimum(abs(low), abs(high)) / 100) | (
            np.nextafter(interval.low, interval.high) == high
        )
    return interval.is_exact | (is_close & ~interval.may_be_nan)


def small_machine(random):
    """This processor, described so that the smallest tensors are worth tiling and sharing out."""
    first = random.choice([256, 1024, 4096])
    memories = (
        Memory(name="L1", bytes=first, bytes_per_cycle=64),
        Memory(name="L2", bytes=4 * first, bytes_per_cycle=8),
    )
    vector_bytes = random.choice([16, 32, 64])
    rows, columns = random.choice([1, 2, 3, 6]), random.choice([1, 2]) * vector_bytes // 4
    matrix = MatrixUnit(rows=rows, columns=columns, packs=random.random() < 0.7, filters=random.random() < 0.8)
    changes = {
        "units": random.choice([1, 4, 64]),
        "launch_cycles": 1,
        "bytes_per_cycle": 0.5,
        "memories": memories,
        "vector_bytes": vector_bytes,
        "matrix": matrix if random.random() < 0.85 else None,
        "spills": random.random() < 0.7,
    }
    changes["carries_state"] = changes["spills"]
    return Cpu().target("cpu").model_copy(update=changes)


@contextlib.contextmanager
def random_tiles(random):
    """Any tile is legal, whatever it costs. Every nest is tiled, and short reductions may be streamed."""

    def descend(self, model, alignments, limit):
        sizes = [
            alignment * random.choice([1, 1, 2, 3, 5, 8, total])
            for alignment, total in zip(alignments, model.totals, strict=True)
        ]
        sizes = tuple(map(min, sizes, model.totals))
        counts = [-(-total // size) for total, size in zip(model.totals, sizes, strict=True)]
        tile = Tile(sizes, tuple(min(count, random.choice([1, 1, 2, 3, count])) for count in counts))
        return tile, replace(model(tile), work=1e9)  # enough work to be shared between threads

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planner.Planner, "_descend", descend)
        patch.setattr(planner, "_preference", lambda plan: random.random())
        patch.setattr(candidates, "_LONG_REDUCTION", random.choice([4, 16]))
        patch.setattr(boxes, "_SHORTEST", 2)
        patch.setattr(sequential, "_WORTH_TILING", 0)
        patch.setattr(wavefronts, "_ROW_BYTES", random.choice([8, 24, 64]))
        patch.setattr(wavefronts, "_ROWS", random.choice([2, 3, 8]))
        patch.setattr(wavefronts, "_STEPS", random.choice([2, 3]))
        yield
