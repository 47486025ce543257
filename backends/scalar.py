"""Lowers tile operations to loops over single numbers, so that a backend can start by translating a few instructions.

`lower_module` does a whole Module. A backend that has better ways for some operations calls `Lowering.step` for the
rest. No instruction holds an expression: subscripts, lazy arms, reductions and bounds checks are all spelt out.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

from akg.backends.layout import plain_offset
from akg.dsl.ir.expression import (
    COMBINE,
    TRUE,
    Apply,
    Axis,
    Cast,
    Constant,
    Expression,
    IndexValue,
    Kind,
    Load,
    Reduction,
    Select,
    Tensor,
    constant,
    identity,
)
from akg.dsl.ir.index import (
    OPERATIONS,
    ZERO,
    Atom,
    Checked,
    Data,
    Index,
    Site,
    Symbol,
    greatest,
    index,
)
from akg.dsl.ir.kernel import For, If, Kernel, Module, Operation, Step, parts_of_operation, steps_in
from akg.dsl.ir.types import Type

_BLOCK = 1024  # floats are summed in blocks of this many, since the error of one running total grows too fast


@dataclass(frozen=True)
class Variable:
    """Holds one number, and may be set many times."""

    number: int
    type: Type


Operand = Variable | Constant


@dataclass(frozen=True)
class Compute:
    """An operation of `akg.dsl.ir.expression`, or "cast" to the result's type, which may be the operand's own."""

    result: Variable
    operation: str
    operands: tuple[Operand, ...]


@dataclass(frozen=True)
class Read:
    result: Variable
    tensor: Tensor
    offset: Operand  # in elements


@dataclass(frozen=True)
class Write:
    tensor: Tensor
    offset: Operand
    value: Operand


@dataclass(frozen=True)
class Check:
    """Ends the call with a Fault unless `0 <= index < size`."""

    index: Operand
    size: Operand
    site: Site


@dataclass(frozen=True)
class Loop:
    counter: Variable  # runs over `range(extent)`
    extent: Operand
    body: tuple[Instruction, ...]


@dataclass(frozen=True)
class Branch:
    condition: Operand
    then: tuple[Instruction, ...]
    otherwise: tuple[Instruction, ...]


@dataclass(frozen=True)
class Reserve:
    """Obtains the call's working memory. It comes once, before any Place."""

    bytes: Operand


@dataclass(frozen=True)
class Place:
    """From here on, the tensor lies at this byte of the working memory."""

    tensor: Tensor
    offset: Operand


Instruction = Compute | Read | Write | Check | Loop | Branch | Reserve | Place


@dataclass(frozen=True)
class Procedure:
    """A Module for one thread. The tensors that no instruction places are the Interface's parameters."""

    variables: tuple[Variable, ...]
    sizes: tuple[Variable, ...]  # those that hold the Interface's sizes on entry
    body: tuple[Instruction, ...]


def lower_module(module: Module) -> Procedure:
    lowering = Lowering(module.interface.sizes, scratch=module.workspace)
    scratches = (step.scratch for step in steps_in(module.steps) if isinstance(step, Kernel))
    lowering.code.append(Reserve(lowering.value(module.workspace + reduce(greatest, scratches, ZERO))))
    for buffer in module.buffers:
        lowering.code.append(Place(buffer.tensor, lowering.value(buffer.offset)))
    lowering.steps(module.steps)
    return Procedure(tuple(lowering.variables), tuple(lowering.symbols.values()), tuple(lowering.code))


