import re
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import torch

import akg
from akg.backends.reference import Interpreted, Reference
from akg.compiler.samples import random_arguments

SOURCE = """
# Scales and shifts.
op affine[T: number](x: T[...], scale: T, shift: T[...] = 0) -> (y: T[...]) { y = x * scale + shift }
op both(x: f32[N]) -> (low: f32[N], high: f32[N]) { low = x - 1; high = x + 1 }
op flip(x: f32[N]) -> (y: f32[N]) { y[i] = x[N - 1 - i] }
op bump[T: number](inout x: T[N], by: T[N]) { x += by }
op turn(x: f32[M, N], perm: ints, gain: float = 1) -> (y) { y = transpose(x, perm) * gain }
op pairs(x: f32[2 * H], at: i32[M]) -> (y: f32[M], rest: f32[H - 2]) {
  require H % 3 == 0, "H must be a multiple of 3"
  y[i] = x[at[i]]
  rest = 0
}
op named_out(out: f32[N], self: f32[N]) -> (y: f32[N]) { y = out - self }
kernel pairs_any = pairs(x: f32[2 * H], at: i32[M])
"""


def f32(*values):
    return np.array(values, np.float32)


@pytest.fixture(params=["reference", "cpu"])
def ops(request):
    return akg.loads(SOURCE, target=request.param)


@pytest.fixture
def compiled(monkeypatch, compilations):
    """The compilations, with the disk cache out of the way."""
    monkeypatch.setattr(akg.compiler.cache, "get", lambda key: None)
    return compilations


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


