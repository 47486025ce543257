"""Sizes, which are integers or SymPy expressions of the model's named dimensions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import sympy

Size: TypeAlias = Any
Shape = tuple[Size, ...]

_FLOOR_DIVISION = sympy.Function("floor_division", integer=True)
_NATURAL_DIVISION = sympy.Function("natural_division", integer=True, nonnegative=True)


class Refused(Exception):
    """Says why a node cannot be translated."""


class Unknown(Refused):
    """Translating needs the values of these inputs, or with none, the inputs' sizes."""

    def __init__(self, cause: str, inputs: Iterable[str] = ()) -> None:
        super().__init__(cause)
        self.inputs = frozenset(inputs)


def symbol(name: str) -> Size:
    return sympy.Symbol(name, integer=True, nonnegative=True)


def is_symbolic(size: Size) -> bool:
    return isinstance(size, sympy.Expr) and not size.is_Integer


def simplified(size: Size) -> Size:
    size = sympy.expand(size) if is_symbolic(size) else size
    return size if is_symbolic(size) else int(size)


def concrete(size: Size) -> int:
    if is_symbolic(size):
        raise Unknown(f"it needs the value of the size {spell(size)}")
    return int(size)


def _decided(answer: bool | None, size: Size) -> bool:
    if answer is None:
        raise Unknown(f"it depends on the value of {spell(size)}")
    return answer


def is_negative(size: Size) -> bool:
    return _decided(sympy.sympify(size).is_negative, size)


def are_equal(left: Size, right: Size) -> bool:
    return _decided(sympy.sympify(difference := simplified(left - right)).is_zero, difference)


def least(*sizes: Size) -> Size:
    return simplified(sympy.Min(*sizes)) if any(map(is_symbolic, sizes)) else min(sizes)


def greatest(*sizes: Size) -> Size:
    return simplified(sympy.Max(*sizes)) if any(map(is_symbolic, sizes)) else max(sizes)


def floor_divide(left: Size, right: Size) -> Size:
    if not is_symbolic(left) and not is_symbolic(right):
        return left // right
    if (exact := sympy.cancel(left / right)).is_integer:
        return simplified(exact)
    return (_NATURAL_DIVISION if exact.is_nonnegative or (left * right).is_nonnegative else _FLOOR_DIVISION)(
        left, right
    )


def ceil_divide(left: Size, right: int) -> Size:
    """By a positive number."""
    return floor_divide(left + right - 1, right)


def common_shape(*shapes: Shape) -> Shape:
    """By broadcasting. Of symbolic sizes that meet, it keeps the simplest: the compiler requires them to be equal."""
    rank, common = max(map(len, shapes)), []
    for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        sizes = [size for size in dict.fromkeys(column) if size != 1]
        if sum(not is_symbolic(size) for size in sizes) > 1:
            raise Refused(f"the shapes {' and '.join(map(listed, shapes))} do not broadcast")
        common.append(min(sizes, key=lambda size: (is_symbolic(size), len(spell(size))), default=1))
    return tuple(common)


def spell(size: Size, nested: bool = False) -> str:
    if not is_symbolic(size) or size.is_Symbol:
        return str(size)
    if isinstance(size, sympy.Min | sympy.Max):
        first, *rest = size.args
        return f"{size.func.__name__.lower()}({spell(first)}, {spell(size.func(*rest))})"
    if size.is_Add:
        text = " + ".join(map(spell, size.as_ordered_terms())).replace("+ -", "- ")
    else:
        parts = [size.base] * int(size.exp) if size.is_Pow else size.args
        text = (" * " if size.is_Mul or size.is_Pow else " // ").join(spell(part, nested=True) for part in parts)
    return f"({text})" if nested else text


def listed(sizes: Iterable[Size]) -> str:
    return f"[{', '.join(map(spell, sizes))}]"
