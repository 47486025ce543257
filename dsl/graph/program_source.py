"""A Program as the `.akg` source of one operator, which means the same."""

from __future__ import annotations

import keyword
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from akg.dsl.graph.source import source_of, source_of_declaration, source_of_ranges
from akg.dsl.ir.expression import Apply, Axis, Expression, Load, Reduction, Select, Tensor, apply
from akg.dsl.ir.index import symbol
from akg.dsl.ir.printer import SIGNS
from akg.dsl.ir.program import ENDLESS, Assign, Branch, Loop, Program, Statement, exit_condition
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.renaming import Renaming
from akg.dsl.ir.statements import Block, Names, cannot_fault, define, is_definition, map_assigns, reads, writes
from akg.dsl.ir.traversal import Replacement, parts_of, tree_size, walk
from akg.dsl.ir.types import Type
from akg.dsl.sema.builtin_names import BUILTIN_NAMES
from akg.dsl.transforms.normalise import read_before_writing
from akg.dsl.transforms.values import adopt_outputs, drop_dead_code, eliminate_common_subexpressions

RESERVED = {"true", "false", "inf", "nan", "pi", "inout", "require", "range", *keyword.kwlist, *BUILTIN_NAMES}

_WIDTH = 120
_LARGEST_REPEATED = 6  # nodes; a larger value that a statement uses twice gets a local
_INDICES = "ijklmn"


def format_as_source(program: Program) -> str:
    program = adopt_outputs(drop_dead_code(eliminate_common_subexpressions(program)))  # without idle copies
    program = _with_plain_names(_with_shared_values_named(read_before_writing(program)))
    interface = program.interface
    inputs = [p for p in interface.parameters if p.role != "out"]
    outputs = [p.tensor for p in interface.parameters if p.role == "out"]
    lines = [f"require {source_of(each.condition)}" for each in interface.requirements]
    lines += _Writer(outputs).block(program.body, {parameter.tensor for parameter in inputs})
    declared = ["inout " * (p.role == "inout") + source_of_declaration(p.tensor) for p in inputs]
    signature = source_of_signature(interface.name, declared, list(map(source_of_declaration, outputs)))
    return "\n  ".join([f"op {signature} {{", *lines]) + "\n}\n"


def source_of_signature(name: str, inputs: list[str], outputs: list[str]) -> str:
    is_short = len(name) + sum(len(each) + 2 for each in inputs + outputs) < _WIDTH - len("op () -> () {")

    def listed(parameters: list[str]) -> str:
        if is_short or not parameters:
            return ", ".join(parameters)
        return "".join(f"\n  {parameter}," for parameter in parameters) + "\n"

    return f"{name}({listed(inputs)})" + (f" -> ({listed(outputs)})" if outputs else "")


def _with_shared_values_named(program: Program) -> Program:
    names = Names(program)

    def named(statement: Assign, ranges: Ranges) -> Iterator[Assign]:
        uses = Counter(part for node in walk(statement.value) for part in parts_of(node))
        in_scope = names.sizes | {axis.symbol for axis in ranges.axes + statement.axes}
        locals_: list[Assign] = []

        def name(old: Expression, new: Expression) -> Expression:
            axes = [axis for axis in statement.axes if axis.symbol in new.symbols]
            is_worth_it = uses[old] > 1 and tree_size(new) > _LARGEST_REPEATED and new.type is not Type.I64
            if is_worth_it and new.symbols <= in_scope and names.can_hold(axes):
                if cannot_fault(new, ranges.inside(axes)):
                    locals_.append(define(names.fresh("t"), axes, new, statement.origin))
                    return locals_[-1].target
            return new

        values: dict[Expression, Expression] = {}
        for node in walk(statement.value):
            if isinstance(node, Apply | Select | Reduction) and uses[node] > 1:
                new = _with_values(node, values)
                values[new] = name(node, new)
        yield from (*locals_, replace(statement, value=_with_values(statement.value, values)))

    return map_assigns(program, named)


def _with_values(root: Expression, values: dict[Expression, Expression]) -> Expression:
    return Replacement(lambda node: values.get(node, node))(root)


