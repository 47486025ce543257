"""Eager PyTorch with noise on every operator that rounds, in the forward and the backward pass."""

import numpy as np
import torch
from generated.rounding import noise, on_grid
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

# These only move, choose or make up values. Names are those of ATen, less the underscore of an in-place operator.
_NEVER_ROUND = """
_unsafe_view set abs amax amin cat ceil clamp clamp_max clamp_min clone constant_pad_nd embedding empty empty_like
empty_strided fill flip floor full full_like gather hardtanh hardtanh_backward index index_select masked_fill max
max_pool2d_with_indices maximum min minimum neg new_empty new_empty_strided new_full new_zeros ones_like
reflection_pad1d reflection_pad2d relu repeat replication_pad1d replication_pad2d roll round scalar_tensor scatter
select_backward sgn sign slice_backward stack threshold_backward tril triu trunc where zero zeros zeros_like
"""
_SUMS_AND_PRODUCTS = "add bmm cumsum dot index_add index_put mm mul mv rsub scatter_add sub sum"
_CASTS = {"_to_copy": 0, "copy": 1}  # and the position of the source
_REMAINDERS = ("fmod", "remainder")  # noise on their operands would allow any result


def type_name(dtype):
    return str(dtype).removeprefix("torch.")


def to_numpy(tensor):
    """A copy, with floats as float64."""
    return np.array((tensor.detach().double() if tensor.is_floating_point() else tensor).numpy())


def _floats(tree):
    return [each for each in tree_leaves(tree) if torch.is_tensor(each) and each.is_floating_point()]


def _widened(tensor):
    return tensor.to(torch.float64 if tensor.is_floating_point() else tensor.dtype, copy=True)


class Noise(TorchDispatchMode):
    """Without a random generator it adds no noise, and only notes whether anything was rounded."""

    def __init__(self, random=None):
        super().__init__()
        self.random, self.rounded = random, False

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        name, options = operator.overloadpacket.__name__.removesuffix("_"), options or {}
        if operator.is_view or name in _NEVER_ROUND.split() or not self._rounds(name, operator, arguments, options):
            return operator(*arguments, **options)
        self.rounded = True
        if self.random is None:
            return operator(*arguments, **options)
        scale = 0.0
        if name not in [*_SUMS_AND_PRODUCTS.split(), *_CASTS, *_REMAINDERS]:
            sizes = [np.abs(to_numpy(each)) for each in _floats(arguments)]
            scale = max(size.max(initial=1, where=np.isfinite(size)) for size in [np.ones(1), *sizes])
        if name not in _REMAINDERS:
            kept = int(operator._schema.is_mutable)
            arguments = (*arguments[:kept], *tree_map_only(torch.Tensor, self._shaken_copy, arguments[kept:]))
        results = operator(*arguments, **options)
        for result in _floats(results):
            self._shake(result, scale)
        return results

    def _rounds(self, name, operator, arguments, options):
        results = _floats(operator(*tree_map_only(torch.Tensor, torch.clone, arguments), **options))
        if not results:
            return False
        if name in _CASTS:
            return not bool((results[0].double() == arguments[_CASTS[name]].double()).all())
        if name not in _SUMS_AND_PRODUCTS.split():
            return True
        wide = operator(*tree_map_only(torch.Tensor, _widened, arguments), **options).double()
        coarse = all(on_grid(to_numpy(each)) for each in [wide, *_floats(arguments)])
        return not (coarse and torch.equal(wide, results[0].double()))

    def _shaken_copy(self, tensor):
        return self._shake(tensor.clone()) if tensor.is_floating_point() else tensor

    def _shake(self, tensor, scale=0.0):
        values = to_numpy(tensor)
        finite = np.where(np.isfinite(values), values, 0)
        return tensor.copy_(torch.as_tensor(values + noise(finite, type_name(tensor.dtype), self.random, scale)))
