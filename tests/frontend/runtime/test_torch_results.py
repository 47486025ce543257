"""Results are ordinary tensors, even where their memory is recycled."""

import pytest
import torch

import akg

SMALL, LARGE = 3, 100_003


@pytest.fixture(scope="module")
def ops():
    return akg.loads("""
        op twice[T: number](x: T[N]) -> (y: T[N]) { y = x + x }
        op summary(x: f32[N]) -> (total: f32, positive: bool[N]) { total = sum(x[i] for i); positive = x > 0 }
        op huge(x: f32[N]) -> (y: f32[N, N, N]) { y[i, j, k] = x[i] }
    """)


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize(("size", "step"), [(0, 1), (SMALL, 2), (LARGE, 1)])
def test_arguments_and_results_can_be_resized(ops, target, size, step):
    for _ in range(2):
        x = torch.ones(size * step)[::step]
        y = ops(target=target).twice(x)
        assert y._version == 0 and y._base is None and y.untyped_storage().nbytes() == 4 * size
        assert y.resize_(2 * size + 1)[:size].eq(2).all() and x.resize_(4 * size + 1)[0:size].eq(1).all()
        ops(target=target).twice(torch.ones(size))


def test_a_destination_can_be_resized(ops):
    ops.twice(torch.ones(SMALL), out=(y := torch.empty(SMALL)))
    assert y.resize_(100)[:SMALL].tolist() == [2, 2, 2]


def test_each_result_has_its_own_type_and_shape(ops):
    total, positive = ops.summary(torch.tensor([1.0, -3.0]))
    torch.testing.assert_close((total, positive), (torch.tensor(-2.0), torch.tensor([True, False])))


def test_the_memory_of_a_dropped_result_is_used_again(ops):
    x = torch.ones(LARGE)
    ops.twice(x).untyped_storage().mark = "mine"
    assert ops.twice(x).untyped_storage().mark == "mine"


@pytest.mark.parametrize(
    ("keep", "read"),
    [
        (lambda y: y[1:], lambda view: view),
        (lambda y: y.numpy(), torch.from_numpy),
        (lambda y: y.__dlpack__(), torch.from_dlpack),
        (lambda y: y.untyped_storage(), lambda storage: torch.empty(0).set_(storage)),
        (lambda y: y._lazy_clone(), lambda clone: clone),
    ],
)
def test_memory_is_not_recycled_while_anything_refers_to_it(ops, keep, read):
    kept = keep(ops.twice(torch.ones(LARGE)))
    zeros = [ops.twice(torch.zeros(LARGE)) for _ in range(4)]
    assert read(kept).eq(2).all() and not any(y.any() for y in zeros)


@pytest.mark.parametrize("change", [torch.Tensor.numpy, torch.Tensor.share_memory_, lambda y: y.resize_(2 * LARGE)])
def test_a_result_inherits_nothing_from_an_earlier_one(ops, change):
    change(ops.twice(x := torch.ones(LARGE)))
    storage = ops.twice(x).untyped_storage()
    assert storage.resizable() and not storage.is_shared() and storage.nbytes() == 4 * LARGE


def test_a_result_too_large_for_memory_names_its_operator(ops):
    with pytest.raises(MemoryError, match="huge: there is no memory"):
        ops.huge(torch.ones(1 << 18))
