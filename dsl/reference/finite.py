"""Runs a Program, and stops at the first statement of the source that makes a NaN or an infinity from finite values.

Every element that is not finite carries its cause: an argument, a literal such as a mask's `-inf`, or the operation
that made it. Only the last is an error, and only once it outlives its statement, so `1 / (1 + exp(-x))` may overflow.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from akg.dsl.errors import Diagnostic, NonFiniteError, Span
from akg.dsl.ir.expression import (
    Apply,
    Cast,
    Constant,
    Expression,
    Load,
    Reduction,
    Select,
    Tensor,
    apply,
    cast,
    constant,
    select,
)
from akg.dsl.ir.index import Symbol
from akg.dsl.ir.program import ENDLESS, Assign, Origin, Program, assignments
from akg.dsl.ir.statements import assignments_within, reads
from akg.dsl.ir.types import Type
from akg.dsl.reference.evaluate import Points
from akg.dsl.reference.numbers import Values
from akg.dsl.reference.statements import Memory, run_in

# The causes. Of several operands' the greatest holds. Each operation that can be a cause has a number from _FIRST_MADE.
_FINITE, _LITERAL_INFINITY, _LITERAL_NAN, _FIRST_MADE, _ARGUMENT = 0, 1, 2, 3, (1 << 31) - 1
_WORDS = {"add": "an addition", "sub": "a subtraction", "mul": "a multiplication", "div": "a division"}
_WORDS |= {"floordiv": "a division", "mod": "a remainder", "pow": "a power", "sum": "a sum", "prod": "a product"}


def check_finite(program: Program, arrays: Sequence[NDArray[Any]], sizes: Sequence[int] = ()) -> None:
    """Like `run_program`, but may raise NonFiniteError."""
    run_in(_CheckedMemory(program, *Memory.contents(program, arrays, sizes)), program)


def _outliving(program: Program) -> set[Tensor]:
    """The tensors that are more than a step within one statement of the user's source."""
    places: dict[Tensor, set[Span | None]] = {}
    statements = list(assignments(program.body))
    for statement in statements:
        for tensor in (statement.target.tensor, *reads(statement)):
            places.setdefault(tensor, set()).add(statement.origin.users_span)
    read = {tensor for statement in statements for tensor in reads(statement)}
    unread = {s.target.tensor for s in statements if not s.origin.calls and s.origin.users_span} - read
    shared = {tensor for tensor, spans in places.items() if len(spans) > 1}
    return shared | unread | {parameter.tensor for parameter in program.interface.parameters}


def _number(cause: int) -> Expression:
    return constant(cause, Type.I32)


