"""A tensor that stands for more than its memory is refused, and any other gives the right values."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import FlopCounterMode

import akg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")

SOURCE = """
op twice(x: f32[N]) -> (y: f32[N]) { y = 2 * x }
op bump(inout x: f32[N]) { x += 1 }
"""


@pytest.fixture(scope="module")
def ops():
    return akg.loads(SOURCE)


class Wrapper(torch.Tensor):
    """Like DTensor and the quantised weights of torchao, it has no memory of its own."""

    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        result = function(*tree_map_only(cls, lambda wrapper: wrapper.inner, arguments), **options or {})
        return tree_map_only(torch.Tensor, cls, result)


class WrapEverything(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        return tree_map_only(torch.Tensor, Wrapper, function(*arguments, **options or {}))


class Tagged(torch.Tensor):
    pass


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def with_storage_of(size):
    tensor = torch.ones(8)[::4]
    tensor.untyped_storage().resize_(size)
    return tensor


def negated(*values):
    return torch.tensor([-1j * value for value in values]).conj().imag


USES = {
    "input": lambda ops, tensor: ops.twice(tensor),
    "inout": lambda ops, tensor: ops.bump(tensor),
    "out": lambda ops, tensor: ops.twice([1, 2], out=tensor),
}
REFUSED = {
    "is a Wrapper": lambda: Wrapper(torch.ones(2)),
    "is a FakeTensor": lambda: FakeTensorMode().from_tensor(torch.ones(2)),
    "is a NestedTensor": lambda: torch.nested.nested_tensor([torch.ones(2)], layout=torch.jagged),
    "is a nested tensor": lambda: torch.nested.nested_tensor([torch.ones(2)]),
    "meta device": lambda: torch.ones(2, device="meta"),
    "functionalised": lambda: torch._to_functional_tensor(torch.ones(2)),
    "not a strided": lambda: torch.ones(2).to_sparse(),
    "to_dense": lambda: torch.ones(2, 2).to_sparse_csr(),
    "quantised": lambda: torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8),
    "complex64": lambda: torch.ones(2, dtype=torch.complex64).conj(),
    "float8": lambda: torch.ones(2, dtype=torch.float8_e5m2),
    "uninitialized": lambda: torch.nn.UninitializedBuffer(),
    "freed": lambda: with_storage_of(0),
    "too small": lambda: with_storage_of(19),
}
TRANSFORMS = {
    "make_fx": ("traces a graph", lambda f, x: make_fx(f)(x)),
    "symbolic make_fx": ("traces a graph", lambda f, x: make_fx(f, tracing_mode="symbolic")(x)),
    "early make_fx": ("traces a graph", lambda f, x: make_fx(f, pre_dispatch=True)(x)),
    "jit.trace": ("traces a graph", lambda f, x: torch.jit._trace.trace(f, x)),  # newer PyTorch has only this name
    "export": ("traces a graph", lambda f, x: torch.export.export(Calling(f), (x,))),
    "symbolic_trace": ("traced by torch.fx", lambda f, x: torch.fx.symbolic_trace(Calling(f))),
    "vmap": ("batched", lambda f, x: torch.vmap(f)(torch.stack([x, x]))),
    "grad": ("differentiated", lambda f, x: torch.func.grad(lambda x: f(x).sum())(x)),
    "jvp": ("differentiated", lambda f, x: torch.func.jvp(f, (x,), (x,))),
    "functionalize": ("functionalised", lambda f, x: torch.func.functionalize(f)(x)),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("cause", REFUSED)
def test_a_tensor_that_is_not_its_memory_is_refused(ops, cause, use):
    with pytest.raises(akg.CallError, match=cause):
        USES[use](ops, REFUSED[cause]())


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_that_would_miss_a_call_with_out_is_refused(ops, name):
    cause, transform = TRANSFORMS[name]
    with pytest.raises(akg.CallError, match=cause):
        transform(lambda x: USES["out"](ops, x), torch.ones(2))


def test_out_takes_no_tensor_that_requires_a_gradient(ops):
    with pytest.raises(akg.CallError, match="requires a gradient"):
        USES["out"](ops, torch.nn.Parameter(torch.ones(2)))


@pytest.mark.parametrize("name", ["make_fx", "symbolic make_fx", "early make_fx", "jit.trace", "export"])
def test_a_tracer_records_the_call_and_its_update(ops, name):
    def function(x):
        ops.bump(y := ops.twice(x))
        return y

    traced = TRANSFORMS[name][1](function, torch.ones(2))
    assert (traced.module() if name == "export" else traced)(torch.tensor([3.0, 4.0])).tolist() == [7, 9]


def test_a_call_can_be_functionalised_but_takes_no_tangent(ops):
    assert torch.func.functionalize(ops.twice)(torch.ones(2)).tolist() == [2, 2]
    with pytest.raises(akg.CallError, match="only reverse mode"):
        torch.func.jvp(ops.twice, (torch.ones(2),), (torch.ones(2),))


@pytest.mark.parametrize("use", USES)
def test_a_tangent_is_never_dropped_silently(ops, use):
    with forward_ad.dual_level():
        assert ops.twice(torch.ones(2)).tolist() == [2, 2]
        with pytest.raises(akg.CallError, match="tangent"):
            USES[use](ops, forward_ad.make_dual(torch.ones(2), torch.ones(2)))


def test_an_autograd_function_can_supply_the_tangent(ops):
    class Twice(torch.autograd.Function):
        forward = jvp = staticmethod(lambda context, x: ops.twice(x))

    with forward_ad.dual_level():
        y = forward_ad.unpack_dual(Twice.apply(forward_ad.make_dual(torch.ones(2), torch.tensor([3.0, 4.0]))))
        assert (y.primal.tolist(), y.tangent.tolist()) == ([2, 2], [6, 8])


@pytest.fixture(scope="module")
def custom_twice(ops):
    twice = torch.library.custom_op(
        "akg_test::twice", ops.twice.__call__, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    twice.register_fake(torch.empty_like)
    return lambda x: twice(x)


@pytest.mark.parametrize("name", ["make_fx", "early make_fx", "symbolic make_fx", "jit.trace", "export"])
def test_a_custom_operator_can_be_traced(custom_twice, name):
    traced = TRANSFORMS[name][1](custom_twice, torch.ones(2))
    assert (traced.module() if name == "export" else traced)(torch.tensor([3.0, 4.0])).tolist() == [6, 8]


@pytest.mark.parametrize(
    ("make", "values"), [(lambda: negated(1, 2), [1, 2]), (lambda: torch._efficientzerotensor(2), [0, 0])]
)
def test_a_lazy_tensor_is_read_but_not_written(ops, make, values):
    assert ops.twice(make()).tolist() == [2 * value for value in values]
    for use in ("inout", "out"):
        with pytest.raises(akg.CallError, match="pass a clone"):
            USES[use](ops, make())


@pytest.mark.parametrize("kind", [torch.nn.Parameter, lambda tensor: tensor.as_subclass(Tagged)])
def test_an_ordinary_subclass_is_read_and_written(ops, kind):
    x = kind(torch.tensor([1.0, 2.0]))
    with torch.no_grad():
        ops.bump(x)
        assert ops.twice(x).tolist() == [4, 6]
        assert ops.twice([5, 6], out=x) is x and x.tolist() == [10, 12]


@pytest.mark.parametrize(
    "mode", [WrapEverything, lambda: FlopCounterMode(display=False), lambda: torch.device("meta"), torch.inference_mode]
)
def test_a_mode_that_records_no_graph_leaves_the_result_alone(ops, mode):
    x, lazy = torch.tensor([1.0, 2.0]), negated(1, 2)
    with mode():
        results = ops.twice(x), ops.twice(lazy)
    assert [(type(y), y.tolist()) for y in results] == [(torch.Tensor, [2, 4])] * 2


def test_a_transformed_function_can_call_on_its_constants(ops):
    x, constant = torch.ones(2), torch.tensor([1.0, 2.0])
    assert torch.func.grad(lambda x: (x * ops.twice(constant)).sum())(x).tolist() == [2, 4]
    assert torch.vmap(lambda x: x * ops.twice(constant))(x).tolist() == [[2, 4], [2, 4]]
