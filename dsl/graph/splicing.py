"""Makes a whole Program part of the one that is being built. Its proofs and its run-time checks come with it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from akg.dsl.elaborate.builder import ProgramBuilder
from akg.dsl.elaborate.specialise import widened_view
from akg.dsl.ir.expression import Expression, Load, cast
from akg.dsl.ir.index import Index, symbol
from akg.dsl.ir.program import Assign, Program
from akg.dsl.ir.renaming import Renaming
from akg.dsl.ir.statements import rewrite_statement
from akg.dsl.ir.traversal import Replacement
from akg.dsl.sema.values import Array


def splice(builder: ProgramBuilder, program: Program, inputs: Sequence[Array]) -> list[Array]:
    """Gives the outputs. The program has no `inout`, and each of its sizes stands alone in some input's shape."""
    interface, mark = program.interface, builder.step()
    parameters = [parameter for parameter in interface.parameters if parameter.role != "out"]
    sizes: Mapping[str, Index] = {
        str(size): given
        for parameter, array in zip(parameters, inputs, strict=True)
        for size, given in zip(parameter.tensor.shape, array.shape, strict=True)
    }
    renaming = Renaming(lambda name: f"{name}.@{mark}", lambda name: sizes.get(name) or symbol(f"{name}.@{mark}"))
    for requirement in interface.requirements:
        builder.require(renaming(requirement.condition), requirement.message)
    arrays = {renaming.tensor(parameter.tensor): array for parameter, array in zip(parameters, inputs, strict=True)}

    def read(node: Expression) -> Expression:
        if isinstance(node, Load) and node.tensor in arrays:
            return cast(arrays[node.tensor].at(node.subscripts), node.type)
        return node

    def renumbered(statement: Assign) -> Assign:
        """The calls in an origin have numbers that tell them from all others of a Program."""
        calls = tuple(replace(call, number=call.number + (mark << 32)) for call in statement.origin.calls)
        return replace(statement, origin=replace(statement.origin, calls=calls))

    reading = Replacement(read)
    builder.statements += [rewrite_statement(renaming.statement(each), reading, renumbered) for each in program.body]
    return [widened_view(renaming.tensor(each.tensor)) for each in interface.parameters if each.role != "in"]
