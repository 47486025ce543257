"""How many operations an instance does and how many bytes it moves, for given values of its sizes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from akg.dsl.ir.expression import Apply, Axis, Expression, Load, Reduction, Tensor
from akg.dsl.ir.index import Symbol, evaluate
from akg.dsl.ir.kernel import For, If, Kernel, Module, Step, box_of, parts_of_operation, targets_of
from akg.dsl.ir.program import ENDLESS, Assign, Branch, Loop, Statement
from akg.dsl.ir.traversal import guarded

Sizes = Mapping[Symbol, int]


@dataclass(frozen=True)
class Traffic:
    """The bytes that a kernel reads from and writes to arguments and the workspace, over all its launches."""

    reads: dict[Tensor, int]
    writes: dict[Tensor, int]
    loops: tuple[float, ...]  # the lengths of those that launch it; infinite where data decides, which counts as 1

    @property
    def of_one_launch(self) -> int:
        return round(self.total / max(1, _launches(self.loops)))

    @property
    def total(self) -> int:
        return sum(self.reads.values()) + sum(self.writes.values())


def count_operations(statements: Iterable[Statement], sizes: Sizes, around: tuple[Axis, ...] = ()) -> float:
    """Floating-point operations as written, where a function is one. Infinite if data decides a loop's length."""
    total = 0.0
    for statement in statements:
        match statement:
            case Loop(axis, body):
                total += count_operations(body, sizes, (*around, axis))
            case Branch(_, then, otherwise):
                total += max(count_operations(arm, sizes, around) for arm in (then, otherwise))
            case Assign(axes, _, value, _, combine):
                places: list[tuple[Axis, ...]] = [()] if combine and value.type.is_float else []
                places += [
                    inner + (node.axes if isinstance(node, Reduction) else ())
                    for node, inner in dict.fromkeys(place[:2] for place in guarded(value))
                    if isinstance(node, Apply | Reduction) and node.type.is_float
                ]
                total += sum(_volume(_lengths(around + axes + inner, sizes).values()) for inner in places)
    return total


def traffic_of(module: Module, sizes: Sizes) -> list[tuple[Kernel, Traffic]]:
    """The least that each kernel can move: a launch touches an element once, and keeps what it has written."""
    return [(step, _traffic(step, around, sizes)) for step, around in _leaves(module.steps, ()) if type(step) is Kernel]


def bytes_moved(module: Module, sizes: Sizes) -> int:
    return sum(traffic.total for _, traffic in traffic_of(module, sizes))


def _traffic(kernel: Kernel, around: tuple[Axis, ...], sizes: Sizes) -> Traffic:
    own = {buffer.tensor for buffer in kernel.buffers}
    read: Counter[Tensor] = Counter()
    written: Counter[Tensor] = Counter()

    def touched(load: Load, axes: tuple[Axis, ...]) -> int:
        # A loop that the subscripts ignore may still widen their range, which is then widest at one of its ends.
        ignored = [axis.symbol for axis in axes if axis.symbol not in load.symbols]
        ends = [_lengths(around + axes, sizes, dict.fromkeys(ignored, share)) for share in (0, 1)]
        points = max(_volume(lengths[a.symbol] for a in axes if a.symbol in load.symbols) for lengths in ends)
        return math.ceil(min(points * load.type.bytes, evaluate(load.tensor.bytes, sizes)))

    for operation, outer in _leaves(kernel.body, kernel.grid):
        assert not isinstance(operation, Kernel | For)
        values: list[Expression]
        targets: Sequence[Load]
        if isinstance(operation, If):
            axes, targets, values = outer, (), [operation.condition]
        else:
            _, folds, stores = parts_of_operation(operation)
            axes, targets = outer + box_of(operation), targets_of(operation)
            values = [*(s.value for s in stores), *(part for f in folds for part in (f.value, f.where))]
        for node, inner, _ in guarded(*values, *(subscript for target in targets for subscript in target.subscripts)):
            if isinstance(node, Load) and node.tensor not in own and node.tensor not in written:
                read[node.tensor] += touched(node, axes + inner)
        for target in targets:
            if target.tensor not in own:
                written[target.tensor] += touched(target, axes)
    loops = tuple(_lengths(around, sizes).values())
    launches = _launches(loops)
    reads, writes = (
        {tensor: round(launches * min(n, evaluate(tensor.bytes, sizes))) for tensor, n in counts.items()}
        for counts in (read, written)
    )
    return Traffic(reads, writes, loops)


def _launches(loops: Iterable[float]) -> float:
    return _volume(n for n in loops if n < math.inf)


def _leaves(steps: Iterable[Step], around: tuple[Axis, ...]) -> Iterator[tuple[Step, tuple[Axis, ...]]]:
    """The branches, and the steps under loops and branches, each with the loops around it."""
    for step in steps:
        match step:
            case For(axis, body):
                yield from _leaves(body, (*around, axis))
            case If(_, then, otherwise):
                yield step, around
                yield from _leaves(then + otherwise, around)
            case _:
                yield step, around


def _lengths(axes: Iterable[Axis], sizes: Sizes, shares: Mapping[Symbol, float] | None = None) -> dict[Symbol, float]:
    """Each axis's length at some share of the way through those before it: by default half, a triangle's mean."""
    values, lengths = dict(sizes), dict[Symbol, float]()
    for axis in axes:
        if axis.extent is ENDLESS:
            lengths[axis.symbol] = math.inf
            continue
        try:
            lengths[axis.symbol] = length = max(0, evaluate(axis.extent, values))
            values[axis.symbol] = int(max(0, length - 1) * (shares or {}).get(axis.symbol, 0.5))
        except KeyError:
            lengths[axis.symbol] = math.inf
    return lengths


def _volume(lengths: Iterable[float]) -> float:
    return 0 if math.isnan(product := math.prod(lengths)) else product
