"""An instance of an operator as a library with the interface of MindSpore's `ops.Custom`."""

from __future__ import annotations

import functools
import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from akg.backends.cpu.machine import compile_object
from akg.backends.cpu.runtime import launch
from akg.backends.cpu.targets import find_target
from akg.compiler.compilation import check_runs_here
from akg.compiler.files import digest, sha256, write_atomically
from akg.compiler.lock import compiling
from akg.dsl.errors import CallError
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.index import evaluate
from akg.ms.entries import Spec, custom_entry
from akg.ms.linking import link
from akg.runtime.call_specs import CallSpec
from akg.runtime.operators import Operator

_DTYPES = {dtype.name: dtype for dtype in map(np.dtype, DTYPES.values())}


@dataclass(frozen=True)
class CustomLibrary:
    path: Path  # it lasts as long as this process
    function: str
    outputs: list[Spec]
    inputs: dict[str, Spec]


def custom_library(operator: Operator, /, *positional: Any, **named: Any) -> CustomLibrary:
    """Of a tensor among the arguments, only the type and the shape are read."""
    if not isinstance(operator, Operator):
        raise CallError(f"custom takes an op from akg.load or akg.ops, not {operator!r}")
    scope, target = operator.scope, operator.scope.provider.target
    if scope.provider.backend.name != "cpu":
        raise CallError(f"MindSpore can call only CPU kernels, but {operator.name} was loaded for {target.name}")
    if updated := [name for name, slot in operator.parameters.items() if slot.inout]:
        raise CallError(f"{operator.name} updates {updated[0]}, but ops.Custom may not change its inputs; return it")
    check_runs_here(scope.provider.backend, target)
    artifact = operator.compilation(*map(_stand_in, positional), **{k: _stand_in(v) for k, v in named.items()}).run()
    parameters, code = artifact.interface.parameters, artifact.files[f"{artifact.symbol}.o"]
    specs = [(np.dtype(DTYPES[p.tensor.type]).name, tuple(evaluate(n, {}) for n in p.tensor.shape)) for p in parameters]
    # MindSpore tells custom operators apart by their function's name.
    function = f"{artifact.symbol}_{digest(sha256(code), specs, scope.threads)[:16]}"
    if not (path := Path(_folder().name, f"{function}.so")).exists():
        with compiling(operator.name):
            wrapper = custom_entry(function, artifact.symbol, target, scope.threads, specs)
            write_atomically(path, link([code, wrapper], [str(_runtime())]))
    inputs = {p.tensor.name: spec for spec, p in zip(specs, parameters, strict=True) if p.role == "in"}
    return CustomLibrary(path, function, specs[len(inputs) :], inputs)


def backward_library(
    operator: Operator, forward: CustomLibrary, arguments: dict[str, Any]
) -> tuple[CustomLibrary, list[bool], list[bool]]:
    """For every float input. Also gives which inputs those are, and which outputs' gradients it takes."""
    wanted, seeded = (["float" in type for type, _ in specs] for specs in (forward.inputs.values(), forward.outputs))
    if not any(wanted):
        raise CallError(f"{operator.name} has no float input, so it has no gradient")
    values = {name: value for name, value in arguments.items() if name not in forward.inputs}
    spec = CallSpec(operator, tuple(forward.inputs), values).gradient(wanted, seeded)
    specs = [*forward.inputs.values(), *itertools.compress(forward.outputs, seeded)]
    tensors = [np.broadcast_to(np.zeros((), _DTYPES[type]), shape) for type, shape in specs]
    return custom_library(spec.operator, **spec.arguments(tensors)), wanted, seeded


def _stand_in(value: Any) -> Any:
    """For one of MindSpore's tensors, an array that takes no memory."""
    if isinstance(value, np.ndarray | np.generic) or not (hasattr(value, "shape") and hasattr(value, "dtype")):
        return value
    if (dtype := _DTYPES.get(str(value.dtype).lower())) is None:
        raise CallError(f"the element type {value.dtype} is none of {', '.join(_DTYPES)}")
    if not all(isinstance(size, int) and size >= 0 for size in value.shape):
        raise CallError(f"the shape {list(value.shape)} is dynamic, but a custom operator is compiled for fixed sizes")
    return np.broadcast_to(np.zeros((), dtype), tuple(value.shape))


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="akg-custom-")


@functools.cache
def _runtime() -> Path:
    """One library with the thread pool, which all the operators share. Its threads outlive a `dlclose`."""
    target, path = find_target("cpu"), Path(_folder().name, "libakgrt.so")
    code = compile_object(launch.runtime_unit(target, watch_forks=True), target, launch.IMPORTS)
    write_atomically(path, link([code], ["-pthread", "-Wl,-z,nodelete"]))
    return path
