"""A call that PyTorch knows of: the `torch.library` operator `akg::call`, with its shapes, gradient and batching rule.

It takes a list of tensors and a CallSpec as text. A gradient or a batch is a call of the same operator with another
text, so all of PyTorch's transforms compose.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import compress
from typing import Any, NoReturn

import numpy as np
import torch

from akg.dsl.errors import CallError, CompileError
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.index import Greatest, Index, Least, Quotient, Remainder, Symbol
from akg.dsl.ir.types import Type
from akg.runtime.call_specs import CallSpec, TensorKind, attribute_error, is_recordable, sorted_arguments, spec_from
from akg.runtime.calls import Function
from akg.runtime.operators import Operator
from akg.runtime.torch_tensors import is_traced
from akg.runtime.torch_training import TrainingStep, threads

TORCH_TYPES = {type: getattr(torch, DTYPES[type].name) for type in Type}
_TYPES = {dtype: type for type, dtype in TORCH_TYPES.items()}
_SYMBOLIC = {
    Quotient: lambda a, b: a // b,
    Remainder: lambda a, b: a % b,
    Least: torch.sym_min,
    Greatest: torch.sym_max,
}


def call(function: Function, positional: Sequence[Any], named: dict[str, Any]) -> Any:
    """Where PyTorch has to see the call, outside Dynamo."""
    if not is_recordable(function, named):
        return function.run(positional, named)
    assert isinstance(function, Operator)
    tensors, values = _sorted_arguments(function, positional, named)
    spec, inputs = CallSpec(function, tuple(tensors), values), _autocast(function, tensors)
    if torch._C._are_functorch_transforms_active():
        results = _transformed(inputs, spec.text)
    elif is_traced():
        results = _call(inputs, spec.text)
    elif not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)):
        return function.run((), spec.arguments(inputs))
    elif function.declared and not spec.updated:
        results = TrainingStep.apply(spec, *inputs)
    else:
        results = _call(_before_updates(spec.updated, tensors, inputs), spec.text)
    return _delivered(spec.updated, tensors, results)


def call_under_dynamo(function: Function, positional: Sequence[Any], named: dict[str, Any]) -> Any:
    """Dynamo traces this. What it cannot put in a graph runs between two graphs."""
    if not is_recordable(function, named) or not isinstance(function, Operator):
        return _between_graphs(function, positional, named)
    tensors, values = _sorted_arguments(function, positional, named)
    updated = [name for name, slot in function.parameters.items() if slot.inout]
    has_tensor = any(isinstance(value, torch.Tensor) for value in (*positional, *named.values()))
    if not has_tensor or not all(name in tensors for name in updated):
        return _between_graphs(function, positional, named)
    text = _text_of(function, tuple(tensors), tuple(values), _as_constant(list(values.values())))
    inputs = _before_updates(updated, tensors, _autocast(function, tensors))
    call_of = _transformed if torch._C._are_functorch_transforms_active() else torch.ops.akg.call
    return _delivered(updated, tensors, call_of(inputs, text))


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _between_graphs(function: Function, positional: Sequence[Any], named: dict[str, Any]) -> Any:
    return function(*positional, **named)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _text_of(operator: Operator, tensors: tuple[str, ...], names: tuple[str, ...], values: Sequence[Any]) -> str:
    return CallSpec(operator, tensors, dict(zip(names, values, strict=True))).text


def _as_constant(value: Any) -> Any:
    """A number that Dynamo has made symbolic gets its value, and a guard."""
    if isinstance(value, list | tuple):
        return tuple(_as_constant(item) for item in value)
    return torch.fx.experimental.symbolic_shapes.guard_scalar(value) if isinstance(value, int | float) else value


def _sorted_arguments(
    operator: Operator, positional: Sequence[Any], named: Mapping[str, Any]
) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    tensors, values = sorted_arguments(operator, positional, named, (torch.Tensor, np.ndarray))
    for name, value in values.items():
        if isinstance(value, torch.Tensor) and value.requires_grad and torch.is_grad_enabled():
            raise attribute_error(operator, name, "requires a gradient")
    return {name: torch.as_tensor(tensor) for name, tensor in tensors.items()}, values


def _autocast(operator: Operator, tensors: Mapping[str, torch.Tensor]) -> list[torch.Tensor]:
    """Under autocast a float gets its declared type. Those that share a type variable get the widest of theirs."""
    inputs = []
    for name, tensor in tensors.items():
        declared = operator.types.get(name)
        if (
            declared
            and tensor.is_floating_point()
            and not tensor.is_meta
            and torch.is_autocast_enabled(tensor.device.type)
        ):
            alike = [each.dtype for other, each in tensors.items() if operator.types.get(other) == declared]
            fixed = [dtype for type, dtype in TORCH_TYPES.items() if type.value == declared[0] and type.is_float]
            if not operator.parameters[name].inout:
                tensor = tensor.to(reduce(torch.promote_types, fixed or alike))
        inputs.append(tensor)
    return inputs


def _before_updates(updated: Sequence[str], names: Iterable[str], inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Autograd keeps the inputs, so it needs a copy of each one that is about to be overwritten."""
    is_recorded = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    return [each.clone() if is_recorded and name in updated else each for name, each in zip(names, inputs, strict=True)]


