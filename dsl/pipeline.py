"""Every pass, in order."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from akg.dsl.analysis.policy import Policy
from akg.dsl.budget import LOCK
from akg.dsl.ir.kernel import Module
from akg.dsl.ir.program import Parameter, Program
from akg.dsl.ir.verifier import verify_module, verify_program
from akg.dsl.options import Options
from akg.dsl.quantised.narrowing import narrow_products
from akg.dsl.schedule.blocks import group_and_lower
from akg.dsl.schedule.memory import plan_workspace
from akg.dsl.schedule.planner import Planner
from akg.dsl.schedule.workspace_limit import check_workspace_limit
from akg.dsl.target import Target
from akg.dsl.trace import Trace
from akg.dsl.transforms.arithmetic import form_fmas, unroll_windows, use_reciprocals
from akg.dsl.transforms.boxes import box_row_groups, box_triangles
from akg.dsl.transforms.channel_groups import split_channel_groups
from akg.dsl.transforms.extensions import choose_for_target, lower_extensions
from akg.dsl.transforms.inlining import inline_producers
from akg.dsl.transforms.normalise import canonicalise, read_before_writing, separate_reductions
from akg.dsl.transforms.normalisers import defer_normalisers
from akg.dsl.transforms.padding import pad_windows
from akg.dsl.transforms.pivots import block_pivot_steps
from akg.dsl.transforms.scatters import parallelise_scatters
from akg.dsl.transforms.slices import loop_over_data_extents, name_slice_bounds
from akg.dsl.transforms.steering import simplify_control_flow
from akg.dsl.transforms.values import (
    adopt_outputs,
    adopt_transposed_outputs,
    drop_dead_code,
    eliminate_common_subexpressions,
    forward_results,
    rename_to_ssa,
)
from akg.dsl.weights.epilogues import merge_epilogues
from akg.dsl.weights.folding import find_constants, fold_constants, hoist_constants
from akg.dsl.weights.layouts import apply_layouts, choose_layouts
from akg.dsl.weights.packing import pack_weights
from akg.dsl.weights.recipes import Recipe


def compile_program(program: Program, target: Target, options: Options, trace: Trace | None = None) -> Module:
    trace = trace or Trace()
    with LOCK:
        program = trace("program", verify_program(program))
        program = simplify_control_flow(lower_extensions(program, target))
        if target.matrix and target.matrix.filters:
            program = trace("boxes", box_row_groups(box_triangles(name_slice_bounds(program))))
        program = loop_over_data_extents(normalise(program, trace))
        if (narrowed := narrow_products(program, target.matrix)) is not program:
            program = trace("dot-products", normalise(narrowed))
        if target.matrix and target.matrix.filters:
            program = trace("channel-groups", split_channel_groups(program))
            program = trace("padding", pad_windows(program))
            program = trace("pivots", program if options.round_each else block_pivot_steps(program))
        program = trace("scatters", program if options.round_each else parallelise_scatters(program, target))

        # Rules name the statements as they stand here, before any is unrolled or inlined.
        policy = Policy(program, options, target.name, trace)
        program = trace("unroll", unroll_windows(program))
        program = trace("inline-once", inline_producers(program, policy, target, repeating=False))
        program = trace("inline-repeated", inline_producers(program, policy, target, repeating=True))
        program = trace("inline", drop_dead_code(program))
        # Before FMAs and reciprocals, which hide the masks that the planner looks for.
        planner = Planner(program, target, options)
        program = trace("reciprocals", program if options.round_each else use_reciprocals(program))
        program = trace("arithmetic", program if options.round_each else form_fmas(program))

        module = trace("lower", group_and_lower(program, policy, planner))
        module = trace("kernels", plan_workspace(module))
        return verify_module(check_workspace_limit(module))


def normalise(program: Program, trace: Trace | None = None) -> Program:
    trace = trace or Trace()
    program = trace("canonicalise", canonicalise(program))
    program = trace("rename", rename_to_ssa(program))
    program = trace("dead-code", drop_dead_code(program))
    # Before copies are added to protect reads, since a result that is computed in place may need one.
    program = trace("forward", forward_results(program))
    program = trace("protect-reads", read_before_writing(program))
    program = trace("reductions", separate_reductions(program))
    program = trace("cse", eliminate_common_subexpressions(program))
    program = trace("normalisers", defer_normalisers(program))
    program = trace("dead-code-after-cse", drop_dead_code(program))
    return trace("normalise", adopt_transposed_outputs(adopt_outputs(program)))


def prepare_weights(program: Program, names: Collection[str], target: Target) -> tuple[Program, tuple[Recipe, ...]]:
    """Takes the named inputs as constants. The new Program starts with an input for each Recipe, in their place."""
    weights = [parameter.tensor for parameter in program.interface.parameters if parameter.tensor.name in names]
    others = [parameter for parameter in program.interface.parameters if parameter.tensor.name not in names]
    unit = target.matrix if target.matrix and (target.matrix.packs or target.matrix.stages) else None
    with LOCK:
        program = normalise(choose_for_target(program, target))
    program = narrow_products(program, unit, find_constants(program, weights))
    program = split_channel_groups(program) if unit and unit.filters else program
    program = merge_epilogues(program, weights)
    program = hoist_constants(program, weights)
    program, constants = fold_constants(program, weights)
    layouts = choose_layouts(program, constants, unit) if unit else {}
    program = apply_layouts(program, {tensor: each for tensor, each in layouts.items() if tensor not in constants})
    program, stored = pack_weights(program, constants, layouts, unit)

    recipes = [Recipe.of(constants[t].sources, constants[t].statements, layout) for t, layout in stored.values()]
    interface = replace(program.interface, parameters=(*(Parameter(tensor, "in") for tensor in stored), *others))
    return verify_program(replace(program, interface=interface)), tuple(recipes)
