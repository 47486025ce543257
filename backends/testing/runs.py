"""Runs a Program on a backend and on the reference, and compares all that they give."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from akg.backends.api import Backend, Executable, Fault, check_types
from akg.backends.reference import Interpreted
from akg.backends.testing.cases import Case
from akg.backends.testing.guards import guarded
from akg.dsl.check import TensorSpec, fusion_rules_of, kernels_of, load_text, specialise
from akg.dsl.errors import CompileError
from akg.dsl.ir.dtypes import DTYPES, TYPES
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.index import Symbol
from akg.dsl.ir.program import Interface, Program
from akg.dsl.ir.types import Type
from akg.dsl.options import Options
from akg.dsl.reference import evaluate_on_sizes
from akg.dsl.target import EXTENSIONS, Target
from akg.dsl.transforms.extensions import lower_extensions

Arrays = Mapping[str, NDArray[Any]]
Sizes = Mapping[str, int]
_UNWRITTEN = 0x5B  # fills outputs beforehand: as any type, a value that no result is likely to have


@dataclass(frozen=True)
class Device:
    """Moves arrays to and from an Executable that does not take NumPy's."""

    upload: Callable[[NDArray[Any]], Any]
    download: Callable[[Any], NDArray[Any]]


def check_case(
    case: Case, backend: Backend, target: Target, refuses: Collection[str] = (), device: Device | None = None
) -> None:
    """Raises AssertionError unless the backend gives the reference's results, or refuses as it has declared."""
    unit = load_text(case.source, f"{case.name}.akg")
    [kernel] = kernels_of(unit)
    program = specialise(kernel.operator, kernel.arguments)
    if not case.dynamic:
        inputs = [p.tensor for p in program.interface.parameters if p.role != "out"]
        program = specialise(kernel.operator, {t.name: TensorSpec(t.type, shape_of(t, case.sizes[0])) for t in inputs})
    needs = {case.name, *case.needs, *(parameter.tensor.type for parameter in program.interface.parameters)}
    declared = needs & {*refuses, *(set(Type) - set(target.types)), *(set(EXTENSIONS) - set(target.extensions))}
    options = Options(rules=fusion_rules_of(unit))
    try:
        check_types(program, target)
        artifact = backend.compile(lower_extensions(program, target), target, options, "akg_case")
    except CompileError as error:
        if declared:
            return
        raise AssertionError(f"refused, though none of {sorted(case.needs)} is in `refuses`:\n{error}") from error
    if declared:
        raise AssertionError(f"{target.name} declares that it lacks {', '.join(sorted(declared))}, but compiled this")
    executable, random = backend.load(artifact), np.random.default_rng(0)
    for sizes in case.sizes:
        inputs = [p.tensor for p in program.interface.parameters if p.role != "out"]
        arguments = {tensor.name: case.argument(tensor, shape_of(tensor, sizes), sizes, random) for tensor in inputs}
        try:
            compare_runs(executable, program, arguments, sizes, case.ulps, case.is_summed, device)
        except AssertionError as error:
            raise AssertionError(f"{error}\nwhere the sizes are {sizes}, in\n{case.source}") from None


def compare_runs(
    executable: Executable,
    program: Program,
    arguments: Arrays,
    sizes: Sizes,
    ulps: float = 0,
    is_summed: bool = False,
    device: Device | None = None,
) -> None:
    """Runs twice, with guard pages after the arguments and then before them, on one thread and then on several."""
    wanted = run(Interpreted(program), program.interface, arguments, sizes)
    for at_end, threads in ((True, 1), (False, 2)):
        got = run(executable, program.interface, arguments, sizes, at_end, threads, device)
        compare_outcomes(got, wanted, ulps, is_summed)


def run(
    executable: Executable,
    interface: Interface,
    arguments: Arrays,
    sizes: Sizes,
    at_end: bool = True,
    threads: int = 1,
    device: Device | None = None,
) -> Arrays | Fault:
    """Gives every parameter's final contents by name, or the Fault. `arguments` stay as they are."""
    arrays = {}
    for parameter in interface.parameters:
        tensor = parameter.tensor
        array = _unwritten(tensor, sizes) if parameter.role == "out" else arguments[tensor.name]
        arrays[tensor.name] = device.upload(array.copy()) if device else guarded(array, at_end, parameter.role != "in")
    fault = executable.run(list(arrays.values()), [sizes[size.name] for size in interface.sizes], threads)
    return fault or {name: device.download(array) if device else array for name, array in arrays.items()}


def compare_outcomes(got: Arrays | Fault, wanted: Arrays | Fault, ulps: float = 0, is_summed: bool = False) -> None:
    """Floats may be off by `ulps` in the last place: of each element, or if `is_summed` of the largest one."""
    if isinstance(got, tuple) or isinstance(wanted, tuple):
        if not (isinstance(got, tuple) and isinstance(wanted, tuple) and got == wanted):
            told = [outcome if isinstance(outcome, tuple) else "no fault" for outcome in (got, wanted)]
            raise AssertionError(f"the call gave {told[0]}, but should give {told[1]}")
        return
    for name, array in wanted.items():
        if (wrong := ~_agree(got[name], array, ulps, is_summed)).any():
            first = tuple(np.argwhere(wrong)[0].tolist())
            raise AssertionError(
                f"{name}{list(first)} is {got[name][first]}, but should be {array[first]}"
                f" ({wrong.sum()} of {wrong.size} differ)"
            )


def shape_of(tensor: Tensor, sizes: Sizes) -> tuple[int, ...]:
    values = {Symbol(name): size for name, size in sizes.items()}
    return tuple(evaluate_on_sizes(size, values) for size in tensor.shape)


def _unwritten(tensor: Tensor, sizes: Sizes) -> NDArray[Any]:
    shape = shape_of(tensor, sizes)
    return np.full(math.prod(shape) * tensor.type.bytes, _UNWRITTEN, np.uint8).view(DTYPES[tensor.type]).reshape(shape)


def _agree(got: NDArray[Any], wanted: NDArray[Any], ulps: float, is_summed: bool) -> NDArray[np.bool_]:
    type = TYPES[wanted.dtype]
    if not type.is_float:  # by their bits, since NumPy takes any byte but 0 for `True`
        return np.asarray(got.view(f"u{type.bytes}") == wanted.view(f"u{type.bytes}"))
    limits = ml_dtypes.finfo(wanted.dtype)  # type: ignore[no-untyped-call]
    ulps = min(ulps, 1) if type.is_half else ulps  # they are computed wider, and rounded once
    with np.errstate(all="ignore"):
        got, wanted = got.astype(np.float64), wanted.astype(np.float64)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if is_summed else 0
        floor = max(float(limits.smallest_subnormal), float(limits.eps) * scale)
        return np.asarray(np.isclose(got, wanted, ulps * float(limits.eps), ulps * floor, equal_nan=True))
