"""Which dimensions of a call are dynamic in its instance: those that `dynamic=` names, or that keep changing."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from akg.compiler.shapes import Pattern, Shape

if TYPE_CHECKING:
    from akg.dsl.check import DeclaredOperator

_PATIENCE = 3  # a dimension becomes dynamic with its third value
_CROWD = 6  # or with its second, once this many instances have been compiled


class Dimension(NamedTuple):
    """One entry of a parameter's declared shape: `N`, `N + 1`, `3`, `*S` or `...`."""

    text: str
    sizes: Sequence[str]  # the names in it
    is_variadic: bool


def declared_shapes(operator: DeclaredOperator) -> dict[str, list[Dimension]]:
    from akg.dsl.syntax import nodes

    def dimension(node: nodes.Node) -> Dimension:
        if isinstance(node, nodes.Dots):
            return Dimension(node.name, [node.name], is_variadic=True)
        return Dimension(nodes.text_of(node), list(nodes.names_in(node)), is_variadic=False)

    declared = operator.syntax.parameters + operator.syntax.outputs
    return {p.name: list(map(dimension, p.annotation.shape or ())) for p in declared if p.annotation}


def sizes_in(shapes: Iterable[Sequence[Dimension]]) -> set[str]:
    return {size for shape in shapes for dimension in shape for size in dimension.sizes}


def requested_patterns(
    declared: Mapping[str, Sequence[Dimension]], shapes: Mapping[str, Shape], dynamic: Collection[str]
) -> tuple[Pattern, ...]:
    """The shapes, with a name for each dimension that holds a dynamic size. Those that are declared alike share one."""
    labelled = [_labels(declared[name], shape, dynamic) for name, shape in shapes.items()]
    pairs = [list(zip(labels, shape, strict=True)) for labels, shape in zip(labelled, shapes.values(), strict=True)]
    # A 1 beside a greater size under the same label broadcasts, so it must stay a constant.
    stretched = {label for shape in pairs for label, size in shape if size != 1}
    names: dict[str, str] = {}

    def dimension(label: str | None, size: int) -> int | str:
        if label is None or (size == 1 and label in stretched):
            return size
        return names.setdefault(label, f"n{len(names)}")

    return tuple(tuple(dimension(*pair) for pair in shape) for shape in pairs)


def _labels(declared: Sequence[Dimension], shape: Shape, dynamic: Collection[str]) -> list[str | None]:
    labels: list[str | None] = []
    for text, sizes, is_variadic in declared:
        count = len(shape) - len(declared) + 1 if is_variadic else 1
        is_dynamic = any(size in dynamic for size in sizes)
        labels += [f"{text}[{-n}]" if is_dynamic else None for n in range(count, 0, -1)]
    return labels if len(labels) == len(shape) else [None] * len(shape)  # the compiler reports a wrong rank


def generalise(history: Sequence[Sequence[Shape]]) -> tuple[Pattern, ...]:
    """The last call's shapes, with names for the dimensions that keep changing over the calls that needed a compile.

    Dimensions that have always been equal share a name. 0 and 1 stay as they are, since they can change the meaning.
    """
    needed = _PATIENCE if len(history) <= _CROWD else 2
    names: dict[Shape, str] = {}

    def dimension(values: Shape) -> int | str:
        if values[-1] < 2 or len(set(values) - {0, 1}) < needed:
            return values[-1]
        return names.setdefault(values, f"n{len(names)}")

    return tuple(tuple(map(dimension, zip(*shapes, strict=True))) for shapes in zip(*history, strict=True))