def _with_plain_names(program: Program) -> Program:
    """The compiler's own names have signs in them, such as `x.tape` and `@0`."""
    interface, taken = program.interface, set(RESERVED)

    def identifier(name: str) -> str:
        if name[0] == "@" and name[1:].isdigit() and int(name[1:]) < len(_INDICES):
            name = _INDICES[int(name[1:])]
        stem = re.sub(r"\W+", "_", name).strip("_") if not name.isidentifier() else name
        stem = stem if stem.isidentifier() else f"i{stem}"
        candidates = (stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 3)))
        taken.add(chosen := next(each for each in candidates if each not in taken))
        return chosen

    kept = {*(parameter.tensor.name for parameter in interface.parameters), *(size.name for size in interface.sizes)}
    kept = {name for name in kept if name.isidentifier()}
    taken |= kept
    sizes = {size.name for size in interface.sizes} & kept
    renaming = Renaming(
        lambda name: name if name in kept - sizes else identifier(name),
        lambda name: symbol(name if name in sizes else identifier(name)),
    )
    parameters = tuple(replace(each, tensor=renaming.tensor(each.tensor)) for each in interface.parameters)
    requirements = tuple(replace(each, condition=renaming(each.condition)) for each in interface.requirements)
    interface = replace(interface, parameters=parameters, requirements=requirements)
    return Program(interface, tuple(map(renaming.statement, program.body)))


class _Writer:
    def __init__(self, outputs: Sequence[Tensor]) -> None:
        self.outputs = outputs

    def block(self, block: Block, declared: set[Tensor]) -> Iterator[str]:
        """A local that only one loop or branch uses, and that is set whole there first, is declared inside it."""
        declared = set(declared)
        users = Counter(tensor for statement in block for tensor in {*reads(statement), *writes(statement)})
        for statement in block:
            for tensor in writes(statement):
                is_private = users[tensor] == 1 and tensor not in self.outputs and _sets_first(statement, tensor)
                if tensor not in declared and (isinstance(statement, Assign) or not is_private):
                    declared.add(tensor)
                    yield from self._declaration(
                        tensor, isinstance(statement, Assign) and _sets_first(statement, tensor)
                    )
            yield from self._statement(statement, declared)

    def _declaration(self, tensor: Tensor, is_set_next: bool) -> list[str]:
        zero = "" if is_set_next else " = false" if tensor.type is Type.BOOL else " = 0"
        if tensor in self.outputs:
            return [tensor.name + zero] if zero else []
        return [source_of_declaration(tensor) + zero]

    def _statement(self, statement: Statement, declared: set[Tensor]) -> Iterator[str]:
        match statement:
            case Assign():
                yield from _assignment(statement)
            case Loop(axis, [Branch(_, body)]) if axis.extent is ENDLESS and (running := exit_condition(statement)):
                yield from _braced(f"while {source_of(running)}", self.block(body, declared))
            case Loop(axis, body):
                yield from _braced(f"for {source_of_ranges([axis])}", self.block(body, declared))
            case Branch(condition, then, otherwise):
                lines = _braced(f"if {source_of(condition)}", self.block(then, declared))
                yield from [*lines[:-1], *_braced("} else", self.block(otherwise, declared))] if otherwise else lines


def _sets_first(statement: Statement, tensor: Tensor) -> bool:
    """Whether each use of the tensor within the statement follows a definition in the same block or one around it."""
    if isinstance(statement, Assign):
        return is_definition(statement) and statement.target.tensor is tensor and tensor not in reads(statement)
    if tensor in reads(
        replace(statement, body=()) if isinstance(statement, Loop) else Branch(statement.condition, (), ())
    ):
        return False
    blocks = [statement.body] if isinstance(statement, Loop) else [statement.then, statement.otherwise]
    users = [[each for each in block if tensor in reads(each) + writes(each)] for block in blocks]
    return all(
        _sets_first(first, tensor) and (isinstance(first, Assign) or not others)
        for first, *others in filter(None, users)
    )


def _assignment(statement: Assign) -> list[str]:
    """An index gets its range from the target. An axis for which that would be another range becomes a loop."""
    target, value, combine = statement.target, statement.value, statement.combine
    dimensions = dict(reversed(list(zip(target.subscripts, target.tensor.shape, strict=True))))
    loops: Sequence[Axis] = [axis for axis in statement.axes if dimensions.get(axis.index) is not axis.extent]
    free = {axis.symbol for axis in statement.axes if axis not in loops}
    if (combine and combine not in SIGNS) or any(not free.isdisjoint(axis.extent.symbols) for axis in loops):
        loops = statement.axes
    if combine and combine not in SIGNS:
        value, combine = apply(combine, target, value), None
    is_plain = len(free) == len(target.subscripts) and not loops and not combine
    if (
        is_plain
        and isinstance(value, Load)
        and (value.subscripts, value.tensor.shape) == (target.subscripts, target.tensor.shape)
    ):
        return [f"{target.tensor.name} = {value.tensor.name}"]
    if is_plain and free.isdisjoint(value.symbols):
        return [f"{target.tensor.name} = {source_of(value)}"]
    line = f"{source_of(target)} {SIGNS[combine] if combine else ''}= {source_of(value)}"
    return _braced(f"for {source_of_ranges(loops)}", [line]) if loops else [line]


def _braced(head: str, body: Iterator[str] | list[str]) -> list[str]:
    return [head + " {", *("  " + line for line in body), "}"]