class _CheckedMemory(Memory):
    """Holds a tensor of causes beside each tensor of floats. They count only where the element is not finite."""

    def __init__(self, program: Program, arrays: Mapping[Tensor, NDArray[Any]], sizes: Mapping[Symbol, int]) -> None:
        super().__init__(arrays, sizes)
        self.outliving = _outliving(program)
        self.axes_around = dict(assignments_within(program.body))
        self.makers: dict[tuple[str, Origin], int] = {}  # the number of each operation that can be a cause
        self.formulas: dict[tuple[Expression, Origin], Expression] = {}
        for tensor, array in arrays.items():
            self[_causes_of(tensor)] = np.full(array.shape, _ARGUMENT, np.int32)

    def store(self, statement: Assign, points: Points, shape: Sequence[int], offsets: Values, values: Values) -> None:
        tensor = statement.target.tensor
        if not tensor.type.is_float:
            return super().store(statement, points, shape, offsets, values)
        flat, causes = self[tensor].reshape(-1), self[_causes_of(tensor)].reshape(-1)
        given = np.zeros(len(values), np.int32)
        if not np.isfinite(values).all():
            given = np.broadcast_to(points.value(self._cause(statement.value, statement.origin)), shape).ravel()
        causes[offsets] = np.where(np.isfinite(flat[offsets]), _FINITE, causes[offsets]) if statement.combine else 0
        np.maximum.at(causes, offsets, given)
        super().store(statement, points, shape, offsets, values)
        stored, inherited = flat[offsets].astype(np.float64), causes[offsets]
        if statement.combine:
            is_new = (inherited == _FINITE) | ((inherited == _LITERAL_INFINITY) & np.isnan(stored))
            causes[offsets[is_new]] = self._maker(statement.combine, statement.origin)
        made = ~np.isfinite(stored) & (causes[offsets] >= _FIRST_MADE) & (causes[offsets] != _ARGUMENT)
        if tensor in self.outliving and made.any():
            raise self._error(statement, points, int(offsets[made].min()))
        return None

    def _maker(self, operation: str, origin: Origin) -> int:
        return self.makers.setdefault((operation, origin), _FIRST_MADE + len(self.makers))

    def _cause(self, node: Expression, origin: Origin) -> Expression:
        """A formula for the cause of the node's value."""
        if not node.type.is_float:
            return _number(_FINITE)
        if (node, origin) not in self.formulas:
            is_finite = apply("isfinite", cast(node, Type.F64))
            self.formulas[node, origin] = select(is_finite, _number(_FINITE), self._cause_if_not_finite(node, origin))
        return self.formulas[node, origin]

    def _cause_if_not_finite(self, node: Expression, origin: Origin) -> Expression:
        match node:
            case Constant(value):
                return _number(_LITERAL_NAN if math.isnan(value) else _LITERAL_INFINITY)
            case Load(tensor, subscripts):
                return Load(_causes_of(tensor), subscripts)
            case Select(condition, then, otherwise):
                return select(condition, self._cause(then, origin), self._cause(otherwise, origin))
            case Reduction(kind, axes, value, where):
                # The maximum of no terms is an infinity, as a mask's is.
                least = _number(_LITERAL_INFINITY if kind in ("max", "min") else _FINITE)
                operation, operands = str(kind), [least, Reduction("max", axes, self._cause(value, origin), where)]
            case Cast(value, type):
                operation, operands = f"the conversion to {type}", [self._cause(value, origin)]
            case Apply(operation, parts):
                operands = [self._cause(part, origin) for part in parts]
        inherited = reduce(lambda first, second: apply("max", first, second), operands)
        # A NaN from literal infinities, as in a row that is masked whole, is new too.
        highest = select(apply("isnan", cast(node, Type.F64)), _number(_LITERAL_INFINITY), _number(_FINITE))
        return select(apply("le", inherited, highest), _number(self._maker(operation, origin)), inherited)

    def _error(self, statement: Assign, points: Points, offset: int) -> NonFiniteError:
        tensor = statement.target.tensor
        at = tuple(map(int, np.unravel_index(offset, self[tensor].shape)))
        operation, origin = list(self.makers)[self[_causes_of(tensor)][at] - _FIRST_MADE]
        span = statement.origin.users_span or statement.origin.span
        element = f"{_name(statement)}{list(at) if at else ''}"
        maker = _WORDS.get(operation, operation if " " in operation else f"`{operation}`")
        inside = f" at {origin.span}" if origin.span != span else ""
        notes = (f"it comes from {maker}{inside}", *_calls(statement.origin), *self._iterations(statement, points))
        return NonFiniteError(str(Diagnostic(span, f"{element} is {float(self[tensor][at])}", notes=notes)))

    def _iterations(self, statement: Assign, points: Points) -> Iterator[str]:
        for axis in self.axes_around[statement]:
            if axis not in statement.axes:
                name = axis.symbol.name.partition(".")[0]
                loop = "the `while` loop" if axis.extent is ENDLESS else f"the loop over `{name}`"
                yield f"in iteration {int(points.variables[axis.symbol])} of {loop}, counting from 0"


def _causes_of(tensor: Tensor) -> Tensor:
    return Tensor(f"the causes of {tensor.name}", Type.I32, tensor.shape)


def _name(statement: Assign) -> str:
    """A tensor's name without the number that makes it unique. A step of a statement has no name in the source."""
    name = statement.target.tensor.name.partition(".")[0]
    is_own = not statement.origin.calls or statement.origin.calls[-1].span != statement.origin.span
    return name if is_own and statement.origin.users_span in (statement.origin.span, None) else "the result"


def _calls(origin: Origin) -> Iterator[str]:
    """The user's calls that lead to the statement, innermost first."""
    for call in reversed(origin.calls):
        if call.span and call.span != origin.users_span and Origin(call.span).users_span:
            yield f"within `{call.name}`, called at {call.span}"
