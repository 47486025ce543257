"""A call that autograd records while PyTorch runs eagerly. Its forward saves what the backward would compute again."""

from __future__ import annotations

from typing import Any

import torch

from akg.backends.cpu.openmp import OpenMPTeam
from akg.runtime.call_specs import CallSpec

threads = OpenMPTeam(torch._C.__file__)


class TrainingStep(torch.autograd.Function):  # type: ignore[misc]
    """For a declared operator without `inout` parameters."""

    @staticmethod
    def forward(ctx: Any, spec: CallSpec, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        wanted = [name for name, is_wanted in zip(spec.tensors, ctx.needs_input_grad[1:], strict=True) if is_wanted]
        operator = spec.operator.derive("train", *wanted)
        arguments = operator._bind((), spec.arguments(tensors))
        plan = operator._cached_plan(arguments)
        with threads:
            results = operator._foreign_results(plan, inputs := arguments.arrays_for(plan), arguments.foreign)
        ctx.spec, ctx.kernel = spec, plan.instance.backward
        ctx.literals = {
            name: array for name, array in zip(arguments.tensors, inputs, strict=True) if name in spec.values
        }
        named = zip(plan.outputs, results, strict=True)
        saved = {tensor.name: result for (tensor, _), result in named if tensor.name in ctx.kernel.parameters}
        ctx.names = (*spec.tensors, *saved)
        ctx.save_for_backward(*tensors, *saved.values())
        outputs = results[: len(spec.operator.outputs)]
        ctx.seeded = [output.is_floating_point() for output in outputs]
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        from akg.runtime.torch_operators import gradients_by_operator, spread
        from akg.runtime.torch_tensors import must_be_recorded

        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        seeds = [gradient if is_seeded else None for gradient, is_seeded in zip(gradients, ctx.seeded, strict=True)]
        given = [seed for seed in seeds if seed is not None]
        # A gradient of this gradient needs the saved values as functions of the inputs, so they are computed anew.
        if must_be_recorded([*saved, *given]) or torch._C._functorch.is_legacy_batchedtensor(given[0]):
            return None, *gradients_by_operator(ctx.spec, saved[: len(wanted)], wanted, seeds)
        arguments = ctx.literals | dict(zip(ctx.names, saved, strict=True))
        arguments |= dict(zip(list(ctx.kernel.parameters)[-len(given) :], given, strict=True))
        with threads:
            found = ctx.kernel.run((), arguments)
        return None, *spread(found if isinstance(found, tuple) else [found], wanted)
