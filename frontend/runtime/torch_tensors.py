"""Which of PyTorch's tensors a kernel may use. This imports PyTorch, so it is imported only once a caller has.

A kernel reads and writes memory, behind PyTorch's back. That is right only for a tensor that is nothing but its memory,
and only while nothing records the operations on it.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

import torch
from torch.autograd import forward_ad

from akg.dsl.errors import CallError

_AS_CUSTOM_OPERATOR = "wrap the call in a torch.library.custom_op"

# A tensor's dispatch keys name everything that PyTorch does to it besides reading its memory.
_HARMLESS_KEYS = re.compile("ADInplaceOrView|Autograd.*|Autocast.*|Conjugate|Named")
_LAZY_KEYS = {"Negative", "ZeroTensor"}  # its values are yet to be written to memory
_REFUSED_KEYS = {
    "Python": f"is a {{type}}, a subclass that need not hold its own values; unwrap it, or {_AS_CUSTOM_OPERATOR}",
    "FuncTorchGradWrapper": f"is being differentiated by torch.func, which akg cannot follow; {_AS_CUSTOM_OPERATOR}",
    "(FuncTorch)?Batched": f"is batched by vmap, which akg cannot follow; {_AS_CUSTOM_OPERATOR}",
    "Functionalize": f"is being functionalised, which akg cannot follow; {_AS_CUSTOM_OPERATOR}",
    "Meta": "is on the meta device, so it has no values",
    "Sparse.*|Mkldnn.*": "is not a strided tensor; use its to_dense()",
    "Nested.*": "is a nested tensor; pad it, or pass its parts one by one",
    "Quantized.*": "is quantised; use its dequantize() or int_repr()",
}
_TRACING_MODES = list(torch._C._TorchDispatchModeKey.__members__.values())  # fake, proxy and functional

_plain_key_sets: set[int] = set()


def must_be_recorded(tensors: Sequence[torch.Tensor]) -> bool:
    """Whether autograd, a tracer, a transform or autocast has to see an operation on these tensors."""
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return True
    return bool(torch._C._are_functorch_transforms_active() or torch._C._is_any_autocast_enabled() or is_traced())


def plain_tensor(name: str, tensor: torch.Tensor, is_written: bool) -> torch.Tensor:
    """The tensor itself if its memory holds its values, or else a copy whose memory does, if one can be made."""
    if is_traced():
        raise CallError(
            f"{name} is passed while PyTorch traces a graph, which would record the result as a constant; "
            + _AS_CUSTOM_OPERATOR
        )
    keys = torch._C._dispatch_keys(tensor)
    is_lazy = keys.raw_repr() not in _plain_key_sets and _check_keys(name, tensor, keys)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise CallError(
            f"{name} requires a gradient, which a kernel or a call with out= does not record: "
            "call an operator without out=, detach it, or use torch.no_grad()"
        )
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        raise CallError(f"{name} has a forward-mode tangent, which akg does not carry on: detach it")
    if not is_lazy:
        return tensor
    if is_written:
        raise CallError(f"{name} is written to, but it is a negated view or an immutable zero tensor; pass a clone")
    with unobserved():
        return tensor.clone()


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Inside, no mode or transform sees PyTorch's operations, so the tensors that they give are plain."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():
        yield


def is_observed() -> bool:
    """Whether `unobserved` would change anything. Asking is much quicker than entering it."""
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._are_functorch_transforms_active()
    )


def is_traced() -> bool:
    if torch._C._is_tracing():
        return True
    if torch._C._len_torch_dispatch_stack() and any(map(torch._C._get_dispatch_mode, _TRACING_MODES)):
        return True
    # torch.export traces ahead of the dispatcher, with a stack of modes of its own.
    return bool(torch._C._is_torch_function_mode_enabled() and torch._ops._len_torch_dispatch_stack_pre_dispatch())


def _check_keys(name: str, tensor: torch.Tensor, keys: torch._C.DispatchKeySet) -> bool:
    """Refuses a tensor with any key that is not known to be harmless. Gives whether the tensor is lazy."""
    names = [key for key in re.findall(r"\w+", str(keys))[1:] if not _HARMLESS_KEYS.fullmatch(key)]
    for pattern, cause in _REFUSED_KEYS.items():
        if any(re.fullmatch(pattern, key) for key in names):
            raise CallError(f"{name} {cause.format(type=type(tensor).__name__)}")
    # The first key is the device's, which is for the backend to judge.
    if unknown := set(names[1:]) - _LAZY_KEYS:
        raise CallError(f"{name} is a kind of tensor that akg cannot read ({', '.join(sorted(unknown))})")
    if len(names) == 1:
        _plain_key_sets.add(keys.raw_repr())
    return len(names) > 1
