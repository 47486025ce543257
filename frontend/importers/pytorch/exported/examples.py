"""Fake inputs with symbolic sizes, and the conditions that the export put on those sizes.

The graph holds only the branches that Python took at the export, so it is wrong for sizes that break the conditions.
The file has them as Python source. They are parsed and interpreted here, never evaluated.
"""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch._export.serde.serialize import deserialize_scalar_type
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from akg.importers.pytorch.sizes import Unsupported

# PyTorch traces a dynamic size as if it were at least this, and then lets a call make it smaller.
_LEAST_TRACED_SIZE = 2

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Not: torch.sym_not,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "max": lambda *sizes: reduce(torch.sym_max, sizes),
    "min": lambda *sizes: reduce(torch.sym_min, sizes),
    "math.ceil": math.ceil,
    "math.floor": math.floor,
    "math.trunc": math.trunc,
    "torch.sym_float": torch.sym_float,
}


def fake_inputs(program: Mapping[str, Any], names: Sequence[str], environment: ShapeEnv) -> dict[str, torch.Tensor]:
    """The graph's inputs of these names. The conditions become the environment's guards."""
    stored, symbols = program["graph_module"], dict[str, torch.SymInt]()

    def size_of(size: Mapping[str, Any]) -> Any:
        if "as_int" in size:
            return size["as_int"]
        if (text := size["as_expr"]["expr_str"]) not in symbols:
            source, hint = ConstantSource(f"size{len(symbols)}"), max(_hint(size), _LEAST_TRACED_SIZE)
            symbol = environment.create_symbol(hint, source, DimDynamic.DYNAMIC)
            symbols[text] = environment.create_symintnode(symbol, hint=hint, source=source)
        return symbols[text]

    def example(described: Mapping[str, Any]) -> torch.Tensor:
        """Its axes lie in memory as they did at the export, since the graph's views rely on that."""
        shape = list(map(size_of, described["sizes"]))
        order = sorted(range(len(shape)), key=lambda axis: -_hint(described["strides"][axis]))
        return torch.empty_permuted(shape, order, dtype=deserialize_scalar_type(described["dtype"]))

    with FakeTensorMode(shape_env=environment):
        inputs = {name: example(stored["graph"]["tensor_values"][name]) for name in names}
    _require_dims(symbols, program["range_constraints"])
    # A strict export may name an argument by its position.
    arguments = [spec for spec in stored["signature"]["input_specs"] if spec.keys() & {"user_input", "constant_input"}]
    by_position = {
        f"flat_args_{position}": inputs[spec["user_input"]["arg"]["as_tensor"]["name"]]
        for position, spec in enumerate(arguments)
        if "as_tensor" in spec.get("user_input", {}).get("arg", {})
    }
    for guard in program.get("guards_code", ()):
        if not re.search(r"\.(stride|storage_offset)\(", guard):  # how a tensor lies in memory is our business
            try:
                torch._check(_interpret(ast.parse(guard, mode="eval").body, by_position | inputs))
            except (SyntaxError, LookupError):
                raise Unsupported(f"the model was exported for {guard}, which akg cannot check") from None
    return inputs


def _hint(size: Mapping[str, Any]) -> int:
    """Its value at the export."""
    return int(size["as_int"] if "as_int" in size else size["as_expr"]["hint"]["as_int"])


def _require_dims(symbols: Mapping[str, torch.SymInt], ranges: Mapping[str, Mapping[str, int | None]]) -> None:
    """Each size that is `scale * dim + shift` for a `Dim` must be so, with that `Dim` in its range."""
    forms = [(form, size) for text, size in symbols.items() if (form := _linear_form(text))]
    dims: dict[str, torch.SymInt] = {}
    for (name, scale, shift), size in sorted(forms, key=lambda pair: pair[0][1:] != (1, 0)):
        dim = dims.setdefault(name, (size - shift) // scale)
        torch._check(size == scale * dim + shift)
    for name, dim in dims.items():
        least, most = (ranges.get(name, {}).get(end) for end in ("min_val", "max_val"))
        if least is not None and least > _LEAST_TRACED_SIZE:
            torch._check(dim >= least)
        if most is not None:
            torch._check(dim <= most)


def _linear_form(text: str) -> tuple[str, int, int] | None:
    """The symbol, scale and shift of a size as SymPy spells it. The guards cover a size of any other form."""

    def read(node: ast.expr) -> Any:
        match node:
            case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                return sympy.Symbol(name)
            case ast.Call(ast.Name("Integer"), [number]):
                return sympy.Integer(int(ast.literal_eval(number)))
            case ast.Call(ast.Name("Add" | "Mul" as kind), operands):
                return (sympy.Add if kind == "Add" else sympy.Mul)(*map(read, operands))
        return sympy.nan

    shift, rest = read(ast.parse(text, mode="eval").body).as_coeff_Add()
    scale, symbol = rest.as_coeff_Mul()
    return (symbol.name, int(scale), int(shift)) if symbol.is_Symbol and scale > 0 else None


def _interpret(node: ast.expr, inputs: Mapping[str, torch.Tensor]) -> Any:
    """A part of a guard such as `L['x'].size()[0] % 2 == 0`. Raises LookupError for what it does not know."""

    def values(*nodes: ast.expr) -> list[Any]:
        return [_interpret(each, inputs) for each in nodes]

    match node:
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.Subscript(ast.Call(ast.Attribute(argument, "size"), []), ast.Constant(int(axis))):
            # PyTorch names an input for its path, and leaves out the name of a `**kwargs`.
            path = _path(argument)
            name, inner = (re.sub(r"[^a-z0-9]", "_", "_".join(keys).lower()) for keys in (path, path[1:]))
            return inputs[name if name in inputs else inner].shape[axis]
        case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]):
            return _OPERATORS[type(kind)](*values(left, right))
        case ast.UnaryOp(kind, operand):
            return _OPERATORS[type(kind)](*values(operand))
        case ast.BoolOp(kind, operands):
            return reduce(_OPERATORS[type(kind)], values(*operands))
        case ast.Call(callee, operands, []):
            return _FUNCTIONS[ast.unparse(callee)](*values(*operands))
    raise LookupError(node)


def _path(node: ast.expr) -> list[str]:
    """`L['x'][0].y` gives x, 0 and y."""
    match node:
        case ast.Name("L"):
            return []
        case ast.Subscript(outer, ast.Constant(key)) | ast.Attribute(outer, key):
            return [*_path(outer), str(key)]
    raise LookupError(node)
