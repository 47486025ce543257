"""A call that JAX traces: a primitive that XLA runs through its FFI, with shapes, a batching rule and a gradient."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from akg.backends.cpu.executable import Loaded
from akg.compiler.files import digest
from akg.dsl.errors import CallError
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.types import Type
from akg.runtime.arrays import element_type
from akg.runtime.call_specs import CallSpec, TensorKind, attribute_error, is_recordable, sorted_arguments, spec_from
from akg.runtime.calls import Function
from akg.runtime.operators import Operator

_primitive = Primitive("akg_call")
_primitive.multiple_results = True
_handlers: dict[str, object] = {}  # by their names in XLA, which never forgets one


def call(function: Function, positional: Sequence[Any], named: dict[str, Any]) -> Any:
    if not is_recordable(function, named):
        return function.run(positional, named)
    assert isinstance(function, Operator)
    tensors, values = sorted_arguments(function, positional, named, (jax.Array, jax.core.Tracer, np.ndarray))
    spec = CallSpec(function, tuple(tensors), values)
    if spec.updated:
        raise CallError(f"{function.name} updates {spec.updated[0]}, but JAX's arrays never change; return it instead")
    for name in (name for name, value in values.items() if isinstance(value, jax.core.Tracer)):
        raise attribute_error(function, name, "is traced")
    for name, tensor in tensors.items():
        if (declared := function.types.get(name)) and declared[0] in tuple(Type):
            _check_not_narrowed(f"{function.name}: the declared type of {name}", DTYPES[Type(declared[0])])
        _check_not_narrowed(f"{function.name}: {name}", tensor.dtype)
    outputs = _differentiable(spec.text, *map(jax.numpy.asarray, tensors.values()))
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _check_not_narrowed(name: str, dtype: np.dtype[Any]) -> None:
    if (narrow := jax.dtypes.canonicalize_dtype(dtype)) != dtype:
        raise CallError(
            f"{name} is {dtype}, which JAX would cut to {narrow}; use the narrower type, or set jax_enable_x64"
        )


def _call(text: str, *tensors: Any) -> list[Any]:
    return list(_primitive.bind(*tensors, text=text))


def _forward(text: str, *primals: Any) -> tuple[list[Any], tuple[list[Any], list[Any]]]:
    """What is saved must be arrays, so an empty tuple marks each input that needs a gradient."""
    tensors = [primal.value for primal in primals]
    wanted = [
        () if each.perturbed and jax.numpy.issubdtype(each.value.dtype, np.floating) else None for each in primals
    ]
    return _differentiable(text, *tensors), (tensors, wanted)


def _backward(text: str, saved: tuple[list[Any], list[Any]], gradients: Sequence[Any]) -> tuple[Any, ...]:
    tensors, wanted = saved[0], [mark is not None for mark in saved[1]]
    seeded = [not isinstance(each, SymbolicZero) and each.dtype != jax.dtypes.float0 for each in gradients]
    if not (any(wanted) and any(seeded)):
        return (None,) * len(tensors)
    seeds = [gradient for gradient, is_seeded in zip(gradients, seeded, strict=True) if is_seeded]
    found = iter(_differentiable(spec_from(text).gradient(wanted, seeded).text, *tensors, *seeds))
    return tuple(next(found) if is_wanted else None for is_wanted in wanted)


_differentiable = jax.custom_vjp(_call, nondiff_argnums=(0,))
_differentiable.defvjp(_forward, _backward, symbolic_zeros=True)


def _kinds(tensors: Sequence[Any]) -> tuple[TensorKind, ...]:
    return tuple(TensorKind(element_type("an argument", each), tuple(map(int, each.shape))) for each in tensors)


@lru_cache(1024)
def _results(text: str, kinds: tuple[TensorKind, ...]) -> list[Any]:
    interface = spec_from(text).specialisation(kinds).program.interface
    outputs = [parameter.tensor for parameter in interface.parameters if parameter.role == "out"]
    for tensor in outputs:
        _check_not_narrowed(f"{interface.name}: {tensor.name}", DTYPES[tensor.type])
    return [jax.core.ShapedArray([size.constant for size in each.shape], DTYPES[each.type]) for each in outputs]


def _lower(context: Any, *operands: Any, text: str) -> Any:
    """The handler's name follows from what it computes, so JAX's persistent cache stays right."""
    kinds = _kinds(context.avals_in)
    if (name := f"akg_{digest(text, repr(kinds))}") not in _handlers:
        _handlers[name] = _registered(name, spec_from(text), kinds)
    return jax.ffi.ffi_lowering(name)(context, *operands)


def _registered(name: str, spec: CallSpec, kinds: Sequence[TensorKind]) -> object:
    """Gives what must stay alive."""
    placeholders = [np.broadcast_to(np.zeros((), kind.dtype), kind.shape) for kind in kinds]  # type: ignore[arg-type]
    arguments = spec.operator._bind((), spec.arguments(placeholders))
    plan = spec.operator._cached_plan(arguments)
    if not isinstance(loaded := plan.instance.loaded, Loaded):
        raise CallError(f"JAX can call only CPU kernels, but {spec.operator.name} was loaded for another target")
    arrays = zip(arguments.tensors, arguments.arrays_for(plan), strict=True)
    fixed = [*plan.instance.weights, *(array if name in arguments.literals else None for name, array in arrays)]
    address, referents = loaded.xla_handler(plan.sizes, plan.threads, fixed, plan.fail.message)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.CFUNCTYPE(None)(address)), platform="cpu")
    return plan, fixed, referents


def _batch(tensors: Sequence[Any], axes: Sequence[int | None], *, text: str) -> tuple[list[Any], list[int]]:
    moved = [
        each if axis is None else jax.numpy.moveaxis(each, axis, 0) for each, axis in zip(tensors, axes, strict=True)
    ]
    results = _primitive.bind(*moved, text=spec_from(text).batched([axis is not None for axis in axes]).text)
    return results, [0] * len(results)


@lru_cache(1024)
def _compiled(text: str) -> Any:
    return jax.jit(partial(_primitive.bind, text=text))


_primitive.def_impl(lambda *tensors, text: _compiled(text)(*tensors))
_primitive.def_abstract_eval(lambda *tensors, text: _results(text, _kinds(tensors)))
mlir.register_lowering(_primitive, _lower, platform="cpu")
batching.primitive_batchers[_primitive] = _batch
