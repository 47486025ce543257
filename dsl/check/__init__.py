"""From `.akg` text to checked Programs.

    unit = load_file("layers.akg")      # or load_text(text), or load_library()
    diagnostics = check(unit)           # errors and warnings
    program = specialise(unit.operators["rms_scale"], {"x": TensorSpec(Type.F32, ("B", 64)), "gain": ..., "eps": 1e-5})

Loading
    `load_file(path)`, `load_text(text, name="<text>")` and `load_library()` give a Unit. Each also takes `rules=`
    (paths of files whose rules are in force too) and `libraries=` (directories of further library files). Loading only
    parses, and never raises for a fault in the input, not even a missing file: `check` reports it, and `specialise`
    raises it.

A Unit
    `operators`: the file's own, by name; the library's are parsed as they are looked up.
    `kernels`: its `kernel` lines, then the operators that are their own kernels. `examples`: its `example` lines.
    `fusion_rules`: every `fuse` and `split` rule in force, the library's included, ready for `Options.rules`.
    `files`: the paths of all that it depends on (itself, its imports, the rule files and the library).
    `fingerprint`: a hash of the text of all those, for a cache's key.

An Operator has a `name`, `doc`, `span`, `signature` (text), `parameters` and `outputs`. Each is a Declared, with
a `name`, `kind` ("tensor" or "attribute"), `inout`, `optional` and `text`. A Kernel has a `name`, `operator`, `span`,
`doc` and `arguments` (TensorSpecs and attributes, by name). An Example has an `operator`, `span`, `arguments` (arrays
and attributes, by name) and `expected` (an array for each `inout` parameter, then for each output).

Calling an Operator
    `operator.bind(positional, named)` names the arguments of a Python call.
    `convert_literals(operator, arguments)` gives an array, by name, for each tensor that was given as a list or a
    number; the other tensors are described by TensorSpecs.
    `specialise(operator, arguments, guarded=(), name=None, on_rewrite=None)` gives the Program. Its interface lists the
    tensors that were passed, in the order of their declaration, then the outputs. `guarded` names the dynamic sizes
    that the compiler chose itself: what cannot be proven for all their values becomes a requirement, not an error.
    `on_rewrite(rule_name, span)` hears of each rewrite that fires.
    For a Kernel, that is `specialise(kernel.operator, kernel.arguments, name=kernel.name)`.

Arguments that do not fit raise a CallError, and faults in the source a CompileError.
"""

from akg.dsl.check.arguments import Argument, Attribute, TensorSpec
from akg.dsl.check.checker import check
from akg.dsl.check.instances import Example, Kernel
from akg.dsl.check.literals import convert_literals
from akg.dsl.check.loading import load_file, load_library, load_text
from akg.dsl.check.operator import Declared, Operator
from akg.dsl.check.specialise import specialise
from akg.dsl.check.unit import Unit

__all__ = [
    "Argument",
    "Attribute",
    "Declared",
    "Example",
    "Kernel",
    "Operator",
    "TensorSpec",
    "Unit",
    "check",
    "convert_literals",
    "load_file",
    "load_library",
    "load_text",
    "specialise",
]
