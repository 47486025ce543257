"""Chooses which of the forward's values the backward takes as they were saved, and which it computes again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from akg.dsl.analysis.loop_nests import has_contraction
from akg.dsl.analysis.work import Sizes
from akg.dsl.ir.expression import Apply, Load, Reduction, Tensor
from akg.dsl.ir.program import Assign, Call, Origin, Program, Statement, assignments
from akg.dsl.ir.statements import (
    RECOMPUTED,
    Block,
    Names,
    copy_of,
    is_definition,
    reads,
    reduction_of,
    rename,
    writes,
)
from akg.dsl.ir.traversal import loads, walk
from akg.dsl.target import Target

HISTORY_LIMIT = 128 << 20  # bytes; no product and no loop's history is kept whole beyond this
_LARGEST_WINDOW = 9  # points of a reduction that is cheaper to repeat than to store
_LONG_AXIS = 1 << 14  # what a dynamic size is taken to be, in judging whether a tensor outgrows the arguments
_PASSES_OVER_A_SAVED_PRODUCT = 8  # it, its exponential and its gradient are each written, and read once or twice
_REPEATS_OF_A_STREAMED_PRODUCT = 3  # it is computed once for each operand's gradient, and its own gradient twice


@dataclass(frozen=True)
class Split:
    saved: tuple[Tensor, ...]  # what the backward reads of all that the forward writes
    backward: Block


def choose_saved(forward: Program, backward: Block, masked: Collection[Tensor], target: Target) -> Split:
    """Elementwise work is repeated. Reductions are saved, except for products that are far larger than the arguments.

    Those are streamed: each gradient computes the tiles that it needs, and the whole is never in memory.
    """
    whole = replace(forward, body=forward.body + backward)
    names, sizes = Names(whole), Sizes(whole)
    definitions = _definitions(whole.body, forward.body)
    streamed = _streamed(forward, definitions, masked, sizes, target)
    if any(_compares_reduced_values(statement, streamed) for statement in backward):
        streamed = set()
    repeatable = {t: each for t, each in definitions.items() if t in streamed or _is_cheap(each, sizes)}
    written = dict.fromkeys(tensor for statement in forward.body for tensor in writes(statement))
    needed = {tensor for statement in backward for tensor in reads(statement) + writes(statement) if tensor in written}
    outputs = {parameter.tensor for parameter in forward.interface.parameters}

    def saved_bytes(repeated: dict[Tensor, Assign]) -> int:
        return sum(
            sizes(t.bytes) for t in _sources(needed, repeated) if t in written.keys() - repeated.keys() - outputs
        )

    for tensor in list(repeatable):
        without = {other: each for other, each in repeatable.items() if other is not tensor}
        repeatable = without if saved_bytes(without) < saved_bytes(repeatable) else repeatable
    used = _sources(needed, repeatable)
    saved = tuple(tensor for tensor in written if tensor in used and tensor not in repeatable)

    # The backward winds back its own copy of what it needs in several states.
    rewound = [tensor for tensor in saved if any(tensor in writes(statement) for statement in backward)]
    again = [each for tensor, each in repeatable.items() if tensor in used]
    copies = {
        t: Tensor(names.fresh(f"{t.name}.again"), t.type, t.shape) for t in rewound + [s.target.tensor for s in again]
    }
    origins = {statement.target.tensor: statement.origin for statement in assignments(forward.body)}
    body = [copy_of(tensor, copies[tensor], origins[tensor]) for tensor in rewound]
    block = (*body, *(rename(statement, copies) for statement in (*again, *backward)))
    if products := [copies[tensor] for tensor in streamed if tensor in copies]:
        block = tuple(_with_private_copies(block, min(map(_long_volume, products)), names))
    return Split(saved, block)


def _definitions(whole: Block, block: Block) -> dict[Tensor, Assign]:
    """The statements of the block that would give the same values at any later time."""
    writers = Counter(statement.target.tensor for statement in assignments(whole))
    pending, found = writers.copy(), {}
    for statement in block:
        pending.subtract(inner.target.tensor for inner in assignments([statement]))
        if isinstance(statement, Assign) and is_definition(statement) and writers[statement.target.tensor] == 1:
            if not any(pending[tensor] for tensor in reads(statement)):
                found[statement.target.tensor] = statement
    return found


def _is_cheap(statement: Assign, sizes: Sizes) -> bool:
    reductions = [node for node in walk(statement.value) if isinstance(node, Reduction)]
    return all(
        all(a.extent.known for a in each.axes) and sizes.points(each.axes) <= _LARGEST_WINDOW for each in reductions
    )


def _sources(needed: Iterable[Tensor], repeated: dict[Tensor, Assign]) -> set[Tensor]:
    """The needed tensors, and all that computing the repeated ones again reads."""
    found = set(needed)
    for tensor, statement in reversed(repeated.items()):
        if tensor in found:
            found.update(reads(statement))
    return found


def _long_volume(tensor: Tensor) -> int:
    return Sizes.fixed(_LONG_AXIS)(tensor.bytes) // tensor.type.bytes


def _streamed(
    forward: Program, definitions: dict[Tensor, Assign], masked: Collection[Tensor], sizes: Sizes, target: Target
) -> set[Tensor]:
    long = Sizes.fixed(_LONG_AXIS)
    largest = max(_long_volume(parameter.tensor) for parameter in forward.interface.parameters)
    found = set()
    for tensor, statement in definitions.items():
        if (product := reduction_of(statement)) and has_contraction(statement) and _long_volume(tensor) > largest:
            lanes = max(1, target.vector_bytes // tensor.type.bytes)
            repeating = _REPEATS_OF_A_STREAMED_PRODUCT * sizes.points(product.axes) * target.costs.instruction / lanes
            keeping = _PASSES_OVER_A_SAVED_PRODUCT * tensor.type.bytes / target.bytes_per_cycle
            is_cached = long(tensor.bytes) <= target.second_memory.bytes
            if not is_cached and (tensor in masked or long(tensor.bytes) > HISTORY_LIMIT or repeating < keeping):
                found.add(tensor)
    return found


def _compares_reduced_values(statement: Statement, streamed: set[Tensor]) -> bool:
    """The gradient of a maximum finds the winner by comparing, and two copies of a product may round differently."""
    smallest = min(map(_long_volume, streamed), default=None)
    return smallest is not None and any(
        isinstance(node, Reduction) and node.kind in ("max", "min") and _long_volume(load.tensor) >= smallest
        for inner in assignments([statement])
        for node in walk(inner.value)
        for load in (loads(node) if isinstance(node, Reduction) else ())
    )


def _with_private_copies(block: Block, smallest: int, names: Names) -> Iterator[Statement]:
    """Sums over the rows of the large tensors get one copy of them, and sums over their columns another.

    Each copy then has readers that one kernel can tile, so it stays inside that kernel.
    """
    read = {tensor for statement in block for tensor in reads(statement)}
    definitions = {t: each for t, each in _definitions(block, block).items() if t in read}
    large = {tensor for tensor in definitions if _long_volume(tensor) >= smallest}
    # One operation on an operand of such a product is cheaper to do while packing it than to store.
    operands = {t for tensor in large if has_contraction(definitions[tensor]) for t in reads(definitions[tensor])}
    private = {t: each for t, each in definitions.items() if t in large or (t in operands and _is_one_operation(each))}
    readers = [each for each in block if not (isinstance(each, Assign) and each.target.tensor in private)]
    kept = [_kept_dimensions(statement, large) for statement in readers]
    # A sum over both rows and columns can share either copy.
    copies: dict[frozenset[int], dict[Tensor, Tensor]] = {key: {} for key in kept if not any(key < k for k in kept)}
    for statement, dimensions in zip(readers, kept, strict=True):
        number, own = next((n, own) for n, (key, own) in enumerate(copies.items()) if dimensions <= key)
        mark = Call(RECOMPUTED, number)
        for tensor in [each for each in private if each in _sources(reads(statement), private) and each not in own]:
            own[tensor] = Tensor(names.fresh(tensor.name), tensor.type, tensor.shape)
            origin = private[tensor].origin
            yield rename(replace(private[tensor], origin=Origin(origin.span, (*origin.calls, mark))), own)
        yield rename(statement, own)


def _is_one_operation(statement: Assign) -> bool:
    return isinstance(statement.value, Apply) and all(isinstance(each, Load) for each in statement.value.operands)


def _kept_dimensions(statement: Statement, large: Collection[Tensor]) -> frozenset[int]:
    """Those dimensions of a large operand that the statement does not sum over."""
    for inner in assignments([statement]):
        kept = {axis.symbol for axis in inner.axes}
        for load in loads(inner.value):
            if load.tensor in large:
                long = [at for at, size in zip(load.subscripts, load.tensor.shape, strict=True) if size.known != 1]
                return frozenset(n for n, subscript in enumerate(long) if subscript.symbols <= kept)
    return frozenset()
