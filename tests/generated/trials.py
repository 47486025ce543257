"""Compiles a program in one of many ways, and compares its results with the reference's."""

import contextlib
import random
from dataclasses import dataclass, replace

import numpy as np
import pytest

from akg.artifacts import pack_artifact, unpack_artifact
from akg.backends.api import check_types
from akg.backends.cpu import Cpu
from akg.backends.reference import Interpreted
from akg.backends.testing.runs import compare_outcomes, run, shape_of
from akg.compilation import find_provider
from akg.dsl.check import TensorSpec, load_text, specialise
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.options import Options, Tile
from akg.dsl.schedule import planner, sequential, wavefronts
from akg.dsl.target import MatrixUnit, Memory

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
    unit = load_text(generated.source + FUSE_ALL * (way.fusion == "all"))
    [kernel] = unit.kernels
    general = specialise(kernel.operator, kernel.arguments)
    inputs = [parameter.tensor for parameter in general.interface.parameters if parameter.role != "out"]
    shapes = {tensor: shape_of(tensor, generated.sizes) for tensor in inputs}
    fixed = specialise(kernel.operator, {t.name: TensorSpec(t.type, shape) for t, shape in shapes.items()})
    program = general if way.dynamic else fixed

    values = np.random.default_rng(0)
    arguments = {
        t.name: np.asarray(
            values.integers(-6 * (t.type[0] != "u" and t.type != "bool"), 2 if t.type == "bool" else 7, shape)
        ).astype(DTYPES[t.type])
        for t, shape in shapes.items()
    }
    wanted = run(Interpreted(fixed), fixed.interface, arguments, generated.sizes)
    provider, options = find_provider(way.target), Options(fuse=way.fusion != "none", rules=unit.fusion_rules)
    backend = provider.backend
    target = provider.target if way.machine is None else small_machine(random.Random(way.machine))
    check_types(program, target)
    with contextlib.nullcontext() if way.tiles is None else random_tiles(random.Random(way.tiles)):
        artifact = backend.compile(program, target, options, "akg_f")
    executable = backend.load(unpack_artifact(pack_artifact(artifact)))  # as it comes back from the cache
    for at_end, threads in ((True, 1), (False, 2)):
        got = run(executable, program.interface, arguments, generated.sizes, at_end, threads)
        if isinstance(wanted, tuple):  # a result that nothing needs is not computed, and so cannot fault
            assert not isinstance(got, tuple) or not 0 <= got.index < got.size
            continue
        for name, array in wanted.items():
            compare_outcomes(got, {name: array}, ulps=64 * name.startswith("rounded"), is_summed=True)


def small_machine(random):
    """This processor, described so that the smallest tensors are worth tiling and sharing out."""
    first = random.choice([256, 1024, 4096])
    memories = (
        Memory(name="L1", bytes=first, bytes_per_cycle=64),
        Memory(name="L2", bytes=4 * first, bytes_per_cycle=8),
    )
    vector_bytes = random.choice([16, 32, 64])
    rows, columns = random.choice([1, 2, 3, 6]), random.choice([1, 2]) * vector_bytes // 4
    matrix = MatrixUnit(rows=rows, columns=columns, packs=random.random() < 0.7)
    changes = {
        "units": random.choice([1, 4, 64]),
        "launch_cycles": 1,
        "bytes_per_cycle": 0.5,
        "memories": memories,
        "vector_bytes": vector_bytes,
        "matrix": matrix if random.random() < 0.85 else None,
        "spills": random.random() < 0.7,
    }
    return Cpu().target("cpu").model_copy(update=changes)


@contextlib.contextmanager
def random_tiles(random):
    """Any tile is legal, whatever it costs, and every nest is tiled."""

    def descend(self, model, grains, limit):
        sizes = [
            grain * random.choice([1, 1, 2, 3, 5, 8, total]) for grain, total in zip(grains, model.totals, strict=True)
        ]
        sizes = tuple(map(min, sizes, model.totals))
        counts = [-(-total // size) for total, size in zip(model.totals, sizes, strict=True)]
        tile = Tile(sizes, tuple(min(count, random.choice([1, 1, 2, 3, count])) for count in counts))
        return tile, replace(model(tile), work=1e9)  # enough work to be shared between threads

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planner.Planner, "_descend", descend)
        patch.setattr(sequential, "_WORTH_TILING", 0)
        patch.setattr(wavefronts, "_ROW_BYTES", random.choice([8, 24, 64]))
        patch.setattr(wavefronts, "_ROWS", random.choice([2, 3, 8]))
        patch.setattr(wavefronts, "_STEPS", random.choice([2, 3]))
        yield
