"""Treats tensors as values: one name for each, none computed twice, none computed for nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

from akg.dsl.analysis.loop_nests import has_contraction
from akg.dsl.ir.expression import Expression, Load, Tensor
from akg.dsl.ir.index import symbol
from akg.dsl.ir.program import Assign, Branch, Loop, Program, Statement, assignments
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.statements import (
    RECOMPUTED,
    Block,
    Names,
    evaluated,
    is_definition,
    map_blocks,
    only_writing,
    reads,
    rename,
    retarget,
    rewrite_statement,
    writes,
)
from akg.dsl.ir.traversal import Replacement, loads, substitute


class Usage:
    """How often the statements of a program write and read each tensor."""

    def __init__(self, program: Program) -> None:
        self.roles = {parameter.tensor: parameter.role for parameter in program.interface.parameters}
        self.writers = Counter(statement.target.tensor for statement in assignments(program.body))
        self.readers = count_readers(program.body)

    def defines_value(self, statement: Statement) -> bool:
        """Whether this is the one statement that sets a local, and sets all of it."""
        if not isinstance(statement, Assign):
            return False
        tensor = statement.target.tensor
        return tensor not in self.roles and self.writers[tensor] == 1 and is_definition(statement)

    def defines_box(self, statement: Assign) -> bool:
        """The same, but it may set only a leading part of each dimension, as it does for a slice that shrinks."""
        target = statement.target
        extents = {axis.index: axis.extent for axis in statement.axes if axis.extent.is_pure}
        shape = tuple(extents.get(at, size) for at, size in zip(target.subscripts, target.tensor.shape, strict=True))
        is_local = target.tensor not in self.roles and self.writers[target.tensor] == 1
        return is_local and is_definition(retarget(statement, Tensor(target.tensor.name, target.type, shape)))


def count_readers(block: Block) -> Counter[Tensor]:
    """For each tensor, how many statements at any depth read it."""
    readers: Counter[Tensor] = Counter()
    for statement in block:
        match statement:
            case Assign():
                readers.update(reads(statement))
            case Loop(axis, body):
                readers.update(count_readers(body) + Counter(load.tensor for load in loads(axis.extent)))
            case Branch(condition, then, otherwise):
                readers.update(count_readers(then + otherwise) + Counter(load.tensor for load in loads(condition)))
    return readers


def rename_to_ssa(program: Program) -> Program:
    """A tensor that is set whole several times gets a new name each time, but for the last."""
    names = Names(program)
    left = Counter(s.target.tensor for s in program.body if isinstance(s, Assign) and is_definition(s))
    current: dict[Tensor, Tensor] = {}
    body = []
    for statement in program.body:
        renamed = rename(statement, current)
        if isinstance(statement, Assign) and isinstance(renamed, Assign) and is_definition(statement):
            tensor = statement.target.tensor
            left[tensor] -= 1
            current[tensor] = Tensor(names.fresh(tensor.name), tensor.type, tensor.shape) if left[tensor] else tensor
            renamed = retarget(renamed, current[tensor])
        body.append(renamed)
    return replace(program, body=tuple(body))


def forward_results(program: Program) -> Program:
    """A local that is only copied somewhere, by the next statement, is computed there."""
    usage = Usage(program)

    def forward(block: Block, ranges: Ranges) -> list[Statement]:
        body: list[Statement] = []
        for statement in block:
            source, last = _copied(statement), body[-1] if body else None
            if isinstance(statement, Assign) and isinstance(last, Assign) and last.target.tensor is source:
                if usage.defines_value(last) and usage.readers[last.target.tensor] == 1:
                    statement = retarget(last, statement.target.tensor)
                    body.pop()
            body.append(statement)
        return body

    return replace(program, body=map_blocks(program.body, forward, Ranges()))


def adopt_outputs(program: Program) -> Program:
    """A local whose last state is copied to an output lives in that output from the start."""
    usage = Usage(program)
    homes: dict[Tensor, Tensor] = {}
    defined: set[Tensor] = set()
    touched: set[Tensor] = set()
    pending = usage.writers.copy()
    body = []
    for statement in program.body:
        source = _copied(statement)
        pending.subtract(inner.target.tensor for inner in assignments([statement]))
        if isinstance(statement, Assign) and is_definition(statement):
            tensor = statement.target.tensor
            if source in defined and source not in homes and not pending[source]:
                if usage.roles.get(tensor) == "out" and usage.writers[tensor] == 1 and tensor not in touched:
                    homes[source] = tensor
                    continue
            if tensor not in usage.roles and tensor not in touched and tensor not in reads(statement):
                defined.add(tensor)
        touched.update(reads(statement), writes(statement))
        body.append(statement)
    return replace(program, body=tuple(rename(statement, homes) for statement in body))


def adopt_transposed_outputs(program: Program) -> Program:
    """The same for a local that a loop computes, if its copy has the dimensions in another order."""
    usage, body = Usage(program), list(program.body)
    for statement in program.body:
        match statement:
            case Assign(_, Load(output), Load(local, own)) if usage.roles.get(output) == "out":
                before = body[: (position := body.index(statement)) if statement in body else 0]
                writers = [each for each in before if local in writes(each)]
                is_final = sum(s.target.tensor is local for s in assignments(writers)) == usage.writers[local]
                is_free = usage.writers[output] == 1 and not usage.readers[output] and local not in usage.roles
                if is_final and is_free and any(isinstance(each, Loop) for each in writers):
                    if is_definition(statement) and is_definition(replace(statement, target=Load(local, own))):
                        del body[position]
                        body = [_moved(each, Load(local, own), statement.target) for each in body]
    return replace(program, body=tuple(body))


def _moved(statement: Statement, old: Load, new: Load) -> Statement:
    """With each element of one tensor in the place that two corresponding elements show."""
    if old.tensor not in reads(statement) + writes(statement):
        return statement

    def move(node: Expression) -> Expression:
        if isinstance(node, Load) and node.tensor is old.tensor:
            given = dict(zip(old.subscripts, node.subscripts, strict=True))
            return Load(new.tensor, tuple(given[at] if at.terms else at for at in new.subscripts))
        return node

    def store(inner: Assign) -> Assign:
        target = move(inner.target)
        assert isinstance(target, Load)
        return replace(inner, target=target)

    return rewrite_statement(statement, Replacement(move), store)


def eliminate_common_subexpressions(program: Program) -> Program:
    """A local that copies another value, or repeats its computation, is that value."""
    usage = Usage(program)

    def eliminate(block: Block, settled: set[Tensor], computed: dict[Hashable, Tensor], in_loop: bool) -> Block:
        aliases: dict[Tensor, Tensor] = {}
        body: list[Statement] = []
        for position, original in enumerate(block):
            statement = rename(original, aliases)
            if isinstance(statement, Loop) and any(map(has_contraction, assignments(statement.body))):
                # Such a loop stays around its kernels, as one over layers does. Others are scheduled whole.
                statement = Loop(statement.axis, eliminate(statement.body, set(settled), dict(computed), True))
            elif isinstance(statement, Assign) and is_definition(statement):
                tensor = statement.target.tensor
                if usage.writers[tensor] == 1 and settled.issuperset(reads(statement)):
                    twin = _copied(statement) or computed.setdefault(_computation(statement), tensor)
                    if twin is not tensor and tensor not in usage.roles:
                        # In a loop, it may also be read in the next iteration or after the last.
                        if not in_loop or count_readers(block[position + 1 :])[tensor] == usage.readers[tensor]:
                            aliases[tensor] = twin
                            continue
                if usage.writers[tensor] == 1:
                    settled.add(tensor)
            body.append(statement)
        return tuple(body)

    inputs = {tensor for tensor, role in usage.roles.items() if role == "in"}
    return replace(program, body=eliminate(program.body, inputs, {}, False))


def _copied(statement: Statement) -> Tensor | None:
    """The tensor that this statement copies whole, if that is all it does."""
    match statement:
        case Assign(_, Load(tensor, subscripts), Load(source, same)) if same == subscripts:
            return source if source.shape == tensor.shape and is_definition(statement) else None
    return None


def _computation(statement: Assign) -> Hashable:
    places = {s.atom: symbol(f"@{n}") for n, s in enumerate(statement.target.subscripts) if s.terms}
    copy = [call.number for call in statement.origin.calls if call.name == RECOMPUTED]
    return *copy, statement.target.tensor.shape, substitute(statement.value, places)  # type: ignore[arg-type]


def drop_dead_code(program: Program) -> Program:
    sources: dict[Tensor, list[Tensor]] = {}

    def collect(block: Block, control: list[Tensor]) -> None:
        for statement in block:
            if isinstance(statement, Assign):
                sources.setdefault(statement.target.tensor, []).extend(reads(statement) + control)
            else:
                steering = [load.tensor for load in loads(next(evaluated(statement)))]
                inner = statement.body if isinstance(statement, Loop) else statement.then + statement.otherwise
                collect(inner, control + steering)

    collect(program.body, [])
    pending = [parameter.tensor for parameter in program.interface.parameters]
    live = set()
    while pending:
        if (tensor := pending.pop()) not in live:
            live.add(tensor)
            pending += sources.get(tensor, [])

    return replace(program, body=only_writing(program.body, live.__contains__))