LAYOUTS = {
    "transposed": np.asfortranarray,
    "reversed": lambda x: x[::-1].copy()[::-1],
    "stepped": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "unaligned": unaligned,
    "big-endian": lambda x: x.astype(">f4"),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_serves_as_input_output_and_inout(ops, layout):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    given, out, updated = layout(x), layout(np.zeros_like(x)), layout(f32(1, 2, 3))
    given.flags.writeable = False
    assert ops.affine(given, 2, out=out) is out
    assert out.tolist() == ops.affine(given, 2).tolist() == (2 * x).tolist()
    assert ops.bump(updated, [10, 20, 30]) is None
    assert updated.tolist() == [11, 22, 33]


def test_lists_and_numbers_take_the_parameters_type(ops):
    got = ops.affine(np.int8([1, 2]), 3, shift=[10, 20])
    assert (got.dtype, got.tolist()) == (np.int8, [13, 26])
    assert ops.affine([1, 2], 0.5, None).tolist() == [0.5, 1]
    assert ops.affine(np.uint64([0, 0]), 1, [1, 2**64 - 1]).tolist() == [1, 2**64 - 1]
    assert ops.affine(np.float64(2), 0.1) == 0.2
    with pytest.raises(akg.CallError, match="300"):  # although this instance is compiled already
        ops.affine(np.int8([1, 2]), 300, shift=[10, 20])


def test_attributes_choose_the_instance(ops):
    x = f32([1, 2], [3, 4])
    assert ops.turn(x, [1, 0]).tolist() == ops.turn(x, np.array([1, 0]), np.float32(1)).tolist() == x.T.tolist()
    assert [np.signbit(ops.turn(x, (0, 1), gain=zero)[0, 0]) for zero in (0.0, -0.0)] == [False, True]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_torch_tensors_give_torch_tensors(ops, dtype):
    x = torch.tensor([[1, 2], [3, 4]], dtype=dtype).T
    torch.testing.assert_close(ops.affine(x, 2), 2 * x)
    ops.bump(x[0], [1, 1])
    assert x.tolist() == [[2, 4], [2, 4]]


def test_a_gradient_is_never_dropped_silently(ops):
    x = torch.ones(2, requires_grad=True)
    assert torch.autograd.grad(ops.both(x)[1].sum(), x)[0].tolist() == [1, 1]
    with torch.no_grad():
        assert [part.tolist() for part in ops.both(x)] == [[0, 0], [2, 2]]


def test_bfloat16_arrays_and_bare_dlpack_objects(ops):
    class Bare:
        array = f32(1, 2)
        __dlpack__, __dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    assert ops.flip(Bare()).tolist() == [2, 1]
    got = ops.affine(np.array([1, 2], ml_dtypes.bfloat16), 1.5)
    assert (got.dtype, got.tolist()) == (ml_dtypes.bfloat16, [1.5, 3])


def test_out_may_be_an_input_or_a_parameters_name(ops):
    x = np.arange(100, dtype=np.float32)
    assert ops.flip(x, out=x).tolist() == list(range(99, -1, -1))
    assert ops.named_out(out=[3], self=[1]).tolist() == [2]


def test_interleaved_views_do_not_overlap(ops):
    x = f32(1, 2, 3, 4)
    ops.bump(x[::2], x[1::2])
    assert x.tolist() == [3, 2, 7, 4]


X = f32(1, 2, 3, 4, 5, 6)
REFUSALS = {
    "x is written to, but overlaps by": lambda ops: ops.bump(X[1:], X[:-1]),
    "low is written to, but overlaps high": lambda ops: ops.both([1, 2], out=(X[:2], X[1:3])),
    "read-only": lambda ops: ops.bump(np.broadcast_to(X, 6), X.copy()),
    "let its elements overlap": lambda ops: ops.bump(np.lib.stride_tricks.as_strided(X, (2,), (0,)), [1, 2]),
    "must be an array, not list": lambda ops: ops.bump([1], [1]),
    "y is f32[6], but out= gives f64[6]": lambda ops: ops.flip(X, out=np.zeros(6)),
    "2 outputs, but out= holds 1": lambda ops: ops.both(X, out=X.copy()),
    "no parameter scal; did you mean scale?": lambda ops: ops.affine(X, scal=1),
    "needs a value for scale": lambda ops: ops.affine(X),
    "was given x twice": lambda ops: ops.flip(X, x=X),
    "at most 1 argument,": lambda ops: ops.flip(X, X),
    "complex64": lambda ops: ops.flip(X.astype(np.complex64)),
    "masked": lambda ops: ops.flip(np.ma.array(X)),
    "not str": lambda ops: ops.flip("x.npy"),
    "differ in length": lambda ops: ops.flip([[1], [2, 3]]),
    "only numbers": lambda ops: ops.flip([None]),
    "not dict": lambda ops: ops.turn([[1]], {}),
    "`H % 3 == 0` must hold (where H = 2, M = 1)": lambda ops: ops.pairs_any(X[:4], [0]),
    "x must have the shape [2 * H], not [5]": lambda ops: ops.pairs_any(X[:5], [0]),
    "x must have the shape [2 * H], not [6, 1]": lambda ops: ops.pairs_any(X[:, None], [0]),
    "at must be i32, not i64": lambda ops: ops.pairs_any(X, np.int64([0])),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_arguments_that_do_not_fit_are_refused(ops, message):
    with pytest.raises(akg.CallError, match=re.escape(message)):
        REFUSALS[message](ops)


def test_a_bounds_error_shows_the_source(ops):
    for _ in range(2):
        with pytest.raises(akg.BoundsError, match=r"(?s)<text>:10:\d+: .*index 6 .* of x, .*y\[i\] = x\[at\[i\]\]"):
            ops.pairs(X, np.int32([0, 6]))


def test_many_shapes_cost_a_handful_of_compiles(ops, compiled):
    rng = np.random.default_rng(0)
    for rows, columns in rng.integers(1, 40, (300, 2)):
        x, shift = rng.integers(9, size=(rows, columns, 3)), rng.integers(9, size=(rng.choice([1, rows]), 1, 3))
        assert np.array_equal(ops.affine(x, 2, shift), 2 * x + shift)
    assert len(compiled) <= 10
    assert all(each.program.interface.parameters[0].tensor.shape[2].known == 3 for each in compiled)


def test_dynamic_sizes_change_no_verdict(ops, compiled):
    for half in (3, 6, 9, 12, 15, 18):
        assert ops.pairs(np.ones(2 * half, np.float32), [0])[1].shape == (half - 2,)
    assert [bool(each.program.interface.sizes) for each in compiled] == [False, False, True]
    for size in (8, 19):
        with pytest.raises(akg.CallError):
            ops.pairs(np.ones(size, np.float32), [0])


def test_threads_share_one_compile(ops, compiled):
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda n: ops.flip(f32(n, 0)).tolist(), range(64)))
    assert results == [[0, n] for n in range(64)]
    assert len(compiled) == 1


