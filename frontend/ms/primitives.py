"""MindSpore's side of a custom operator: the primitive that calls its library, and its gradient."""

from __future__ import annotations

import importlib.util
import sys
from itertools import compress, count
from typing import Any

import mindspore

from akg.compiler.files import write_atomically
from akg.dsl.errors import CallError, CompileError
from akg.ms.libraries import CustomLibrary, backward_library
from akg.runtime.operators import Operator

_numbers = count()


def primitive_of(library: CustomLibrary, bprop: Any = None) -> Any:
    shapes = tuple(shape for _, shape in library.outputs)
    types = tuple(getattr(mindspore, type) for type, _ in library.outputs)
    described = (shapes, types) if len(shapes) > 1 else (shapes[0], types[0])
    return mindspore.ops.Custom(f"{library.path}:{library.function}", *described, "aot", bprop=bprop)


def gradient_rule(operator: Operator, forward: CustomLibrary, arguments: dict[str, Any]) -> Any:
    """Graph mode compiles this function from its source, and counts its parameters. So it is written to a file."""
    inputs = [f"x{position}" for position in range(len(forward.inputs))]
    try:
        library, wanted, seeded = backward_library(operator, forward, arguments)
    except (CallError, CompileError) as error:
        backward, body = None, [f"raise RuntimeError({str(error)!r})"]
    else:
        seeds, found = compress(_items("arrived", len(seeded)), seeded), iter(_items("found", sum(wanted)))
        gradients = [
            next(found) if is_wanted else f"zeros_like({x})" for x, is_wanted in zip(inputs, wanted, strict=True)
        ]
        backward = primitive_of(library)
        body = [f"found = backward({', '.join([*inputs, *seeds])})", f"return ({', '.join(gradients)},)"]
    # Two operators may have one forward, and yet declare different backwards.
    path = forward.path.with_name(f"gradients_{next(_numbers)}.py")
    write_atomically(path, "\n    ".join([f"def gradients({', '.join(inputs)}, outputs, arrived):", *body]).encode())
    spec = importlib.util.spec_from_file_location(f"akg_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    vars(module).update(backward=backward, zeros_like=mindspore.ops.zeros_like)
    spec.loader.exec_module(module)
    return module.gradients


def _items(name: str, length: int) -> list[str]:
    """MindSpore makes a tuple only of several tensors."""
    return [f"{name}[{position}]" for position in range(length)] if length > 1 else [name]
