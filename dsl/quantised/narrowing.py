"""The pass: rewrites each quantised product of a Program for the Target's dot products."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from akg.dsl.ir.expression import Axis, Cast, Expression, Load, Reduction, Tensor
from akg.dsl.ir.index import Checked, symbol
from akg.dsl.ir.program import Assign, Branch, Loop, Program, Statement, assignments
from akg.dsl.ir.ranges import Ranges, is_pure
from akg.dsl.ir.statements import Block, Names, cannot_fault, define, element_at, iteration_axes, reads
from akg.dsl.ir.traversal import Rewriter, loads, substitute, walk
from akg.dsl.ir.types import Type
from akg.dsl.quantised.encodings import choose_encoding
from akg.dsl.quantised.lowering import ProductLowering
from akg.dsl.quantised.products import quantised_product
from akg.dsl.target import BF16_DOT, MatrixUnit
from akg.dsl.transforms.normalise import simplify
from akg.dsl.transforms.values import Usage, drop_dead_code

_LARGEST_FORMULA = 200  # nodes


def narrow_products(program: Program, unit: MatrixUnit | None, constants: Collection[Tensor] = ()) -> Program:
    """What it makes from the `constants` alone comes before any loop, where it can be folded."""
    if not (unit and unit.dots and any(_has_narrow_values(each, unit) for each in assignments(program.body))):
        return program
    narrower = _Narrower(program, unit, set(constants))
    inputs = {tensor for tensor, role in narrower.usage.roles.items() if role == "in"}
    body = narrower.block(program.body, _Place(inputs))
    return drop_dead_code(replace(program, body=body)) if narrower.has_changed else program


def _has_narrow_values(statement: Assign, unit: MatrixUnit) -> bool:
    types = {node.type for node in walk(statement.value) if isinstance(node, Load | Cast)}
    return any(type.is_integer and type.bytes < 4 for type in types) or (Type.BF16 in types and BF16_DOT in unit.dots)


def _is_rounding(node: object) -> bool:
    return isinstance(node, Cast) and node.type.is_integer and node.value.type.is_float


@dataclass
class _Place:
    """What is known at some point of a block."""

    settled: set[Tensor]  # will not change before the block ends
    formulas: dict[Tensor, Assign] = field(default_factory=dict)  # of elementwise locals, already expanded
    stored: dict[Hashable, Tensor] = field(default_factory=dict)  # by what they hold, for products to share
    loops: tuple[Axis, ...] = ()
    is_conditional: bool = False

    def inside(self, loop: Axis | None = None) -> _Place:
        loops = (*self.loops, loop) if loop else self.loops
        is_conditional = self.is_conditional or not (loop and loop.extent.known)
        return _Place(set(self.settled), dict(self.formulas), dict(self.stored), loops, is_conditional)


class _Expansion(Rewriter):
    """Puts formulas in place of loads. What is rounded to an integer stays as it is, since it is not looked into."""

    def __init__(self, formulas: dict[Tensor, Assign]) -> None:
        super().__init__()
        self.formulas = formulas

    def visit(self, node: Expression) -> Expression:
        if isinstance(node, Load) and node.tensor in self.formulas and all(map(is_pure, node.subscripts)):
            return element_at(self.formulas[node.tensor], node.subscripts)
        return node if _is_rounding(node) else self.rebuild(node)


class _Narrower:
    def __init__(self, program: Program, unit: MatrixUnit, constants: set[Tensor]) -> None:
        self.unit, self.constants = unit, constants
        self.usage, self.names = Usage(program), Names(program)
        self.outermost: list[Statement] = []
        self.has_changed = False

    def block(self, block: Block, place: _Place, is_outermost: bool = True) -> Block:
        body = self.outermost if is_outermost else []
        for statement in block:
            match statement:
                case Assign():
                    body.append(self._narrowed(statement, place, body))
                    self._note(statement, place)
                case Loop(axis, inner):
                    body.append(Loop(axis, self.block(inner, place.inside(axis), False)))
                case Branch(condition, then, otherwise):
                    body.append(
                        Branch(condition, *(self.block(arm, place.inside(), False) for arm in (then, otherwise)))
                    )
        return tuple(body)

    def _note(self, statement: Assign, place: _Place) -> None:
        if not self.usage.defines_value(statement):
            return
        tensor, nodes = statement.target.tensor, list(walk(statement.value))
        is_elementwise = not any(isinstance(node, Reduction | Checked) for node in nodes)
        is_rounded = tensor.type.is_integer and any(map(_is_rounding, nodes))
        if is_elementwise and not is_rounded and place.settled.issuperset(reads(statement)):
            value = _Expansion(place.formulas)(statement.value)
            if sum(1 for _ in walk(value)) <= _LARGEST_FORMULA:
                place.formulas[tensor] = replace(statement, value=value)
        place.settled.add(tensor)

    def _narrowed(self, statement: Assign, place: _Place, body: list[Statement]) -> Assign:
        if statement.target.tensor in self.constants or not self.names.can_hold(iteration_axes(statement)):
            return statement
        is_constant = partial(self._is_constant, place)
        product = quantised_product(statement, Ranges(place.loops), _Expansion(place.formulas), is_constant)
        if not (product and (encoding := choose_encoding(product, self.unit.dots))):
            return statement
        self.has_changed = True
        store = partial(self._store, statement, place, body)
        return ProductLowering(statement, product, encoding, self.unit.width(Type.I32), store).result()

    def _is_constant(self, place: _Place, value: Expression, ranges: Ranges) -> bool:
        """Whether it can be computed ahead of the call, for every pass of the loops around it."""
        is_static = all(ranges.extents.get(each, symbol("size")).known for each in value.symbols)
        if not (is_static and self.constants.issuperset(load.tensor for load in loads(value))):
            return False
        return not place.is_conditional or cannot_fault(value, ranges)

    def _store(
        self, owner: Assign, place: _Place, body: list[Statement], role: str, axes: Sequence[Axis], value: Expression
    ) -> Load:
        is_constant = self._is_constant(place, value, Ranges([*place.loops, *axes]))
        axes = [axis for axis in (*(place.loops if is_constant else ()), *axes) if axis.symbol in value.symbols]
        numbered = {axis.symbol: symbol(f"@{n}") for n, axis in enumerate(axes)}
        key = substitute(value, numbered), *(axis.extent for axis in axes)
        if (tensor := place.stored.get(key)) is None:
            definition = define(self.names.fresh(f"{owner.target.tensor.name}.{role}"), axes, value, owner.origin)
            tensor = definition.target.tensor
            (self.outermost if is_constant else body).append(simplify(definition, Ranges(place.loops)))
            if is_constant:
                self.constants.add(tensor)
            if place.settled.issuperset(reads(definition)):
                place.stored[key] = tensor
                place.settled.add(tensor)
        return Load(tensor, tuple(axis.index for axis in axes))
