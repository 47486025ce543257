"""Elementwise operators on small known tensors of integers, whose elements may be symbolic sizes.

Folding them keeps a computed shape an expression of the inputs' sizes, so that one translation serves every call.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from akg.dsl.graph.builder import Value
from akg.dsl.graph.sizes import Size, SymbolicSize, decide, exact_quotient, greatest, least
from akg.dsl.graph.terms import TermLike, all_of, term
from akg.dsl.ir.types import Type
from akg.importers.onnx.builder import Known, OnnxBuilder


class _Undecided(Exception):
    """The result is no size expression, so a node of the graph must compute it."""


def _decided(condition: TermLike) -> bool:
    if (answer := decide(condition)) is None:
        raise _Undecided
    return answer


def _equal(left: Size, right: Size) -> bool:
    if isinstance(left, int) and isinstance(right, int):
        return left == right
    return _decided(term(left) == right)


def _truncated_quotient(left: Size, right: Size) -> Size:
    if right == 0:
        raise _Undecided
    if _decided(right < 0):
        left, right = -left, -right
    if isinstance(left, int) and isinstance(right, int):
        return left // right if left >= 0 else -(-left // right)
    return exact_quotient(greatest(left, 0), right) - exact_quotient(greatest(-left, 0), right)


def _modulo(left: Size, right: Size) -> Any:
    if right == 0:
        raise _Undecided
    return left % right


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Abs": lambda size: greatest(size, -size),
    "Add": operator.add,
    "And": operator.and_,
    "Cast": lambda size: size,
    "Div": _truncated_quotient,
    "Equal": _equal,
    "Greater": lambda left, right: _decided(left > right),
    "GreaterOrEqual": lambda left, right: _decided(left >= right),
    "Less": lambda left, right: _decided(left < right),
    "LessOrEqual": lambda left, right: _decided(left <= right),
    "Max": greatest,
    "Min": least,
    "Mod": _modulo,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": operator.not_,
    "Or": operator.or_,
    "Sub": operator.sub,
    "Sum": operator.add,
    "Where": lambda condition, left, right: left if condition else right,
}


def fold_elementwise(graph: OnnxBuilder, kind: str, type: Type, *operands: Value) -> Known | None:
    if kind not in _OPERATIONS or any(each.type.is_float for each in operands):
        return None
    return fold_integers(graph, np.frompyfunc(_OPERATIONS[kind], len(operands), 1), type, *operands)


def fold_integers(graph: OnnxBuilder, function: Callable[..., Any], type: Type, *operands: Value) -> Known | None:
    """A function of arrays of Python's integers and sizes, whose result wraps as the type does."""

    def compute(*arrays: Any) -> Any:
        exact = function(*(array.astype(object) for array in arrays))
        return np.asarray(np.frompyfunc(lambda size: _wrapped(graph, size, type), 1, 1)(exact), object)

    try:
        return None if type.is_float else graph.fold(compute, type, *operands)
    except _Undecided:
        return None


def _wrapped(graph: OnnxBuilder, size: Size, type: Type) -> Size:
    if not isinstance(size, SymbolicSize):
        return bool(size) if type is Type.BOOL else (size - int(type.lowest)) % (1 << type.bits) + int(type.lowest)
    # Numbers this large are a hash's, not a shape's.
    numbers = [size.index.constant, *(factor for _, factor in size.index.terms)]
    if type not in (Type.I32, Type.I64) or max(map(abs, numbers)) >> 24:
        raise _Undecided
    if type is Type.I32:
        graph.assume(all_of(size >= type.lowest, size <= type.highest), f"{size} fits in {type}")
    return size
