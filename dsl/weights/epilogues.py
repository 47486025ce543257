"""Folds a bias and a batch norm into the product before them: all their steps become one multiply-add.

The product's weight stays as it is, so it is neither rounded again nor stored a second time.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from akg.dsl.ir.expression import Apply, Expression, Load, Tensor, apply, constant
from akg.dsl.ir.program import Assign, Program, Statement
from akg.dsl.ir.ranges import is_pure
from akg.dsl.ir.statements import element_at, reads, reduction_of
from akg.dsl.ir.traversal import Replacement, loads, walk
from akg.dsl.transforms.values import Usage, drop_dead_code
from akg.dsl.weights.folding import find_constants

_LARGEST_CHAIN = 60  # nodes


@dataclass(frozen=True)
class _Affine:
    """`product * scale + shift`, where the scale and the shift are constants. None is a scale of 1 or a shift of 0."""

    product: Load
    scale: Expression | None = None
    shift: Expression | None = None

    def scaled(self, operation: str, factor: Expression) -> _Affine:
        scale = apply(operation, self.scale or constant(1, factor.type), factor)
        return _Affine(self.product, scale, self.shift and apply(operation, self.shift, factor))

    def shifted(self, term: Expression) -> _Affine:
        return _Affine(self.product, self.scale, apply("add", self.shift, term) if self.shift else term)


def merge_epilogues(program: Program, weights: Collection[Tensor]) -> Program:
    constants, usage = set(find_constants(program, weights)), Usage(program)
    products: set[Tensor] = set()
    steps: dict[Tensor, Assign] = {}  # those with one reader, each in terms of its product

    def expand(node: Expression) -> Expression:
        if isinstance(node, Load) and node.tensor in steps and all(map(is_pure, node.subscripts)):
            return element_at(steps[node.tensor], node.subscripts)
        return node

    body: list[Statement] = []
    for statement in program.body:
        if isinstance(statement, Assign) and (tensor := statement.target.tensor) not in constants:
            if (reduction := reduction_of(statement)) and reduction.kind == "sum" and reduction.type.is_float:
                if usage.defines_value(statement) and not constants.isdisjoint(reads(statement)):
                    products.add(tensor)
            elif not (products | steps.keys()).isdisjoint(reads(statement)):
                value = Replacement(expand)(statement.value)
                is_short = sum(1 for _ in walk(value)) <= _LARGEST_CHAIN
                if is_short and (form := _affine(value, products, constants)) and _is_per_channel(form):
                    if usage.defines_value(statement) and usage.readers[tensor] == 1:
                        steps[tensor] = replace(statement, value=value)
                    if form.scale and form.shift and _operations_on(form.product, value) > 2:
                        value = apply("add", apply("mul", form.product, form.scale), form.shift)
                        statement = replace(statement, value=value)
        body.append(statement)
    return drop_dead_code(replace(program, body=tuple(body)))


def _affine(value: Expression, products: set[Tensor], constants: set[Tensor]) -> _Affine | None:
    if isinstance(value, Load):
        return _Affine(value) if value.tensor in products else None
    if not (isinstance(value, Apply) and value.operation in ("add", "sub", "mul", "div")):
        return None
    left, right = value.operands
    if value.operation in ("add", "mul") and _is_constant(left, constants):
        left, right = right, left
    if not (_is_constant(right, constants) and (form := _affine(left, products, constants))):
        return None
    if value.operation in ("mul", "div"):
        return form.scaled(value.operation, right)
    return form.shifted(right if value.operation == "add" else apply("neg", right))


def _is_constant(value: Expression, constants: set[Tensor]) -> bool:
    return all(load.tensor in constants for load in loads(value))


def _is_per_channel(form: _Affine) -> bool:
    return len({symbol for part in (form.scale, form.shift) if part for symbol in part.symbols}) <= 1


def _operations_on(product: Load, value: Expression) -> int:
    return sum(isinstance(node, Apply) and product in loads(node) for node in walk(value))
