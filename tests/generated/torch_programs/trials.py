"""A compiled program against eager PyTorch."""

import warnings
from functools import partial

import torch
from generated.rounding import differences
from generated.torch_programs.running import as_arrays, run, run_eagerly


class FaultOfPyTorch(UserWarning):
    """The program goes wrong in the same places without akg."""


def akg_options(program):
    """The options of the backend under test."""
    return {"strict": True, "freeze": program.freeze}


def faults(program, backend, options=None):
    """What differs from eager PyTorch, by its place."""
    torch.compiler.reset()
    model, found = program.model(), {}
    compiled = torch.compile(model, backend=backend, dynamic=program.dynamic, fullgraph=True, options=options or None)
    for number, call in enumerate(program.calls):
        try:
            got = as_arrays(run(program, model, compiled, call))
        except Exception as error:
            return found | {f"call {number}, {type(error).__name__}": str(error)}
        wrong = differences(got, run_eagerly(program, call), partial(run_eagerly, program, call))
        found |= {f"call {number}, {name}": text for name, text in wrong.items()}
    for number, call in enumerate(program.failing_calls, len(program.calls)):
        try:
            run(program, model, compiled, call)
        except (IndexError, RuntimeError):
            continue
        found[f"call {number}"] = "an index is out of range, but there was no error"
    return found


def check(program, backend="akg"):
    """Fails on a fault of the backend's, and warns of one that PyTorch's own tracing has too."""
    if found := faults(program, backend, akg_options(program) if backend == "akg" else None):
        report = "\n".join(f"{place}: {text}" for place, text in found.items())
        shared = faults(program, "aot_eager")
        if found.keys() - shared.keys():
            also = "".join(f"\naot_eager fails too at {place}" for place in shared)
            raise AssertionError(f"{report}{also}\n\n{program}")
        warnings.warn(f"{report[:300]}\n{program.source()}", FaultOfPyTorch, stacklevel=2)
