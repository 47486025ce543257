"""One Program for a whole batch of calls, as `vmap` needs it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from akg.dsl.ir.expression import Axis, Expression, Load, Tensor
from akg.dsl.ir.index import Index, Symbol
from akg.dsl.ir.program import Assign, Branch, Loop, Program, Statement
from akg.dsl.ir.statements import nested_statements, rewrite_statement, writes
from akg.dsl.ir.traversal import Replacement, loads


def batched(program: Program, inputs: Collection[str], size: Index) -> Program:
    """These inputs, and all that the program writes, get a leading dimension of this size."""
    interface, batch = program.interface, Axis(Symbol("@batch." + program.interface.name), size)
    growing = [p.tensor for p in interface.parameters if p.tensor.name in inputs or p.role != "in"]
    growing += [tensor for statement in program.body for tensor in writes(statement)]
    grown = {tensor: Tensor(tensor.name, tensor.type, (size, *tensor.shape)) for tensor in growing}

    def element(load: Load) -> Load:
        return Load(grown[load.tensor], (batch.index, *load.subscripts)) if load.tensor in grown else load

    # Where data steers, each call of the batch takes its own path.
    controls = [part for statement in nested_statements(program.body) for part in _controls(statement)]
    is_uniform = grown.keys().isdisjoint(load.tensor for load in loads(*controls))

    def store(statement: Assign) -> Assign:
        return replace(statement, axes=(batch,) * is_uniform + statement.axes, target=element(statement.target))

    reading = Replacement(lambda node: element(node) if isinstance(node, Load) else node)
    body = tuple(rewrite_statement(statement, reading, store) for statement in program.body)
    parameters = tuple(replace(each, tensor=grown.get(each.tensor, each.tensor)) for each in interface.parameters)
    sizes = tuple(dict.fromkeys((*interface.sizes, *size.symbols)))
    interface = replace(interface, name=f"{interface.name}_batched", parameters=parameters, sizes=sizes)
    return Program(interface, body if is_uniform else (Loop(batch, body),))


def _controls(statement: Statement) -> list[Expression | Index]:
    if isinstance(statement, Assign):
        return [axis.extent for axis in statement.axes]
    return [statement.condition if isinstance(statement, Branch) else statement.axis.extent]