def _delivered(updated: Sequence[str], tensors: Mapping[str, torch.Tensor], results: Sequence[torch.Tensor]) -> Any:
    for name, result in zip(updated, results, strict=False):
        tensors[name].copy_(result)
    outputs = tuple(results[len(updated) :])
    return outputs[0] if len(outputs) == 1 else outputs or None


@torch.library.custom_op("akg::call", mutates_args=())  # type: ignore[untyped-decorator]
def _call(tensors: list[torch.Tensor], spec: str) -> list[torch.Tensor]:
    parsed = spec_from(spec)
    arguments = parsed.arguments([tensor.detach() for tensor in tensors])
    arguments |= {name: arguments[name].clone(memory_format=torch.contiguous_format) for name in parsed.updated}
    with threads:
        found = parsed.operator.run((), arguments)
    outputs = found if isinstance(found, tuple) else () if found is None else (found,)
    return [*(arguments[name] for name in parsed.updated), *outputs]


@_call.register_fake  # type: ignore[untyped-decorator]
def _infer_results(tensors: list[torch.Tensor], spec: str) -> list[torch.Tensor]:
    kinds, sizes = _symbolic_kinds(tensors)
    try:
        results = _results(spec, kinds)
        shapes = [[_evaluated(size, sizes) for size in result.shape] for result in results]
    except (CallError, CompileError, KeyError):  # it has no instance for all sizes, so the graph is for these alone
        results = _results(spec, [kind_of(each, list(map(int, each.shape))) for each in tensors])
        shapes = [[size.constant for size in result.shape] for result in results]
    return [
        tensors[0].new_empty(shape, dtype=TORCH_TYPES[each.type]) for each, shape in zip(results, shapes, strict=True)
    ]


def _symbolic_kinds(tensors: Sequence[torch.Tensor]) -> tuple[tuple[TensorKind, ...], dict[Symbol, Any]]:
    """With a name for each of PyTorch's symbolic sizes, and what each name stands for."""
    symbolic = {str(size): size for tensor in tensors for size in tensor.shape if not isinstance(size, int)}
    names = {text: f"n{number}" for number, text in enumerate(symbolic)}
    kinds = tuple(kind_of(each, [names.get(str(n), n) for n in each.shape]) for each in tensors)
    return kinds, {Symbol(names[text]): size for text, size in symbolic.items()}


def kind_of(tensor: torch.Tensor, shape: Sequence[int | str]) -> TensorKind:
    if tensor.dtype not in _TYPES:
        raise CallError(f"a tensor has the element type {tensor.dtype}, which is none of {', '.join(Type)}")
    return TensorKind(_TYPES[tensor.dtype], tuple(shape))


def _results(spec: str, kinds: Sequence[TensorKind]) -> list[Any]:
    parameters = spec_from(spec).specialisation(kinds).program.interface.parameters
    return [parameter.tensor for parameter in parameters if parameter.role != "in"]


def _evaluated(size: Index, sizes: Mapping[Symbol, Any]) -> Any:
    """In PyTorch's symbolic integers. Raises KeyError for what is no plain arithmetic on sizes."""

    def atom_value(atom: Any) -> Any:
        if isinstance(atom, Symbol):
            return sizes[atom]
        return _SYMBOLIC[type(atom)](_evaluated(atom.left, sizes), _evaluated(atom.right, sizes))

    return sum((reduce(lambda a, b: a * b, map(atom_value, product), n) for product, n in size.terms), size.constant)


