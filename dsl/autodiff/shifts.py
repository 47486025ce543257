"""Proves that a maximum only keeps exponentials in range, so that it needs no gradient.

Add any `d` to the maximum of a softmax or a log-sum-exp, and the result stays as it is. This follows how each value
would respond to `d`: not at all, by a multiple of `d` added, or by a power of `exp(d)` as a factor.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from akg.dsl.analysis.exponentials import tests_for_infinity
from akg.dsl.ir.expression import Apply, Cast, Constant, Expression, Load, Reduction, Select, Tensor
from akg.dsl.ir.index import Index
from akg.dsl.ir.program import Assign, Statement, assignments
from akg.dsl.ir.statements import Block, axes_at, is_definition, reads
from akg.dsl.ir.traversal import loads, substitute


@dataclass(frozen=True)
class _Response:
    """To a shift of the maximum's element at `row`. A value that does not respond has None in place of this."""

    row: tuple[Index, ...]
    is_factor: bool
    multiple: float


class _Unknown(Exception):
    """A value responds in some other way."""


def stabilisers(block: Block, outputs: Collection[Tensor]) -> set[Tensor]:
    """The maxima of this block that no output depends on."""
    writers = Counter(statement.target.tensor for statement in assignments(block))
    found = set()
    for position, statement in enumerate(block):
        if isinstance(statement, Assign) and isinstance(statement.value, Reduction) and statement.value.kind == "max":
            if statement.value.type.is_float and _is_only_definition(statement, writers):
                responses = _Responses(statement)
                if all(responses.follow(later, writers) for later in block[position + 1 :]):
                    if responses.defined.keys().isdisjoint(outputs):
                        found.add(statement.target.tensor)
    return found


def _is_only_definition(statement: Statement, writers: Counter[Tensor]) -> bool:
    return isinstance(statement, Assign) and is_definition(statement) and writers[statement.target.tensor] == 1


class _Responses:
    def __init__(self, maximum: Assign) -> None:
        self.defined = {maximum.target.tensor: (maximum, _Response(maximum.target.subscripts, False, 1))}
        self.known: dict[Expression, _Response | None] = {}

    def follow(self, statement: Statement, writers: Counter[Tensor]) -> bool:
        """Notes how a later statement responds. False if that is unknown."""
        if self.defined.keys().isdisjoint(reads(statement)):
            return True
        if not (isinstance(statement, Assign) and self._are_fixed(*statement.target.subscripts)):
            return False
        try:
            response = self.of(statement.value)
        except _Unknown:
            return False
        if response:
            self.defined[statement.target.tensor] = statement, response
        is_followed = not response or _is_only_definition(statement, writers)
        return is_followed and self._are_fixed(*(axis.extent for axis in statement.axes))

    def _are_fixed(self, *parts: Expression | Index) -> bool:
        return self.defined.keys().isdisjoint(load.tensor for load in loads(*parts))

    def of(self, value: Expression) -> _Response | None:
        if value not in self.known:
            self.known[value] = None if self._are_fixed(value) else self._response(value)
        return self.known[value]

    def _response(self, value: Expression) -> _Response | None:
        match value:
            case Load(tensor, subscripts) if self._are_fixed(*subscripts):
                definition, stored = self.defined[tensor]
                places = axes_at(definition, subscripts)
                return replace(stored, row=tuple(substitute(position, places) for position in stored.row))
            case Cast(inner, type) if type.is_float:
                return self.of(inner)
            case Apply(operation, operands):
                return self._operation(operation, operands)
            case Select(condition, Load() as load, Constant()) | Select(condition, Constant(), Load() as load) if (
                tests_for_infinity(condition, load)
            ):
                return self.of(load)  # an infinite maximum passes no gradient through the other arm either
            case Select(Apply("eq", [tested, Constant(0)]), Constant(), total) if tested is total:
                return _factor(self.of(total))  # a total of 0 is made of terms that are 0, whatever the shift
            case Select(condition, then, otherwise) if self.of(condition) is None:
                return self._common(then, otherwise)
            case Reduction("sum" | "max" | "min" as kind, axes, term, where) if self.of(where) is None:
                response, own = self.of(term), {axis.symbol for axis in axes}
                if self._are_fixed(*(axis.extent for axis in axes)):
                    if response is None or all(own.isdisjoint(position.symbols) for position in response.row):
                        return _factor(response) if kind == "sum" else response
        raise _Unknown

    def _operation(self, operation: str, operands: tuple[Expression, ...]) -> _Response | None:
        responses = [self.of(operand) for operand in operands]
        if not any(responses):
            return None
        match operation, responses:
            case "exp", [_Response(is_factor=False) as response]:
                return replace(response, is_factor=True)
            case "log", [_Response(is_factor=True) as response]:
                return replace(response, is_factor=False)
            case "neg", [_Response() as response]:
                return response if response.is_factor else replace(response, multiple=-response.multiple)
            case "mul" | "div", [first, second] if all(each is None or each.is_factor for each in responses):
                return _combined(first, second, 1 if operation == "mul" else -1)
            case "add" | "sub", [first, second] if not any(each and each.is_factor for each in responses):
                return _combined(first, second, 1 if operation == "add" else -1)
            case "add" | "sub", _:
                return self._common(*operands)
        raise _Unknown

    def _common(self, *values: Expression) -> _Response | None:
        """How they all respond. A factor leaves 0 as it is, and a shift leaves an infinity."""
        responses = {self.of(value) for value in values if not isinstance(value, Constant)}
        if len(responses) > 1:
            raise _Unknown
        response = responses.pop() if responses else None
        for value in values:
            if response and isinstance(value, Constant):
                if not (value.value == 0 if response.is_factor else math.isinf(value.value)):
                    raise _Unknown
        return response


def _factor(response: _Response | None) -> _Response | None:
    if response and not response.is_factor:
        raise _Unknown
    return response


def _combined(first: _Response | None, second: _Response | None, sign: int) -> _Response | None:
    if second is None:
        return first
    if first and first.row != second.row:
        raise _Unknown
    multiple = (first.multiple if first else 0) + sign * second.multiple
    return replace(second, multiple=multiple) if multiple else None
