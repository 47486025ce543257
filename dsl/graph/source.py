"""Expressions as `.akg` source that is elaborated to the same values, in the same types."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from akg.dsl.ir.expression import (
    BITCASTS,
    FALSE,
    TRUE,
    Apply,
    Axis,
    Cast,
    Constant,
    Expression,
    IndexValue,
    Load,
    Reduction,
    Select,
    Tensor,
    constant,
)
from akg.dsl.ir.index import Atom, Checked, Data, Greatest, Index, Least, Quotient, Symbol
from akg.dsl.ir.printer import SIGNS
from akg.dsl.ir.types import Scalar, Type

# Python's precedences, from the loosest.
_CHOICE, _OR, _AND, _NOT, _COMPARISON, _BIT_OR, _BIT_XOR, _BIT_AND, _SHIFT, _SUM, _PRODUCT, _PREFIX, _POWER, _ATOM = (
    range(14)
)
_PRECEDENCE = {"or": _BIT_OR, "xor": _BIT_XOR, "and": _BIT_AND, "pow": _POWER}
_PRECEDENCE |= dict.fromkeys(("lt", "le", "eq", "ne"), _COMPARISON) | dict.fromkeys(("shl", "shr"), _SHIFT)
_PRECEDENCE |= dict.fromkeys(("add", "sub"), _SUM) | dict.fromkeys(("mul", "div", "floordiv", "mod"), _PRODUCT)
_TYPES_OF_NUMBERS = (Type.BOOL, Type.I64, Type.F64)


@dataclass(frozen=True)
class _Text:
    text: str
    precedence: int = _ATOM
    is_number: bool = False  # made of literals and indices, so that it takes the type of the tensor that it meets

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def source_of(value: Expression) -> str:
    return _expression(value).text


def source_of_index(value: Index) -> str:
    return _index(value).text


def source_of_declaration(tensor: Tensor) -> str:
    return f"{tensor.name}: {tensor.type}[{', '.join(map(source_of_index, tensor.shape))}]"


def source_of_ranges(axes: Iterable[Axis]) -> str:
    return ", ".join(f"{axis.symbol.name} in range({source_of_index(axis.extent)})" for axis in axes)


def source_of_number(value: Scalar) -> str:
    return str(value).lower()


def _expression(node: Expression) -> _Text:
    match node:
        case Constant():
            return _constant(node)
        case IndexValue(position):
            return _index(position)
        case Load(tensor, subscripts):
            return _Text(f"{tensor.name}[{', '.join(map(source_of_index, subscripts))}]" if subscripts else tensor.name)
        case Cast(value, Type.F32) if value.type.is_half:  # the language computes with half floats in f32
            return _expression(value)
        case Cast(value, type):
            return _Text(f"{type}({_operands(value)[0].text})")
        case Apply(operation, [operand], type) if operation in BITCASTS:
            return _Text(f"bitcast({_operands(operand)[0].text}, {type})")
        case Apply():
            return _operation(node)
        case Select():
            return _choice(node)
    return _reduction(node)


def _constant(node: Constant) -> _Text:
    value = node.value
    if isinstance(value, float):
        shortest = (float(f"{value:.{digits}g}") for digits in range(6, 18))
        value = next((number for number in shortest if constant(number, node.type) is node), value)
    elif value >> 63 > 0:  # too large for a literal, so it is written as the negative number that wraps to it
        return _Text(f"{node.type}({value - (1 << 64)})")
    text = source_of_number(value)
    return _Text(text, _PREFIX if text.startswith("-") else _ATOM, is_number=True)


def _operands(*nodes: Expression) -> list[_Text]:
    """Operands of one type. If all are numbers, the first gets a cast to say which."""
    texts, type = [_expression(node) for node in nodes], nodes[0].type
    if type not in _TYPES_OF_NUMBERS and all(text.is_number for text in texts):
        texts[0] = _Text(f"{type}({texts[0].text})")
    return texts


def _operation(node: Apply) -> _Text:
    operands, name = _operands(*node.operands), node.operation
    is_number = all(operand.is_number for operand in operands)
    if name == "not" and node.type is Type.BOOL:
        return _Text(f"not {operands[0].within(_NOT)}", _NOT, is_number)
    if name in ("neg", "not"):
        return _Text(("-" if name == "neg" else "~") + operands[0].within(_POWER), _PREFIX, is_number)
    if name not in _PRECEDENCE:
        return _Text(f"{name}({', '.join(operand.text for operand in operands)})", _ATOM, is_number)
    precedence = _PRECEDENCE[name]
    left = operands[0].within(precedence + (precedence in (_COMPARISON, _POWER)))
    return _Text(f"{left} {SIGNS[name]} {operands[1].within(precedence + 1)}", precedence, is_number)


def _choice(node: Select) -> _Text:
    condition, (then, otherwise) = _expression(node.condition), _operands(node.then, node.otherwise)
    is_number = then.is_number and otherwise.is_number
    if node.otherwise is FALSE:
        return _Text(f"{condition.within(_AND)} and {then.within(_AND)}", _AND, is_number)
    if node.then is TRUE:
        return _Text(f"{condition.within(_OR)} or {otherwise.within(_OR)}", _OR, is_number)
    return _Text(f"{then.within(_OR)} if {condition.within(_OR)} else {otherwise.text}", _CHOICE, is_number)


def _reduction(node: Reduction) -> _Text:
    kind = {"max": "any", "min": "all"}.get(node.kind, node.kind) if node.type is Type.BOOL else node.kind
    [value] = _operands(node.value)
    condition = "" if node.where is TRUE else f" if {_expression(node.where).within(_OR)}"
    return _Text(f"{kind}({value.text} for {source_of_ranges(node.axes)}{condition})", _ATOM, value.is_number)


def _index(value: Index) -> _Text:
    if value.atom:
        return _atom(value.atom)
    # Positive terms go first, since a slice's bound that starts with `-` would count from the end.
    terms = sorted([*value.terms, *[((), value.constant)] * (value.constant != 0)], key=lambda term: term[1] < 0)
    text = ""
    for product, n in terms:
        factors = [_atom(atom).within(_PREFIX) for atom in product] + [str(abs(n))] * (abs(n) != 1 or not product)
        text += (" - " if n < 0 else " + ") + " * ".join(factors)
    text = ("-" if text.startswith(" -") else "") + (text[3:] or "0")
    return _Text(text, _ATOM if text.isdigit() else _SUM, is_number=True)


def _atom(atom: Atom) -> _Text:
    match atom:
        case Symbol(name):
            return _Text(name, is_number=True)
        case Data(value):
            return _expression(value)
        case Checked(position):
            return _index(position)
        case Least(left, right) | Greatest(left, right):
            name = "min" if isinstance(atom, Least) else "max"
            return _Text(f"{name}({source_of_index(left)}, {source_of_index(right)})", is_number=True)
    sign = "//" if isinstance(atom, Quotient) else "%"
    return _Text(f"{_index(atom.left).within(_PRODUCT)} {sign} {_index(atom.right).within(_PREFIX)}", _PRODUCT, True)
