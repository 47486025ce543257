"""Makes the Map after a quantised product part of it, since its `i32` sums are four times the size of its results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import permutations

from akg.dsl.ir.expression import Expression, Load, Reduction, Tensor
from akg.dsl.ir.index import ZERO, Checked
from akg.dsl.ir.kernel import Contract, Map, Step, expressions_of, steps_in
from akg.dsl.ir.operations import rewrite_operation
from akg.dsl.ir.traversal import Replacement, Substitution, loads, walk
from akg.dsl.ir.words import dots_in

_MOST_AXES = 4
_LARGEST_EPILOGUE = 80  # expressions; a backend writes it out for each row of a register tile


def with_epilogues(levels: Sequence[Sequence[Step]], buffers: Collection[Tensor]) -> list[list[Step]]:
    """`levels` are all the steps of a kernel, and `buffers` the tensors that only it uses."""
    every = steps_in(step for level in levels for step in level)
    users = Counter(tensor for step in every for tensor in {load.tensor for load in loads(*expressions_of(step))})
    fused: list[list[Step]] = [[] for _ in levels]
    for steps, level in zip(fused, levels, strict=True):
        for step in level:
            match steps[-1:], step:
                case [Contract(fold=fold, epilogue=()) as product], Map() as following if dots_in(fold.value):
                    is_private = fold.target.tensor in buffers and users[fold.target.tensor] == 2
                    if is_private and (both := _joined(product, following)):
                        steps[-1] = both
                        continue
            steps.append(step)
    return fused


def _joined(product: Contract, following: Map) -> Contract | None:
    sums, long = product.fold.target, [axis for axis in product.axes if axis.extent.known != 1]
    # The Map has no axes of one point.
    element = Substitution({axis.symbol: ZERO for axis in product.axes if axis not in long})(sums)
    for order in permutations(long) if len(long) == len(following.axes) <= _MOST_AXES else ():
        pairs = list(zip(following.axes, order, strict=True))
        if all(theirs.extent is own.extent for theirs, own in pairs):
            renamed = rewrite_operation(following, Substitution({theirs.symbol: own.index for theirs, own in pairs}))
            if [load for load in loads(*expressions_of(renamed)) if load.tensor is sums.tensor] == [element]:
                renamed = rewrite_operation(renamed, Replacement(lambda node: sums if node is element else node))
                assert isinstance(renamed, Map)
                return replace(product, epilogue=renamed.stores) if _suits(product, renamed) else None
    return None


def _suits(product: Contract, epilogue: Map) -> bool:
    """Whether it is short, may be repeated, and steps through memory along the product's columns."""
    nodes, columns = list(walk(*expressions_of(epilogue))), product.columns.symbol
    if any(isinstance(node, Checked | Reduction) for node in nodes):
        return False
    read = {load.tensor for load in loads(product.fold.value, *(store.value for store in epilogue.stores))}
    if any(store.target.tensor in read | {product.fold.target.tensor} for store in epilogue.stores):
        return False
    return sum(isinstance(node, Expression) for node in nodes) <= _LARGEST_EPILOGUE and all(
        node.subscripts[-1].slope(columns) == 1 and not any(columns in at.symbols for at in node.subscripts[:-1])
        for node in nodes
        if isinstance(node, Load) and columns in node.symbols
    )
