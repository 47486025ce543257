"""From `.akg` text to checked Programs.

    unit = load_file("layers.akg")      # or load_text(text), or load_library()
    diagnostics = check(unit)           # errors and warnings
    program = specialise(unit.operators["rms_scale"], {"x": TensorSpec(Type.F32, ("B", 64)), "gain": ..., "eps": 1e-5})

Loading
    `load_file(path)`, `load_text(text, name="<text>")` and `load_library()` give a SourceUnit. Each also takes `rules=`
    (paths of files whose rules are in force too) and `libraries=` (directories of further library files). Loading only
    parses, and never raises for an error in the input, not even a missing file: `check` reports it, and `specialise`
    raises it.

A SourceUnit
    `operators`: the file's own, by name; the library's are parsed as they are looked up.
    `kernels_of(unit)`: its `kernel` lines, then the operators that are their own kernels.
    `examples_of(unit)`: its `example` lines.
    `fusion_rules_of(unit)`: every `fuse` and `split` rule in force, the library's included, ready for `Options.rules`.
    `files`: the paths of all that it depends on (itself, its imports, the rule files and the library).
    `fingerprint`: a hash of the text of all those, for a cache's key.

A DeclaredOperator has a `name`, `doc`, `span`, `signature` (text), and `parameters` and `outputs`, which are
DeclaredParameters. A KernelInstance is an operator with TensorSpecs and attributes for its arguments. An
ExampleInstance is an operator with arrays and attributes, and an `expected` array for each `inout` and each output.

Calling an operator
    `operator.bind(positional, named)` names the arguments of a Python call.
    `convert_literals(operator, arguments)` gives an array, by name, for each tensor that was given as a list or a
    number; the other tensors are described by TensorSpecs.
    `specialise(operator, arguments, guarded=(), name=None, on_rewrite=None, on_miss=None)` gives the Program. Its
    interface lists the tensors that were passed, in the order of their declaration, then the outputs. `guarded` names
    the dynamic sizes that the compiler chose itself: what cannot be proven for all their values becomes a
    requirement, not an error.
    `on_rewrite(rule_name, span)` is called for each rewrite that fires, and `on_miss(rule_name, span, reason)` for each
    that matches but does not.
    For a KernelInstance, that is `specialise(kernel.operator, kernel.arguments, name=kernel.name)`.

Arguments that do not fit raise a CallError, and errors in the source a CompileError.
"""

from akg.dsl.check.checker import check
from akg.dsl.elaborate.fusion_rules import fusion_rules_of
from akg.dsl.elaborate.instances import ExampleInstance, KernelInstance, examples_of, kernels_of
from akg.dsl.elaborate.specialise import specialise
from akg.dsl.sema.arguments import Argument, TensorSpec
from akg.dsl.sema.literals import convert_literals
from akg.dsl.sema.loading import load_file, load_library, load_text
from akg.dsl.sema.parameters import DeclaredParameter
from akg.dsl.sema.units import DeclaredOperator, SourceUnit

__all__ = [
    "Argument",
    "DeclaredOperator",
    "DeclaredParameter",
    "ExampleInstance",
    "KernelInstance",
    "SourceUnit",
    "TensorSpec",
    "check",
    "convert_literals",
    "examples_of",
    "fusion_rules_of",
    "kernels_of",
    "load_file",
    "load_library",
    "load_text",
    "specialise",
]
