from dataclasses import replace

import numpy as np
import pytest
from scheduled import assert_close, compiled, normal

import akg
from akg.compiler.settings import Settings
from akg.compiler.sources import Source
from akg.compiler.specialisations import named_specialisation
from akg.dsl import pipeline
from akg.dsl.analysis.footprints import Interval, footprint
from akg.dsl.ir.expression import TRUE, Axis, compare
from akg.dsl.ir.index import Symbol, evaluate, index, symbol, volume
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.options import Tile
from akg.dsl.pipeline import compile_program
from akg.dsl.schedule import region
from akg.dsl.target import Memory
from akg.dsl.trace import Trace
from akg.runtime.scope import Scope

i, r = symbol("i"), symbol("r")
HALO = """
op f(x: f32[N]) -> (y: f32[N - 2]) { e = exp(x); y[i] = e[i] + e[i + 1] + e[i + 2] }
fuse together: any -> any"""


@pytest.mark.parametrize(
    ("subscript", "guard", "first", "last"),
    [
        (2 * i + r, TRUE, 20, 40),
        (99 - i, TRUE, 80, 89),
        (i // 4, TRUE, 2, 4),
        (i - 12, compare("le", 12, i), 0, 7),
        (i * i, TRUE, 0, 99),
    ],
)
def test_a_footprint_is_the_image_of_the_box(subscript, guard, first, last):
    box, window = {i.atom: Interval(index(10), index(19))}, (Axis(r.atom, index(3)),)
    found = footprint(subscript, index(100), box, window, guard, Simplifier(Ranges()))
    assert (found.first.known, found.last.known) == (first, last)


def with_tile(source, argument, tile):
    compilation, trace = akg.loads(source).f.compilation(argument), Trace()
    compile_program(compilation.program, compilation.target, compilation.options, trace)
    options = replace(compilation.options, tiles={trace.kernels[0].space.key: tile})
    return compile_program(compilation.program, compilation.target, options)


def test_a_buffer_holds_the_tile_and_its_halo():
    [kernel] = with_tile(HALO, normal(1000), Tile((64,), (1,))).steps
    assert [buffer.tensor.shape[0].known for buffer in kernel.buffers] == [66]
    assert kernel.grid[0].extent.known == 16


def test_a_footprint_that_is_too_small_is_caught(monkeypatch):
    def short(*arguments):
        right = footprint(*arguments)
        return Interval(right.first, right.last - 1)

    monkeypatch.setattr(region, "footprint", short)
    with pytest.raises(akg.InternalError, match="has not computed"):
        with_tile(HALO, normal(1000), Tile((64,), (1,)))


def test_a_race_between_tiles_is_caught(monkeypatch):
    source = "op f(x: f32[N]) -> (e, y) { e = exp(x); y = e + e[::-1] }\nfuse together: any -> any"
    monkeypatch.setattr(region.Region, "_can_tile", lambda self, tiled: True)
    with pytest.raises(akg.InternalError, match="another tile writes"):
        with_tile(source, normal(1000), Tile((64,), (1,)))


def test_a_sum_has_the_same_bits_on_any_number_of_threads():
    x = normal(3_000_001)
    totals = [compiled("op f(x: f32[N]) -> (y) { y = reduce_sum(x) }", x, threads=n) for n in (1, 2, 5)]
    assert len({found.result.tobytes() for found in totals}) == 1
    np.testing.assert_allclose(totals[0].result, x.sum(dtype=float), atol=1e-3)


def test_weights_are_packed_once_for_many_rows_of_a_dynamic_batch():
    source = "op g(a: f32[M, K], b: f32[K, N]) -> (c) { c = a @ b }\nkernel f = g(a: f32[M, 512], b: f32[512, 2048])"
    scope = Scope(Source(text=source), Settings())
    module, _ = scope.compilation(named_specialisation(scope.unit, "f", scope.provider.target)).scheduled()
    (kernel,) = module.steps
    tasks = volume(axis.extent for axis in kernel.grid)
    assert evaluate(tasks, {Symbol("M"): 1000}) == evaluate(tasks, {Symbol("M"): 1})
    a, b = normal(1100, 512), normal(512, 2048)
    assert_close(akg.loads(source).f(a, b), a.astype(float) @ b)


def test_no_tile_along_a_dynamic_size_repeats_a_product_of_that_size(monkeypatch, tmp_path):
    source = """op f(x: f32[N, 64, T], u: f32[64, 32, 8], v: f32[32, 32, 7], w: f32[32, 32, 7], p: f32[1, 32, 7])
        -> (y) {
      up = conv_transpose1d(leaky_relu(x, 0.1), u, stride = 4, padding = 2)
      a = conv1d(leaky_relu(up, 0.1), v, padding = 9, dilation = 3) + up
      b = conv1d(leaky_relu(a, 0.1), w, padding = 36, dilation = 12) + a
      y = tanh(conv1d(leaky_relu(b, 0.1), p, padding = 3))
    }"""
    modules, place = [], pipeline.plan_workspace
    monkeypatch.setattr(pipeline, "plan_workspace", lambda module: modules.append(module) or place(module))
    caches = [("L1", 48 << 10, 64), ("L2", 1280 << 10, 32), ("L3", 24 << 20, 12)]  # with these, the fusion looks cheap
    memories = {"memories": tuple(Memory(name=name, bytes=size, bytes_per_cycle=rate) for name, size, rate in caches)}
    planner = pipeline.Planner
    monkeypatch.setattr(pipeline, "Planner", lambda p, target, o: planner(p, target.model_copy(update=memories), o))
    monkeypatch.setenv("AKG_CACHE_DIR", str(tmp_path))
    weights = {"u": normal(64, 32, 8), "v": normal(32, 32, 7), "w": normal(32, 32, 7, seed=1), "p": normal(1, 32, 7)}
    akg.loads(source, dynamic=["N", "T"]).f.bind(**weights)(normal(2, 64, 9))
    [module] = [each for each in modules if each.interface.sizes]
    assert all(buffer.tensor.bytes.known for kernel in module.steps for buffer in kernel.buffers)
