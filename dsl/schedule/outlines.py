"""Keys that are equal for groups of statements that differ only in their tensors' names, as equal layers do."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence

from akg.dsl.ir.expression import Expression, Load, Tensor
from akg.dsl.ir.node import memoised
from akg.dsl.ir.program import Assign
from akg.dsl.ir.statements import reads
from akg.dsl.ir.traversal import Replacement


def outline_group(
    statements: Sequence[Assign], stored: Collection[Tensor], supports: Mapping[Tensor, Expression]
) -> Hashable:
    """All that a group's plan depends on. `stored` and `supports` are as in a Region."""
    numbers: dict[Tensor, int] = {}
    key: list[Hashable] = []
    for statement in statements:
        outline, tensors = _outline_statement(statement)
        key += [outline, statement.target.tensor in stored, supports.get(statement.target.tensor)]
        key += [numbers.setdefault(tensor, len(numbers)) for tensor in tensors]
    return tuple(key)


@memoised
def _outline_statement(statement: Assign) -> tuple[Hashable, tuple[Tensor, ...]]:
    """The statement with each tensor named by its position, and the tensors in that order."""
    tensors = tuple(dict.fromkeys([statement.target.tensor, *reads(statement)]))
    numbered = {tensor: Tensor(str(n), tensor.type, tensor.shape) for n, tensor in enumerate(tensors)}
    rename = Replacement(lambda node: Load(numbered[node.tensor], node.subscripts) if isinstance(node, Load) else node)
    return (statement.axes, rename(statement.target), rename(statement.value), statement.combine), tensors
