"""Turns a Module into kernels that the vendor's compiler has accepted, and the description of their launches."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from akg.backends.api import Artifact
from akg.backends.npu import vendor
from akg.backends.npu.chip import CHIP, CUBE_CORES, VECTOR_CORES
from akg.backends.npu.codegen.frame import Limits, Unsupported, pitch
from akg.backends.npu.codegen.kernels import MlirFunction, emit_kernel
from akg.backends.signature import write_term
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import Expression, value_of
from akg.dsl.ir.index import index, least, volume
from akg.dsl.ir.kernel import For, If, Kernel, Module, Step, steps_in
from akg.dsl.ir.printer import format_tensor
from akg.dsl.ir.ranges import Ranges, is_pure
from akg.dsl.ir.traversal import tree_size
from akg.dsl.target import Target

_LARGEST_ON_HOST = 100_000  # nodes; a build spells out what the host evaluates in full

_FEWEST_POINTS = 16


class Crowded(Exception):
    """A kernel's buffers leave too little of UB, so the scheduler should make smaller tiles."""


class Builder:
    """With `patient`, a kernel whose buffers don't fit raises Crowded rather than moving them to global memory."""

    def __init__(self, module: Module, target: Target, symbol: str, points: int, patient: bool) -> None:
        self.module, self.target, self.symbol = module, target, symbol
        self.points, self.patient = points, patient
        self.files: dict[str, bytes] = {}
        self.notes: list[str] = []
        self.temporaries = {buffer.tensor: volume(buffer.tensor.shape) for buffer in module.buffers}
        self.kernels = 0

    def artifact(self) -> Artifact:
        steps = self._steps(self.module.steps, Ranges())
        temporaries = [
            {"name": tensor.name, "type": str(tensor.type), "elements": write_term(value_of(elements))}
            for tensor, elements in self.temporaries.items()
        ]
        sources = [f"{self.symbol}.{n}.mlir" for n in range(self.kernels)]
        launches = {"chip": CHIP, "sources": sources, "temporaries": temporaries, "steps": steps}
        self.files[f"{self.symbol}.launch.json"] = json.dumps(launches, indent=1).encode()
        self.notes += [
            f"{format_tensor(buffer.tensor)}: global memory, between kernels" for buffer in self.module.buffers
        ]
        return Artifact(
            self.symbol, self.module.interface, self.files, {"target": self.target.name, "notes": self.notes}
        )

    def _steps(self, steps: Sequence[Step], ranges: Ranges) -> list[dict[str, Any]]:
        return [self._step(step, ranges) for step in steps if any(isinstance(s, Kernel) for s in steps_in([step]))]

    def _step(self, step: Step, ranges: Ranges) -> dict[str, Any]:
        match step:
            case For(axis, body):
                extent = _on_host(value_of(axis.extent), step)
                return {"for": axis.symbol.name, "extent": extent, "body": self._steps(body, ranges.inside([axis]))}
            case If(condition, then, otherwise):
                arms = {"then": self._steps(then, ranges), "else": self._steps(otherwise, ranges)}
                return {"if": _on_host(condition, step), **arms}
        assert isinstance(step, Kernel)
        return self._launch(step, ranges)

    def _launch(self, kernel: Kernel, ranges: Ranges) -> dict[str, Any]:
        function, compiled = self._compile(kernel, ranges)
        frame, stem = function.frame, f"{self.symbol}.{self.kernels}"
        self.kernels += 1
        self.files |= {f"{stem}.mlir": function.text.encode(), f"{stem}.hivm.mlir": compiled.lowered.encode()}
        self.files |= {f"{stem}.o": compiled.binary} if compiled.binary else {}
        self.temporaries |= {t: pitch(t) * VECTOR_CORES for t in frame.private if t in frame.tensors}
        cores = CUBE_CORES if frame.uses_cube else VECTOR_CORES
        blocks = least(function.tasks, cores) if is_pure(function.tasks) else index(cores)
        places = [
            f"{format_tensor(b.tensor)}: {'UB' if b.tensor in frame.resident else 'global memory, one for each core'}"
            for b in kernel.buffers
        ]
        self.notes.append(f"{function.name} ({kernel.name}): {function.tasks} tasks on {blocks} cores")
        self.notes += [f"  {line}" for line in dict.fromkeys(frame.notes + places)]
        return {
            "kernel": function.name,
            "blocks": write_term(value_of(blocks)),
            "task_type": compiled.host_number("task_type"),
            "workspace_bytes": compiled.host_number("workspace_shape"),
            "tensors": [tensor.name for tensor in frame.tensors],
            "scalars": [{"type": str(value.type), "value": write_term(value)} for value in frame.scalars],
        }

    def _compile(self, kernel: Kernel, ranges: Ranges) -> tuple[MlirFunction, vendor.Compiled]:
        """Our estimate of UB runs low, so shrink the chunks until they fit. Fewer lanes may cure any other refusal."""
        limits, name = Limits(self.points), f"{self.symbol}_{self.kernels}"
        while True:
            try:
                function = emit_kernel(kernel, name, self.module.interface, ranges, limits)
                return function, vendor.compile_kernel(function.text)
            except Unsupported as construct:
                raise CompileError.at(kernel.span, f"the NPU cannot compute {construct}") from None
            except vendor.TooSlow as refusal:
                cause = f"Huawei's compiler cannot take the kernel that computes {kernel.name}: {refusal}"
                raise CompileError.at(kernel.span, cause, "fuse less of it, as with `fuse=False`") from None
            except vendor.Refused as refusal:
                if isinstance(refusal, vendor.Overflow) and limits.points > _FEWEST_POINTS:
                    if self.patient and function.frame.resident:
                        raise Crowded from None
                    fewer = limits.points >> max(1, math.ceil(math.log2(refusal.excess)))
                    limits = replace(limits, points=max(fewer, _FEWEST_POINTS))
                elif limits.lanes > 1:
                    limits = replace(limits, lanes=limits.lanes // 2)
                else:
                    cause = f"Huawei's compiler cannot take the kernel that computes {kernel.name}: {refusal}"
                    raise CompileError.at(kernel.span, cause) from None


def _on_host(value: Expression, step: Step) -> Any:
    span = next((inner.span for inner in steps_in([step]) if isinstance(inner, Kernel)), None)
    if tree_size(value) > _LARGEST_ON_HOST:
        raise CompileError.at(span, f"a bound or condition here is longer than the limit of {_LARGEST_ON_HOST} terms")
    try:
        return write_term(value)
    except ValueError:
        raise CompileError.at(span, "the NPU cannot run a loop of kernels whose bounds come from data") from None
