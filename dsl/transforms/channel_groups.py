"""A product whose columns fall into groups, as a grouped convolution's filters do, gets an axis for the groups.

In `sum(x[f // 8 * 4 + c, i] * w[f, c] for c)`, both factors depend on `f`, so it is no contraction. With `f` split into
a group and a place in that group, it is a batch of contractions.
"""

from __future__ import annotations

from dataclasses import replace

from akg.dsl.analysis.contractions import contractions_in
from akg.dsl.ir.expression import Axis, Expression, Load, Reduction
from akg.dsl.ir.index import Quotient, Symbol, index
from akg.dsl.ir.program import Assign, Program, Statement
from akg.dsl.ir.ranges import Ranges, Simplifier
from akg.dsl.ir.statements import Names, define, element_axes, is_definition, reads, reduction_of
from akg.dsl.ir.traversal import Replacement, substitute, walk

_FEWEST_COLUMNS = 8  # in a group; fewer would leave most of a register tile empty


def split_channel_groups(program: Program) -> Program:
    names = Names(program)
    body: list[Statement] = []
    for statement in program.body:
        body += (isinstance(statement, Assign) and _split(statement, names)) or [statement]
    return replace(program, body=tuple(body))


def _split(statement: Assign, names: Names) -> list[Assign]:
    reduction = reduction_of(statement)
    if not (reduction and is_definition(statement)) or statement.target.tensor in reads(statement):
        return []
    if any(contractions_in(statement.axes, reduction, filtered=True)) or not (found := _grouped_axis(statement)):
        return []
    axis, size = found
    group, member = Axis(Symbol(f"{axis.symbol.name}.group"), axis.extent // size), Axis(axis.symbol, index(size))
    axes = tuple(part for each in statement.axes for part in ((group, member) if each is axis else (each,)))
    value = Simplifier(Ranges(axes))(substitute(reduction, {axis.symbol: group.index * size + member.index}))
    if not (isinstance(value, Reduction) and any(contractions_in(axes, value, filtered=True))):
        return []

    copies: list[Assign] = []

    def regrouped(node: Expression) -> Expression:
        """A weight gets a dimension for the groups too, so that each can be packed in panels of its own."""
        if not (isinstance(node, Load) and (whole := group.index * size + member.index) in node.subscripts):
            return node
        n, own = node.subscripts.index(whole), element_axes(node.tensor)
        if own[n].extent is not axis.extent:
            return node
        source = Load(node.tensor, tuple(whole if each is own[n] else each.index for each in own))
        name = names.fresh(f"{node.tensor.name}.grouped")
        copies.append(define(name, (*own[:n], group, member, *own[n + 1 :]), source, statement.origin))
        subscripts = (*node.subscripts[:n], group.index, member.index, *node.subscripts[n + 1 :])
        return Load(copies[-1].target.tensor, subscripts)

    name = names.fresh(f"{statement.target.tensor.name}.grouped")
    product = define(name, axes, Replacement(regrouped)(value), statement.origin)
    element = substitute(product.target, {group.symbol: axis.index // size, member.symbol: axis.index % size})
    return [*copies, product, replace(statement, value=element)]


def _grouped_axis(statement: Assign) -> tuple[Axis, int] | None:
    """An axis that is divided by a factor of its extent, and that factor."""
    axes = {axis.index: axis for axis in statement.axes}
    for node in walk(statement.value):
        if isinstance(node, Quotient) and node.left in axes and (size := node.right.known or 0) >= _FEWEST_COLUMNS:
            if (extent := axes[node.left].extent.known) and extent % size == 0:
                return axes[node.left], size
    return None
