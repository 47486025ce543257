"""Every pass, in order."""

from __future__ import annotations

from collections.abc import Iterator

from akg.dsl.budget import LOCK
from akg.dsl.fusion.arithmetic import contract_products, unroll_windows, use_reciprocals
from akg.dsl.fusion.grouping import group_statements
from akg.dsl.fusion.inlining import inline_producers
from akg.dsl.fusion.normalise import canonicalise, read_before_writing, separate_reductions
from akg.dsl.fusion.policy import Policy
from akg.dsl.fusion.values import Usage, adopt_outputs, drop_dead_code, forward_results, name_versions, share_values
from akg.dsl.ir.kernel import For, If, Module, Step
from akg.dsl.ir.program import Branch, Loop, Program
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import Block
from akg.dsl.ir.verifier import verify_module, verify_program
from akg.dsl.options import Options
from akg.dsl.schedule.lowering import lower_plan
from akg.dsl.schedule.memory import place
from akg.dsl.schedule.nests import is_nest
from akg.dsl.schedule.planner import Plan, Planner
from akg.dsl.schedule.room import require_room
from akg.dsl.schedule.sequential import lower_nest
from akg.dsl.target import Target
from akg.dsl.trace import Trace


def compile_program(program: Program, target: Target, options: Options, trace: Trace | None = None) -> Module:
    trace = trace or Trace()
    with LOCK:
        program = trace("program", verify_program(program))
        program = trace("normalise", normalise(program))

        # Rules name the statements as they stand here, before any is unrolled or inlined.
        policy = Policy(program, options, target.name, trace)
        program = unroll_windows(program)
        program = inline_producers(program, policy, target, repeating=False)
        program = trace("inline", drop_dead_code(inline_producers(program, policy, target, repeating=True)))
        # Before FMAs and reciprocals, which hide the masks that the planner looks for.
        planner = Planner(program, target, options)
        program = trace("arithmetic", program if options.round_each else contract_products(use_reciprocals(program)))

        steps = tuple(_schedule(program.body, Ranges(), Usage(program), policy, planner))
        placed = {buffer.tensor for each in trace.kernels for buffer in each.kernel.buffers}
        buffers, workspace = place(steps, placed | {parameter.tensor for parameter in program.interface.parameters})
        return trace("kernels", verify_module(require_room(Module(program.interface, buffers, workspace, steps))))


def normalise(program: Program) -> Program:
    program = name_versions(canonicalise(program))
    # Before copies are added to protect reads, since a result that is computed in place may need one.
    program = forward_results(drop_dead_code(program))
    program = separate_reductions(read_before_writing(program))
    return adopt_outputs(drop_dead_code(share_values(program)))


def _schedule(block: Block, ranges: Ranges, usage: Usage, policy: Policy, planner: Planner) -> Iterator[Step]:
    """Groups are tiled, nests go to isl whole, and any other loop or branch stays around its own kernels."""
    for item in group_statements(block, usage, policy, planner):
        match item:
            case Plan():
                yield from lower_plan(item, planner, ranges, policy.trace)
            case Loop(axis, body) if not is_nest(item):
                yield For(axis, tuple(_schedule(body, ranges.inside([axis]), usage, policy, planner)))
            case Branch(condition, then, otherwise):
                yield If(
                    condition, *(tuple(_schedule(arm, ranges, usage, policy, planner)) for arm in (then, otherwise))
                )
            case _:
                yield from lower_nest(item, planner, ranges, policy.trace)
