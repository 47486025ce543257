"""Running a compiled instance on arrays of known shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

from akg.backends.api import Artifact, Backend
from akg.compiler.lock import compiling
from akg.compiler.shapes import Shape, check_sizes, inputs_of, shape_of, solve_sizes
from akg.dsl.errors import BoundsError, CallError, Diagnostic
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.program import Interface
from akg.runtime.arrays import check_writable, densified, element_type, overlap
from akg.runtime.weights import WeightedExecutable


class Instance:
    """A loaded Artifact. Its first inputs may be given here, as `weights`, and then its interface lacks them."""

    backward: Any = None  # of a training step's forward: the KernelFunction that goes with it

    def __init__(self, artifact: Artifact, backend: Backend, weights: Sequence[Any] = ()) -> None:
        self.artifact, self.weights = artifact, weights
        self.interface = replace(artifact.interface, parameters=artifact.interface.parameters[len(weights) :])
        with compiling(artifact.interface.name):
            self.loaded = backend.load(artifact)
        self.executable = WeightedExecutable(self.loaded, weights) if weights else self.loaded


class Plan:
    """All that is the same for every call of an Instance with these shapes. Raises CallError if they don't fit it."""

    def __init__(self, instance: Instance, shapes: Sequence[Shape], threads: int) -> None:
        self.interface, self.executable, self.threads = instance.interface, instance.executable, threads
        self.instance = instance
        parameters = self.interface.parameters
        sizes = solve_sizes(self.interface, shapes)
        check_sizes(self.interface, sizes)
        self.sizes = tuple(sizes[symbol] for symbol in self.interface.sizes)
        self.inputs = inputs_of(self.interface)
        self.outputs = [(p.tensor, shape_of(p.tensor, sizes)) for p in parameters if p.role == "out"]
        self.output_layouts = [(shape, DTYPES[tensor.type]) for tensor, shape in self.outputs]
        self.updated = [position for position, p in enumerate(parameters) if p.role == "inout"]
        self.fail = Failure(self.interface)
        self.fast = self.executable.fast_path(self.sizes, threads, self.fail)

    def run(self, inputs: Sequence[Any], out: Sequence[Any] | None = None) -> Any:
        """Gives None, the one output or a tuple of them. The inputs have the right types and shapes."""
        if self.fast and out is None and (result := self.fast(*inputs)) is not NotImplemented:
            return result
        if out is not None:
            self._check_out(out)
        outputs = self._run_slowly(inputs, out or (), ())
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def fill(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Runs with outputs that the caller has just allocated, as `output_layouts` describes them."""
        if not self._fast_fill or self._fast_fill(*inputs, *outputs) is NotImplemented:
            self._run_slowly(inputs, (), outputs)

    @cached_property
    def _fast_fill(self) -> Callable[..., Any] | None:
        return self.executable.fast_path_with_outputs(self.sizes, self.threads, self.fail)

    def _run_slowly(self, inputs: Sequence[Any], out: Sequence[Any], fresh: Sequence[Any]) -> list[Any]:
        """Copies what the kernel cannot take as it is. Outputs go to `out`, or to `fresh`, or else to new arrays."""
        given = [*inputs, *out]
        written = [*self.updated, *range(len(inputs), len(given))]
        self._check_written(given, written)
        arrays = [
            densified(array, tensor.type, self.executable.reads_unaligned and position not in self.updated)
            for position, (array, tensor) in enumerate(zip(inputs, self.inputs, strict=True))
        ]
        for number, (tensor, shape) in enumerate(self.outputs):
            if fresh:
                arrays.append(fresh[number])
            # An output that overlaps an input is computed elsewhere, so that every input is read first.
            elif out and not any(overlap(out[number], array) for array in arrays):
                arrays.append(densified(out[number], tensor.type))
            else:
                arrays.append(self.executable.allocate_beside(arrays, shape, DTYPES[tensor.type]))
        if fault := self.executable.run(arrays, self.sizes, self.threads):
            self.fail(*fault)
        for position in written:
            if arrays[position] is not given[position]:
                given[position][...] = arrays[position]
        return arrays[len(inputs) :]

    def _check_out(self, out: Sequence[Any]) -> None:
        if len(out) != len(self.outputs):
            raise CallError(f"{self.interface.name} has {len(self.outputs)} outputs, but out= holds {len(out)}")
        for array, (tensor, shape) in zip(out, self.outputs, strict=True):
            if (type := element_type("out=", array)) is not tensor.type or tuple(array.shape) != shape:
                raise CallError(
                    f"{self.interface.name}: {tensor.name} is {tensor.type}{list(shape)}, "
                    f"but out= gives {type}{list(array.shape)}"
                )

    def _check_written(self, given: Sequence[Any], written: Sequence[int]) -> None:
        parameters = self.interface.parameters
        for position in written:
            name = parameters[position].tensor.name
            check_writable(f"{self.interface.name}: {name}", given[position])
            for other in range(len(given)) if position in self.updated else written:
                if other != position and overlap(given[position], given[other]):
                    raise CallError(
                        f"{self.interface.name}: {name} is written to, but overlaps {parameters[other].tensor.name}"
                    )


class Failure:
    """Turns a Fault into an error. Native code holds this, so it must not refer back to the Plan."""

    def __init__(self, interface: Interface) -> None:
        self.sites = interface.sites

    def __call__(self, number: int, index: int, size: int) -> NoReturn:
        raise BoundsError(self.message(number, index, size))

    def message(self, number: int, index: int | str, size: int | str) -> str:
        site = self.sites[number]
        cause = f"index {index} is out of range for dimension {site.dimension} of {site.tensor}, whose size is {size}"
        if site.dimension < 0:
            highest = size - 1 if isinstance(size, int) else f"{size} - 1"
            cause = site.tensor.replace("{index}", str(index)).replace("{highest}", str(highest))
        return str(Diagnostic(site.span, cause))
