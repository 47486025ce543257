"""The passes on weights, in order."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from akg.dsl.budget import LOCK
from akg.dsl.ir.program import Parameter, Program
from akg.dsl.ir.verifier import verify_program
from akg.dsl.pipeline import normalise
from akg.dsl.target import Target
from akg.dsl.weights.epilogues import merge_epilogues
from akg.dsl.weights.folding import fold_constants, hoist_constants
from akg.dsl.weights.layouts import apply_layouts, choose_layouts
from akg.dsl.weights.packing import pack_weights
from akg.dsl.weights.recipes import Recipe


def prepare_weights(program: Program, names: Collection[str], target: Target) -> tuple[Program, tuple[Recipe, ...]]:
    """Takes the named inputs as constants. The new Program starts with an input for each Recipe, in their place."""
    weights = [parameter.tensor for parameter in program.interface.parameters if parameter.tensor.name in names]
    others = [parameter for parameter in program.interface.parameters if parameter.tensor.name not in names]
    unit = target.matrix if target.matrix and target.matrix.packs else None
    with LOCK:
        program = normalise(program)
    program = merge_epilogues(program, weights)
    program = hoist_constants(program, weights)
    program, constants = fold_constants(program, weights)
    layouts = choose_layouts(program, constants, unit) if unit else {}
    program = apply_layouts(program, {tensor: each for tensor, each in layouts.items() if tensor not in constants})
    program, stored = pack_weights(program, constants, layouts, unit)

    recipes = [Recipe.of(constants[t].sources, constants[t].statements, layout) for t, layout in stored.values()]
    interface = replace(program.interface, parameters=(*(Parameter(tensor, "in") for tensor in stored), *others))
    return verify_program(replace(program, interface=interface)), tuple(recipes)
