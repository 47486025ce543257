"""Finds statements that have a much quicker spelling, which the compiler may not choose: it rounds differently, or it
differs for infinities, NaN or subscripts out of range.
"""

from __future__ import annotations

from collections.abc import Iterator

from akg.dsl.ir.expression import Apply, Axis, Cast, Constant, Expression, Load, Reduction, Select, Tensor, index_of
from akg.dsl.ir.index import Symbol
from akg.dsl.ir.program import Assign, Loop, Program, assignments
from akg.dsl.ir.statements import evaluated, inlined, is_definition, reads
from akg.dsl.ir.traversal import loads, walk

_SHORT = 16  # terms; a reduction over fewer is not worth a remark
_SCANS = {"sum": "cumsum", "prod": "cumprod", "max": "cummax", "min": "cummin"}
_ROWS_AS_ONE_PRODUCT = (
    "the iterations of this loop are independent, and each reads a whole matrix for one row; "
    "make the loop's variable an index, so that the rows form one matrix product"
)


def slow_spellings(program: Program) -> Iterator[tuple[Assign, str]]:
    """`program` is normalised, so different spellings of one formula look alike."""
    selectors: dict[Tensor, Assign] = {}  # the tensors of ones and zeros that an equality gives
    for statement in assignments(program.body):
        value, is_users = statement.value, statement.origin.users_span == statement.origin.span
        for selector in [selectors[tensor] for tensor in reads(statement) if tensor in selectors]:
            value = inlined(selector, value)
        if _equality(value) and is_definition(statement):
            selectors[statement.target.tensor] = Assign(statement.axes, statement.target, value, statement.origin)
        if is_users or (value is not statement.value and statement.origin.users_span):
            yield from ((statement, text) for node in walk(value) for text in _advice_on(node, statement.axes))
    for loop in program.body:
        if isinstance(loop, Loop) and (product := _product_by_rows(loop, program)):
            yield product, _ROWS_AS_ONE_PRODUCT


def _advice_on(node: object, outer: tuple[Axis, ...]) -> Iterator[str]:
    match node:
        case Apply("pow", (Constant(base), exponent)) if node.type.is_float and base > 0 and loads(exponent):
            quick = "exp2(x)" if base == 2 else f"exp(x * log({base:.9g}))"
            yield f"a general power costs many times an exponential; for `{base:.9g} ** x` write `{quick}`"
        case Reduction(kind, axes) if any((axis.extent.known or _SHORT) >= _SHORT for axis in axes):
            own = {axis.symbol for axis in outer}
            if kind == "sum" and (text := _selection(node, own) or _factorable(node)):
                yield text
            elif kind in _SCANS and _is_prefix(node, own):
                yield f"each element starts this {kind} anew; call `{_SCANS[kind]}`, or carry it along in a `for` loop"


def _operands(operation: str, node: Expression) -> list[Expression]:
    """Those of a chain of one operation, such as the factors of a product."""
    if isinstance(node, Apply) and node.operation == operation:
        return [each for operand in node.operands for each in _operands(operation, operand)]
    return [node]


def _equality(node: Expression) -> Apply | None:
    """The comparison of integers, if the value is zero wherever that fails."""
    match node:
        case Cast(value):
            return _equality(value)
        case Select(condition, _, Constant(0)):
            return _equality(condition)
        case Apply("eq", operands) if operands[0].type.is_integer:
            return node
    return None


def _selection(total: Reduction, outer: set[Symbol]) -> str:
    reduced = {axis.symbol for axis in total.axes}
    for test in filter(None, map(_equality, [*_operands("and", total.where), *_operands("mul", total.value)])):
        for side, other in (test.operands, test.operands[::-1]):
            position = index_of(side).atom
            if position in reduced and position not in other.symbols:
                return "this sum visits every position to pick one; use the position as a subscript, as in `x[at[i]]`"
            if position in outer and loads(other) and other.symbols & reduced:
                return "each result searches all the terms for its own; scatter them: `y = 0`, then `y[at[k]] += x[k]`"
    return ""


def _factorable(total: Reduction) -> str:
    factors = [factor for factor in _operands("mul", total.value) if loads(factor)]
    if len(total.axes) > 1 and isinstance(total.where, Constant):
        for axis in total.axes:
            needed = frozenset[Symbol]().union(*(f.symbols for f in factors if axis.symbol in f.symbols))
            if (axis.extent.known or _SHORT) >= _SHORT and needed and not needed >= total.value.symbols:
                name = axis.symbol.name.partition(".")[0]
                return f"only some factors depend on `{name}`; sum those over `{name}` first, into a local"
    return ""


def _is_prefix(node: Reduction, outer: set[Symbol]) -> bool:
    """Whether an outer index only says where the terms end."""
    if len(node.axes) > 1 or loads(node.where, node.axes[0].extent):
        return False
    [axis], ends = node.axes, outer - node.value.symbols
    is_bound = (
        isinstance(node.where, Apply) and node.where.operation in ("lt", "le") and axis.symbol in node.where.symbols
    )
    return bool(ends & (node.where.symbols if is_bound else axis.extent.symbols))


def _product_by_rows(loop: Loop, program: Program) -> Assign | None:
    """A product with a fixed matrix, in a loop whose iterations touch different elements of all that outlives it."""
    symbol, inside = loop.axis.symbol, list(assignments(loop.body))
    outside = {tensor for other in program.body if other is not loop for tensor in reads(other)}
    outside |= {parameter.tensor for parameter in program.interface.parameters}
    accesses = [*(each.target for each in inside), *loads(*evaluated(loop))]
    written: set[Tensor] = set()
    for statement in inside:
        tensor = statement.target.tensor
        is_fresh = tensor not in outside and is_definition(statement)
        is_read_earlier = any(tensor in reads(each) for each in inside[: inside.index(statement) + 1])
        if not (is_fresh and not is_read_earlier) and tensor not in written:
            if not _has_own_slice(symbol, [access for access in accesses if access.tensor is tensor]):
                return None
        written.add(tensor)
    for statement in inside:
        if isinstance(total := statement.value, Reduction) and total.kind == "sum" and statement.axes:
            factors, axes = _operands("mul", total.value), {axis.symbol for axis in statement.axes}
            fixed = [f for f in factors if symbol not in f.symbols and written.isdisjoint(a.tensor for a in loads(f))]
            if len(factors) > len(fixed) and any(factor.symbols >= axes for factor in fixed):
                return statement if statement.origin.users_span and not loads(*total.parts[:-1]) else None
    return None


def _has_own_slice(symbol: Symbol, accesses: list[Load]) -> bool:
    return any(
        all(at.atom is symbol for at in column) for column in zip(*(a.subscripts for a in accesses), strict=True)
    )
