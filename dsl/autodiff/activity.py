"""Activity analysis: only the tensors that vary with the chosen inputs and matter to the outputs get gradients."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from akg.dsl.autodiff.rules import STEP_FUNCTIONS
from akg.dsl.ir import marks
from akg.dsl.ir.expression import BITCASTS, COMBINE, Apply, Cast, Expression, Load, Reduction, Select, Tensor
from akg.dsl.ir.node import memoised
from akg.dsl.ir.program import Assign, Branch, Statement, assignments
from akg.dsl.ir.statements import nested_statements
from akg.dsl.ir.types import Type


def carriers(node: Expression) -> Sequence[Expression]:
    """The operands whose small changes reach this value. An integer has some only if it holds a float's bits."""
    match node:
        case _ if node.type is Type.BOOL:
            return ()
        case Apply(marks.STOP_GRADIENT | marks.DECLARED | marks.GRADIENT_OF):
            return ()
        case Apply(marks.OWN_RULE, operands):
            return operands[2::2]
        case Apply(marks.PASS_BACK, operands):
            return operands[:1]
        case Apply(operation, operands):
            return operands if operation in BITCASTS or operation not in STEP_FUNCTIONS else ()
        case Cast(value, type):
            return () if value.type.is_float and not type.is_float else (value,)
        case Select(_, then, otherwise):
            return then, otherwise
        case Reduction(kind, _, value) if kind in COMBINE:
            return (value,)
    return ()


@memoised
def sources(value: Expression) -> frozenset[Tensor]:
    """The tensors whose small changes reach this value."""
    if isinstance(value, Load):
        return frozenset([value.tensor])
    return frozenset[Tensor]().union(*map(sources, carriers(value)))


def active_tensors(
    body: Sequence[Statement], inputs: Iterable[Tensor], outputs: Iterable[Tensor], constants: Collection[Tensor]
) -> set[Tensor]:
    """No gradient passes through `constants`."""
    flows: list[tuple[Tensor, Tensor]] = []
    starts, ends = list(inputs), list(outputs)
    for statement in assignments(marks.without_backwards(body)):
        if statement.target.tensor not in constants:
            flows += [(source, statement.target.tensor) for source in sources(statement.value)]
    for backward in filter(marks.is_backward, nested_statements(body)):
        flows += _declared_flows(backward)
    return _reached(starts, flows) & _reached(ends, [(target, source) for source, target in flows])


def _declared_flows(backward: Statement) -> list[tuple[Tensor, Tensor]]:
    """From each input that a declared backward gives a gradient, to each result whose gradient it reads."""
    assert isinstance(backward, Branch)
    values = [each.value for each in backward.then if isinstance(each, Assign) and isinstance(each.value, Apply)]
    inputs = [tensor for value in values if value.operation == marks.PASS_BACK for tensor in sources(value)]
    results = [t for value in values if value.operation == marks.GRADIENT_OF for t in sources(value.operands[0])]
    return [(source, result) for source in inputs for result in results]


def _reached(starts: Iterable[Tensor], flows: Iterable[tuple[Tensor, Tensor]]) -> set[Tensor]:
    following: dict[Tensor, list[Tensor]] = {}
    for source, target in flows:
        following.setdefault(source, []).append(target)
    reached, pending = set[Tensor](), list(starts)
    while pending:
        if (tensor := pending.pop()) not in reached:
            reached.add(tensor)
            pending += following.get(tensor, ())
    return reached