class Lowering:
    """Appends instructions to `code`. The caller sets the variable that `symbols` has for each symbol given here.

    A Kernel's tasks run in turn, with their buffers at the byte `scratch` of the working memory.
    """

    def __init__(self, symbols: Iterable[Symbol], scratch: Index = ZERO) -> None:
        self.code: list[Instruction] = []
        self.variables: list[Variable] = []
        self.symbols: Mapping[Symbol, Variable] = {symbol: self.variable(Type.I64) for symbol in symbols}
        self._scratch = scratch
        self._known: dict[Expression | Index, Operand] = {}  # what has been computed on the way here

    def steps(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.step(step)

    def step(self, step: Step) -> None:
        self._known = {}  # the steps before may have changed memory
        match step:
            case For(axis, body):
                with self.loops([axis]):
                    self.steps(body)
            case If(condition, then, otherwise):
                chosen = self.value(condition)
                with self._block() as first:
                    self.steps(then)
                with self._block() as second:
                    self.steps(otherwise)
                self.code.append(Branch(chosen, tuple(first), tuple(second)))
            case Kernel(grid=grid, buffers=buffers, body=body):
                with self.loops(grid):
                    for buffer in buffers:
                        self.code.append(Place(buffer.tensor, self.value(self._scratch + buffer.offset)))
                    self.steps(body)
            case _:
                self._operation(step)
        self._known = {}

    def value(self, node: Expression | Index) -> Operand:
        if node not in self._known:
            self._known[node] = self._evaluate(node)
        return self._known[node]

    def variable(self, type: Type, initial: Operand | None = None) -> Variable:
        self.variables.append(variable := Variable(len(self.variables), type))
        if initial is not None:
            self.assign(variable, initial)
        return variable

    def assign(self, variable: Variable, value: Operand) -> None:
        self.code.append(Compute(variable, "cast", (value,)))

    def compute(self, operation: str, *operands: Operand, type: Type | None = None) -> Variable:
        self.code.append(Compute(result := self.variable(type or operands[0].type), operation, operands))
        return result

    @contextmanager
    def loops(self, axes: Sequence[Axis]) -> Iterator[None]:
        """What is appended meanwhile runs at each point of the axes."""
        if not axes:
            yield
            return
        symbol, extent, counter = axes[0].symbol, self.value(axes[0].extent), self.variable(Type.I64)
        with self._block() as body:
            self.symbols = {**self.symbols, symbol: counter}
            self._known = {node: known for node, known in self._known.items() if symbol not in node.symbols}
            with self.loops(axes[1:]):
                yield
        self.code.append(Loop(counter, extent, tuple(body)))

    @contextmanager
    def only_if(self, condition: Operand) -> Iterator[None]:
        with self._block() as body:
            yield
        self.code += body if condition is TRUE else [Branch(condition, tuple(body), ())]

    @contextmanager
    def _block(self) -> Iterator[list[Instruction]]:
        outer = self.code, self.symbols, self._known
        self.code, self._known = [], dict(self._known)
        yield self.code
        self.code, self.symbols, self._known = outer

    def _operation(self, operation: Operation) -> None:
        reduced, folds, stores = parts_of_operation(operation)
        with self.loops(operation.axes):
            totals = [_Total(self, fold.kind, fold.value.type) for fold in folds]
            with self.loops(reduced):
                for fold, total in zip(folds, totals, strict=True):
                    total.include(fold.value, fold.where, reduced)
                writes = [self._write(store.target, self.value(store.value)) for store in stores]
                self.code += writes
            writes = [self._write(fold.target, total.result()) for fold, total in zip(folds, totals, strict=True)]
            self.code += writes

    def _write(self, target: Load, value: Operand) -> Write:
        return Write(target.tensor, self._offset(target), value)

    def _offset(self, load: Load) -> Operand:
        for subscript in load.subscripts:
            self.value(subscript)  # its checks count even where a size of 0 cancels it
        return self.value(plain_offset(load))

    def _evaluate(self, node: Expression | Index) -> Operand:
        match node:
            case Index(terms, start):
                if node.atom:
                    return self._atom(node.atom)
                products = [self._product(atoms, factor) for atoms, factor in terms]
                return self._chain("add", products + [_integer(start)] * (start != 0 or not terms))
            case Constant():
                return node
            case IndexValue(position):
                return self.value(position)
            case Load(tensor):
                offset = self._offset(node)
                self.code.append(Read(result := self.variable(node.type), tensor, offset))
                return result
            case Apply(operation, operands, type):
                return self.compute(operation, *map(self.value, operands), type=type)
            case Cast(operand, type):
                return self.compute("cast", self.value(operand), type=type)
            case Select(condition, then, otherwise):
                chosen, result, arms = self.value(condition), self.variable(node.type), []
                for arm in (then, otherwise):
                    with self._block() as code:
                        self.assign(result, self.value(arm))
                    arms.append(tuple(code))
                self.code.append(Branch(chosen, *arms))
                return result
            case Reduction(kind, axes, value, where):
                total = _Total(self, kind, value.type)
                with self.loops(axes):
                    total.include(value, where, axes)
                return total.result()

    def _product(self, atoms: Sequence[Atom], factor: int) -> Operand:
        values = [self.value(index(atom)) for atom in atoms]
        return self._chain("mul", values + [_integer(factor)] * (factor != 1))

    def _chain(self, operation: str, operands: Sequence[Operand]) -> Operand:
        return reduce(lambda left, right: self.compute(operation, left, right), operands)

    def _atom(self, atom: Atom) -> Operand:
        match atom:
            case Symbol():
                return self.symbols[atom]
            case Data(value):
                return self.value(value)
            case Checked(position, size, site):
                check = Check(self.value(position), self.value(size), site)
                self.code.append(check)
                return check.index
        return self.compute(OPERATIONS[type(atom)], self.value(atom.left), self.value(atom.right))


class _Total:
    """A reduction in progress."""

    def __init__(self, lowering: Lowering, kind: Kind, type: Type) -> None:
        self.lowering, self.kind, self.nothing = lowering, kind, identity(kind, type)
        self.value = lowering.variable(type, self.nothing)
        self.in_blocks = kind == "sum" and type.is_float
        if self.in_blocks:
            self.blocks, self.count = lowering.variable(type, self.nothing), lowering.variable(Type.I64, _integer(0))
        if kind not in COMBINE:
            self.position = lowering.variable(Type.I64, _integer(-1))

    def include(self, value: Expression, where: Expression, axes: Sequence[Axis]) -> None:
        lowering = self.lowering
        with lowering.only_if(lowering.value(where)):
            new = lowering.value(value)
            if self.kind in COMBINE:
                lowering.code.append(Compute(self.value, COMBINE[self.kind], (self.value, new)))
            else:
                with lowering.only_if(self._is_better(new)):
                    lowering.assign(self.value, new)
                    lowering.assign(self.position, lowering.symbols[axes[0].symbol])
            if self.in_blocks:
                self._close_full_block()

    def result(self) -> Operand:
        if self.in_blocks:
            return self.lowering.compute("add", self.blocks, self.value)
        return self.value if self.kind in COMBINE else self.position

    def _is_better(self, new: Operand) -> Operand:
        compute, old = self.lowering.compute, self.value
        better = compute("lt", *((old, new) if self.kind == "argmax" else (new, old)), type=Type.BOOL)
        if new.type.is_float:
            is_first_nan = compute("lt", *(compute("isnan", each, type=Type.BOOL) for each in (old, new)))
            better = compute("or", better, is_first_nan)
        return compute("or", better, compute("lt", self.position, _integer(0), type=Type.BOOL))

    def _close_full_block(self) -> None:
        lowering = self.lowering
        lowering.code.append(Compute(self.count, "add", (self.count, _integer(1))))
        with lowering.only_if(lowering.compute("eq", self.count, _integer(_BLOCK), type=Type.BOOL)):
            lowering.code.append(Compute(self.blocks, "add", (self.blocks, self.value)))
            lowering.assign(self.value, self.nothing)
            lowering.assign(self.count, _integer(0))


def _integer(number: int) -> Constant:
    return constant(number, Type.I64)
