"""Divides by a softmax's total after the product that follows it: `(e / t) @ v` becomes `(e @ v) / t`.

That divides short rows and not long ones, and the product no longer waits for the total, so it can be streamed.
"""

from __future__ import annotations

from dataclasses import replace

from akg.dsl.analysis.exponentials import Maxima, is_row_maximum
from akg.dsl.ir.expression import TRUE, Apply, Expression, Load, Reduction, Tensor, apply, compare, constant, select
from akg.dsl.ir.program import Assign, Program, Statement, assignments
from akg.dsl.ir.ranges import is_pure
from akg.dsl.ir.statements import Names, define, element_at, reads, reduction_of
from akg.dsl.ir.traversal import loads
from akg.dsl.transforms.values import Usage

_FARTHEST = 6  # statements between a softmax's quotient and its maximum


def defer_normalisers(program: Program) -> Program:
    usage, names = Usage(program), Names(program)
    definitions: dict[Tensor, Assign] = {}  # of the locals that are set once, from tensors that do not change later
    pending = usage.writers.copy()
    body: list[Statement] = []
    for statement in program.body:
        body += (isinstance(statement, Assign) and _deferred(statement, definitions, usage, names)) or [statement]
        pending.subtract(inner.target.tensor for inner in assignments([statement]))
        if isinstance(statement, Assign) and usage.defines_value(statement):
            if not any(pending[tensor] for tensor in reads(statement)):
                definitions[statement.target.tensor] = statement
    return replace(program, body=tuple(body))


def _deferred(statement: Assign, definitions: dict[Tensor, Assign], usage: Usage, names: Names) -> list[Assign]:
    reduction = reduction_of(statement)
    if not (reduction and reduction.kind == "sum" and len(reduction.axes) == 1 and reduction.where is TRUE):
        return []
    [axis], term = reduction.axes, reduction.value
    if not (isinstance(term, Apply) and term.operation == "mul" and names.can_hold(statement.axes)):
        return []
    for weight, other in (term.operands, term.operands[::-1]):
        match _through_copies(weight, definitions, usage):
            case Apply("div", [exponential, total]) if axis.symbol not in total.symbols:
                ancestors = _ancestors(exponential, definitions)
                maxima = Maxima(filter(is_row_maximum, ancestors), (s for s in ancestors if not reduction_of(s)))
                if maxima.shift_of(Reduction("sum", (axis,), exponential, TRUE), statement.axes, axis):
                    name = names.fresh(f"{statement.target.tensor.name}.sum")
                    value = Reduction("sum", (axis,), apply("mul", exponential, other), TRUE)
                    product = define(name, statement.axes, value, statement.origin)
                    has_terms, quotient = compare("lt", 0, axis.extent), apply("div", product.target, total)
                    return [product, replace(statement, value=select(has_terms, quotient, constant(0, term.type)))]
    return []


def _through_copies(value: Expression, definitions: dict[Tensor, Assign], usage: Usage) -> Expression:
    while isinstance(value, Load) and value.tensor in definitions and usage.readers[value.tensor] == 1:
        if not all(map(is_pure, value.subscripts)):
            break
        value = element_at(definitions[value.tensor], value.subscripts)
    return value


def _ancestors(value: Expression, definitions: dict[Tensor, Assign]) -> list[Assign]:
    """The nearest definitions that the value depends on, in order, as far back as a reduction."""
    found, latest = set[Tensor](), {load.tensor for load in loads(value)}
    for _ in range(_FARTHEST):
        found |= (latest := latest & definitions.keys())
        latest = {source for t in latest if not reduction_of(definitions[t]) for source in reads(definitions[t])}
    return [statement for tensor, statement in definitions.items() if tensor in found]
