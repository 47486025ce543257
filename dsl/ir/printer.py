"""Programs and Modules as text, for people to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from akg.dsl.ir import kernel as tile
from akg.dsl.ir.expression import (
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
from akg.dsl.ir.program import Assign, Branch, Interface, Loop, Program, Statement
from akg.dsl.ir.traversal import parts_of, walk

SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "pow": "**", "lt": "<"}
SIGNS |= {"le": "<=", "eq": "==", "ne": "!=", "and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"}


def format_index(value: Index) -> str:
    text = ""
    for product, n in (*value.terms, ((), value.constant)):
        if n:
            factors = [str(abs(n))] * (abs(n) != 1 or not product) + [_format_atom(atom) for atom in product]
            text += (" - " if n < 0 else " + ") + " * ".join(factors)
    return ("-" if text.startswith(" -") else "") + (text[3:] or "0")


def _format_atom(atom: Atom) -> str:
    match atom:
        case Symbol(name):
            return name
        case Data(value):
            return f"({value})" if isinstance(value, Apply | Select) else str(value)
        case Checked(position, size):
            return f"checked({position}, {size})"
        case Least(left, right) | Greatest(left, right):
            return f"{'min' if isinstance(atom, Least) else 'max'}({left}, {right})"
    sides = [str(side) if side.atom or not side.terms else f"({side})" for side in (atom.left, atom.right)]
    return f"({sides[0]} {'//' if isinstance(atom, Quotient) else '%'} {sides[1]})"


def format_expression(root: Expression) -> str:
    """A computed value that is used several times is spelt once, as `($1 := ...)`."""
    uses = Counter(part for node in walk(root) for part in parts_of(node))
    names: dict[Expression, str] = {}

    def operand(node: Expression) -> str:
        if node in names:
            return names[node]
        text = spell(node)
        if uses[node] > 1 and isinstance(node, Apply | Select | Reduction):
            names[node] = f"${len(names) + 1}"
            return f"({names[node]} := {text})"
        loose = isinstance(node, Select) or (isinstance(node, Apply) and node.operation in SIGNS)
        return f"({text})" if loose or (isinstance(node, IndexValue) and not node.index.atom) else text

    def spell(node: Expression) -> str:
        match node:
            case Constant(float(value), type):
                texts = (f"{value:.{digits}g}" for digits in range(6, 18))
                return next((text for text in texts if constant(float(text), type) is node), str(value))
            case Constant(value):
                return str(value).lower()
            case IndexValue(position):
                return str(position)
            case Load(tensor, subscripts):
                return f"{tensor.name}[{commas(subscripts)}]"
            case Apply(operation, operands) if operation in SIGNS:
                return f" {SIGNS[operation]} ".join(map(operand, operands))
            case Apply(operation, operands):
                return f"{operation}({commas(map(operand, operands))})"
            case Cast(value, type):
                return f"{type}({operand(value)})"
            case Select(condition, then, otherwise):
                return f"{operand(then)} if {operand(condition)} else {operand(otherwise)}"
        where = "" if node.where is TRUE else f" if {operand(node.where)}"
        return f"{node.kind}({operand(node.value)} for {format_axes(node.axes)}{where})"

    return spell(root)


def format_axes(axes: Iterable[Axis]) -> str:
    return commas(f"{axis.symbol.name} < {axis.extent}" for axis in axes)


def format_tensor(tensor: Tensor) -> str:
    return f"{tensor.name}: {tensor.type}[{commas(tensor.shape)}]"


def format_statements(statements: Iterable[Statement]) -> Iterator[str]:
    for statement in statements:
        match statement:
            case Assign(axes, target, value, _, combine):
                sign = SIGNS.get(combine, combine) if combine else ""
                yield f"{target} {sign}= {value}" + (f"  for {format_axes(axes)}" if axes else "")
            case Loop(axis, body):
                yield from format_block(f"for {format_axes([axis])}", format_statements(body))
            case Branch(condition, then, otherwise):
                yield from format_block(f"if {condition}", format_statements(then))
                yield from format_block("else", format_statements(otherwise)) if otherwise else ()


def format_program(program: Program) -> str:
    return "\n".join(_operator(program.interface, format_statements(program.body)))


def format_module(module: tile.Module) -> str:
    return "\n".join(_operator(module.interface, [*_buffers(module.buffers), *format_steps(module.steps)]))


def format_steps(steps: Iterable[tile.Step]) -> Iterator[str]:
    for step in steps:
        match step:
            case tile.Kernel(name=name, grid=grid, buffers=buffers, body=body):
                yield from format_block(
                    f"kernel {name} grid({format_axes(grid)})", [*_buffers(buffers), *format_steps(body)]
                )
            case tile.For(axis, body):
                yield from format_block(f"for {format_axes([axis])}", format_steps(body))
            case tile.If(condition, then, otherwise):
                yield from format_block(f"if {condition}", format_steps(then))
                yield from format_block("else", format_steps(otherwise)) if otherwise else ()
            case _:
                reduced, folds, stores = tile.parts_of_operation(step)
                head = f"{type(step).__name__.lower()}({format_axes(step.axes)})"
                lines = [f"{store.target} = {store.value}" for store in stores]
                lines += [
                    f"{f.target} = {f.kind}({f.value}{'' if f.where is TRUE else f' if {f.where}'})" for f in folds
                ]
                if isinstance(step, tile.Contract):  # its stores come after its fold
                    lines.insert(0, lines.pop())
                yield from format_block(f"{head} over({format_axes(reduced)})" if folds else head, lines)


def _operator(interface: Interface, body: Iterable[str]) -> Iterator[str]:
    parameters = commas(f"{p.role} {format_tensor(p.tensor)}" for p in interface.parameters)
    requirements = [f"require {requirement.condition}" for requirement in interface.requirements]
    return format_block(f"op {interface.name}({parameters})", [*requirements, *body])


def _buffers(buffers: Iterable[tile.Buffer]) -> list[str]:
    return [f"buffer {format_tensor(buffer.tensor)} at {buffer.offset}" for buffer in buffers]


def format_block(head: str, body: Iterable[str]) -> Iterator[str]:
    yield head + " {"
    yield from ("  " + line for line in body)
    yield "}"


def commas(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