def gradients_by_operator(
    spec: CallSpec, inputs: Sequence[torch.Tensor], wanted: Sequence[bool], seeds: Sequence[torch.Tensor | None]
) -> list[torch.Tensor | None]:
    """By a call that can be differentiated, traced and batched in its turn."""
    gradient = spec.gradient(wanted, [seed is not None for seed in seeds])
    tensors = [*inputs, *(seed for seed in seeds if seed is not None)]
    if torch._C._are_functorch_transforms_active():
        return spread(_transformed(tensors, gradient.text), wanted)
    if any(mapped := list(map(torch._C._functorch.is_legacy_batchedtensor, tensors))):
        return spread(_call_older_batch(tensors, gradient.batched(mapped).text, mapped), wanted)
    return spread(_call(tensors, gradient.text), wanted)


def _call_older_batch(tensors: Sequence[torch.Tensor], spec: str, mapped: Sequence[bool]) -> list[torch.Tensor]:
    """`is_grads_batched`, and so a vectorised `jacobian`, uses an older vmap, which asks for no batching rule."""
    torch._C._vmapmode_increment_nesting()
    level = torch._C._vmapmode_decrement_nesting()
    plain = [
        torch._remove_batch_dim(t, level, 1, 0) if is_mapped else t
        for t, is_mapped in zip(tensors, mapped, strict=True)
    ]
    return [torch._add_batch_dim(result, 0, level) for result in _call(plain, spec)]


def spread(gradients: Iterable[torch.Tensor], wanted: Sequence[bool]) -> list[torch.Tensor | None]:
    found = iter(gradients)
    return [next(found) if is_wanted else None for is_wanted in wanted]


def _remember(ctx: Any, inputs: Any, output: Sequence[torch.Tensor]) -> None:
    tensors, ctx.spec = inputs
    ctx.seeded = [result.is_floating_point() for result in output]
    ctx.save_for_backward(*tensors)


def _remember_call(ctx: Any, inputs: Any, output: Sequence[torch.Tensor]) -> None:
    """A buffer that is updated behind `stop_gradient`, such as a running mean, must stay out of autograd's graph."""
    _remember(ctx, inputs, output)
    tensors, spec = inputs
    if spec_from(spec).updated:
        constant = _constant_results(spec, _symbolic_kinds(tensors)[0], tuple(each.requires_grad for each in tensors))
        ctx.mark_non_differentiable(*compress(output, constant))


@lru_cache(1024)
def _constant_results(spec: str, kinds: tuple[TensorKind, ...], varying: tuple[bool, ...]) -> list[bool]:
    try:
        return [not varies for varies in spec_from(spec).varying_results(kinds, varying)]
    except (CallError, CompileError):  # it has no instance for all of these sizes, so any result may vary
        return []


def _gradients(ctx: Any, gradients: Sequence[torch.Tensor], wanted: Sequence[bool]) -> list[torch.Tensor | None]:
    seeds = [gradient if is_seeded else None for gradient, is_seeded in zip(gradients, ctx.seeded, strict=True)]
    return gradients_by_operator(spec_from(ctx.spec), ctx.saved_tensors, wanted, seeds)


_call.register_autograd(
    lambda ctx, gradients: (_gradients(ctx, gradients, ctx.needs_input_grad[0]), None), setup_context=_remember_call
)


@_call.register_vmap  # type: ignore[untyped-decorator]
def _call_batch(info: Any, axes: Any, tensors: list[torch.Tensor], spec: str) -> Any:
    parsed, inputs, mapped = spec_from(spec), [], []
    for name, tensor, axis in zip(parsed.tensors, tensors, axes[0], strict=True):
        if axis is None and name in parsed.updated:
            tensor, axis = tensor.expand(info.batch_size, *tensor.shape), 0
        inputs.append(tensor if axis is None else tensor.movedim(axis, 0))
        mapped.append(axis is not None)
    results = _call(inputs, parsed.batched(mapped).text)
    return results, [0] * len(results)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _transformed(tensors: list[torch.Tensor], spec: str) -> Any:
    transforms = {each.key().name for each in torch._C._functorch.get_interpreter_stack() or ()}
    return _call(tensors, spec) if transforms <= {"Functionalize"} else _Transformable.apply(spec, *tensors)


class _Transformable(torch.autograd.Function):  # type: ignore[misc]
    """The same call for `torch.func`, which does not take the gradient of a `torch.library` operator."""

    generate_vmap_rule = True

    @staticmethod
    def forward(spec: str, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(_call(list(tensors), spec))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        _remember(ctx, (inputs[1:], inputs[0]), output)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return None, *_gradients(ctx, gradients, ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> NoReturn:
        raise CallError(f"{spec_from(ctx.spec).operator.name} was given a tangent, but akg has only reverse mode")
