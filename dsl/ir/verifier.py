"""What legal IR is. A breach is our own bug, and is caught here before it can become a wrong kernel."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from akg.dsl.errors import InternalError
from akg.dsl.ir.expression import BITCASTS, Apply, Axis, Expression, Load, Reduction, Select, Tensor
from akg.dsl.ir.index import Checked, Index, Site, Symbol
from akg.dsl.ir.kernel import Contract, For, If, Kernel, Module, Step, expressions_of, parts_of_operation
from akg.dsl.ir.program import Assign, Branch, Interface, Loop, Program, Statement
from akg.dsl.ir.traversal import walk
from akg.dsl.ir.types import Type


def verify_program(program: Program) -> Program:
    _verify_statements(program.body, frozenset(program.interface.sizes), program.interface)
    return program


def verify_module(module: Module) -> Module:
    tensors = {p.tensor for p in module.interface.parameters} | {buffer.tensor for buffer in module.buffers}
    _verify_steps(module.steps, frozenset(module.interface.sizes), tensors, module.interface, in_kernel=False)
    return module


def _verify_statements(block: Iterable[Statement], bound: frozenset[Symbol], interface: Interface) -> None:
    for statement in block:
        match statement:
            case Assign(axes, target, value):
                verify_expressions([target, value], _bind(axes, bound), interface.sites)
                require_legal(target.type is value.type, "a store does not convert", target)
            case Loop(axis, body):
                _verify_statements(body, _bind([axis], bound), interface)
            case Branch(condition, then, otherwise):
                verify_expressions([condition], bound, interface.sites)
                _verify_statements(then + otherwise, bound, interface)


def _verify_steps(
    steps: Iterable[Step], bound: frozenset[Symbol], tensors: set[Tensor], interface: Interface, in_kernel: bool
) -> None:
    for step in steps:
        inner = bound
        match step:
            case For(axis, body):
                _verify_steps(body, _bind([axis], bound), tensors, interface, in_kernel)
            case If(_, then, otherwise):
                _verify_steps(then + otherwise, bound, tensors, interface, in_kernel)
            case Kernel(name, _, grid, buffers, _, body):
                require_legal(not in_kernel, "kernels do not nest", name)
                _verify_steps(
                    body, _bind(grid, bound), tensors | {b.tensor for b in buffers}, interface, in_kernel=True
                )
            case _:
                reduced, folds, stores = parts_of_operation(step)
                inner = _bind(step.axes + reduced, bound)
                require_legal(in_kernel, "an operation stands in a kernel", step)
                require_legal(all(s.target.type is s.value.type for s in stores), "a store does not convert", step)
                folded = {axis.symbol for axis in reduced}
                require_legal(
                    all(folded.isdisjoint(f.target.symbols) for f in folds), "a fold's target stands still", step
                )
                if isinstance(step, Contract):
                    apart = step.columns.symbol not in step.left.symbols and step.rows.symbol not in step.right.symbols
                    require_legal(apart, "each operand of a contraction lacks an axis", step)
        for tensor in verify_expressions(expressions_of(step), inner, interface.sites):
            require_legal(tensor in tensors, "a tensor is a parameter or a buffer", tensor.name)


def _bind(axes: Iterable[Axis], bound: frozenset[Symbol]) -> frozenset[Symbol]:
    inner = bound
    for axis in axes:
        require_legal(axis.symbol not in inner, "an axis hides no other symbol", axis.symbol)
        require_legal(axis.extent.symbols <= bound, "the axes of a box do not depend on each other", axis.extent)
        inner |= {axis.symbol}
    return inner


def verify_expressions(
    roots: list[Expression | Index], bound: frozenset[Symbol], sites: Collection[Site] = ()
) -> Iterable[Tensor]:
    """Returns the tensors that they touch."""
    tensors: dict[Tensor, None] = {}
    for root in roots:
        require_legal(root.symbols <= bound, "every symbol is bound", root)
    for node in walk(*roots):
        match node:
            case Load(tensor, subscripts):
                require_legal(len(subscripts) == len(tensor.shape), "there is a subscript for each dimension", node)
                tensors[tensor] = None
            case Apply(operation, [operand], type) if operation in BITCASTS:
                require_legal(operand.type.bits == type.bits, "a bitcast keeps the width", node)
            case Apply("dot_bf16_bf16", operands):
                require_legal(
                    [x.type for x in operands] == [Type.F32, Type.I32, Type.I32], "it adds words to a float", node
                )
            case Apply(_, operands):
                types = {operand.type for operand in operands}
                require_legal(
                    len(types) == 1 and not types.pop().is_half, "operands have one type, not a half float", node
                )
            case Select(condition, then, otherwise):
                require_legal(condition.type is Type.BOOL and then.type is otherwise.type, "arms have one type", node)
            case Reduction(_, _, value, where):
                require_legal(
                    where.type is Type.BOOL and not value.type.is_half, "a reduction is not of half floats", node
                )
            case Checked(_, _, site):
                require_legal(site in sites, "the interface lists each check", site)
    return tensors


def require_legal(holds: bool, rule: str, subject: object) -> None:
    if not holds:
        raise InternalError(f"illegal IR, since {rule}: {subject}")
