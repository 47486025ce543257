"""An Interface as JSON. Manifests hold this form, so it may gain things but never change: see docs/builds.md."""

from __future__ import annotations

from functools import reduce
from typing import Any

from akg.dsl.errors import Span
from akg.dsl.ir.expression import (
    Apply,
    Cast,
    Constant,
    Expression,
    IndexValue,
    Select,
    Tensor,
    apply,
    cast,
    constant,
    index_of,
    select,
    value_of,
)
from akg.dsl.ir.index import (
    OPERATIONS,
    REBUILD,
    Atom,
    Checked,
    Data,
    Index,
    Site,
    Symbol,
    index,
    symbol,
)
from akg.dsl.ir.program import Interface, Parameter, Requirement
from akg.dsl.ir.types import Type

Term = Any  # an integer, a size's name, or a list of an operation and its operands

_ON_INDICES = {"add": Index.__add__, "mul": Index.__mul__} | {name: REBUILD[kind] for kind, name in OPERATIONS.items()}


def write_signature(interface: Interface) -> dict[str, Any]:
    return {
        "name": interface.name,
        "parameters": [
            {
                "name": parameter.tensor.name,
                "role": parameter.role,
                "type": str(parameter.tensor.type),
                "shape": [write_index(size) for size in parameter.tensor.shape],
            }
            for parameter in interface.parameters
        ],
        "sizes": [size.name for size in interface.sizes],
        "requirements": [{"condition": write_term(r.condition), "message": r.message} for r in interface.requirements],
        "sites": [
            {"tensor": site.tensor, "dimension": site.dimension}
            | {field: getattr(site.span, field) for field in Span.__match_args__}
            for site in interface.sites
        ],
    }


def read_signature(signature: dict[str, Any]) -> Interface:
    """Raises KeyError, TypeError or ValueError for what `write_signature` did not write."""
    return Interface(
        signature["name"],
        tuple(
            Parameter(Tensor(p["name"], Type(p["type"]), tuple(read_index(n) for n in p["shape"])), p["role"])
            for p in signature["parameters"]
        ),
        tuple(map(Symbol, signature["sizes"])),
        tuple(Requirement(read_term(r["condition"]), r["message"]) for r in signature["requirements"]),
        tuple(
            Site(Span(*(site[field] for field in Span.__match_args__)), site["tensor"], site["dimension"])
            for site in signature["sites"]
        ),
    )


def read_index(term: Term) -> Index:
    return index_of(read_term(term))


def write_index(size: Index) -> Term:
    products = [_chain("mul", [n] * (n != 1) + [_atom_term(atom) for atom in atoms]) for atoms, n in size.terms]
    return _chain("add", products + [size.constant] * (size.constant != 0 or not products))


def _chain(operation: str, operands: list[Term]) -> Term:
    return reduce(lambda left, right: [operation, left, right], operands)


def _atom_term(atom: Atom) -> Term:
    match atom:
        case Symbol(name):
            return name
        case Data(value):
            return write_term(value)
        case Checked():
            raise ValueError("a signature cannot hold a bounds check")
    return [OPERATIONS[type(atom)], write_index(atom.left), write_index(atom.right)]


def write_term(value: Expression) -> Term:
    match value:
        case Constant(number, Type.I64):
            return number
        case Constant(number, type):
            return ["constant", str(type), repr(number) if type.is_float else int(number)]
        case IndexValue(size):
            return write_index(size)
        case Cast(operand, type):
            return ["cast", str(type), write_term(operand)]
        case Select():
            return ["select", *map(write_term, value.parts)]
        case Apply(operation, operands):
            return [operation, *map(write_term, operands)]
    raise ValueError(f"a signature cannot hold {value}")


def read_term(term: Term) -> Expression:
    match term:
        case int():
            return value_of(index(term))
        case str():
            return value_of(symbol(term))
        case ["constant", type, number]:
            return constant(float(number) if Type(type).is_float else number, Type(type))
        case ["cast", type, operand]:
            return cast(read_term(operand), Type(type))
        case ["select", condition, then, otherwise]:
            return select(read_term(condition), read_term(then), read_term(otherwise))
        case [str(operation), first, *others]:
            operands = [read_term(operand) for operand in (first, *others)]
            if operation in _ON_INDICES and operands[0].type is Type.I64:
                return value_of(_ON_INDICES[operation](*map(index_of, operands)))
            return apply(operation, *operands)
    raise ValueError(f"{term!r} is not a term")