def test_a_fast_path_is_tried_first_and_may_miss(monkeypatch):
    def fast(*arrays):
        return "fast" if arrays[0][0] == 1 else NotImplemented

    monkeypatch.setattr(Interpreted, "fast_path", lambda *details: fast)
    flip = akg.loads(SOURCE, target="reference").flip
    assert (flip(f32(1, 2)), flip(f32(2, 3)).tolist()) == ("fast", [3, 2])
    monkeypatch.setattr(flip, "run", None)
    assert flip(f32(1, 2)) == "fast"


def test_a_crash_in_the_compiler_is_an_internal_error(monkeypatch, compiled):
    monkeypatch.setattr(Reference, "compile", lambda *arguments: 1 / 0)
    with pytest.raises(akg.InternalError, match=r"flip \(ZeroDivisionError"):
        akg.loads(SOURCE, target="reference").flip([1])


def test_random_arguments_meet_requirements_and_bounds(ops):
    for seed in range(5):
        arguments = random_arguments(ops.pairs_any.interface, np.random.default_rng(seed))
        assert arguments["at"].any()
        assert np.array_equal(ops.pairs_any(**arguments)[0], arguments["x"][arguments["at"]])


def test_a_fault_in_the_library_is_reported_at_the_line_that_calls_it():
    ops = akg.loads("op f(table: f32[N], ids: i64[K]) -> (y) {\n  y = 2 * index_select(table, 0, ids)\n}")
    with pytest.raises(akg.BoundsError, match=r"<text>:2:3: .*index 7 .* in index_select, whose size is 2"):
        ops.f([1, 2], [7])


def test_a_tensor_whose_default_is_none_may_be_absent():
    ops = akg.loads(
        """op f(x: f32[N], w: f32[N] = None) -> (y) { y = x if w == None else x * w }
        op g(x: f32[N]) -> (y) { y = f(x) + f(x, x) + f(x, None) }""",
        target="reference",
    )
    assert [y.tolist() for y in (ops.f([3]), ops.f([3], [2]), ops.g([3]))] == [[3], [6], [15]]


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("rest", ["(t: f32[N, N, N]) {", "(y: f32[N]) { t: f32[N, N, N];"], ids=["result", "temporary"])
def test_a_call_without_memory_names_the_operator(rest, target):
    steps = "t[i, j, k] = x[i]; for s in range(1, N) { t[s, j, k] = t[s - 1, k, j] + 1 }"
    ending = "; y[i] = t[i, i, i] }" if "y:" in rest else "}"
    cube = akg.loads(f"op cube(x: f32[N]) -> {rest} {steps} {ending}", target=target).cube
    with pytest.raises(MemoryError, match=r"^cube: ") as raised:
        cube(np.ones(100_000, np.float32))
    assert isinstance(raised.value, akg.Error)


def test_text_that_spans_lines_is_not_cut_off():
    source = """op f(x: f32[M, N]) -> (y: f32[M,
                                      N]) {
      require max(M,
                  N) < 3
      y = x
    }"""
    f = akg.loads(source).f
    assert f.signature == "f(x: f32[M, N]) -> (y: f32[M, N])"
    with pytest.raises(akg.CallError, match=r"`max\(M,…\)` must hold"):
        f(np.ones((3, 3), np.float32))
