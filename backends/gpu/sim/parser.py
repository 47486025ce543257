"""Reads PTX into flat lists of instructions, with calls expanded in place."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from akg.dsl.errors import InternalError


class SimulationError(InternalError):
    """A kernel did what a GPU forbids or leaves undefined, or what the simulator does not know."""


@dataclass(frozen=True)
class Register:
    """A parameter is a register for each offset in it, and a predicate has no bytes."""

    name: str
    bytes: int


@dataclass(frozen=True)
class Address:
    base: Operand
    offset: int


Operand = Register | Address | int | str | tuple["Operand", ...]  # bits, the name of a variable or label, or a vector


@dataclass(frozen=True)
class Instruction:
    opcode: str  # with its modifiers; a label is the opcode "label"
    operands: tuple[Operand, ...]
    text: str = ""
    guard: Register | None = None
    negated: bool = False


@dataclass(frozen=True)
class Variable:
    space: str
    content: bytes


@dataclass
class Program:
    """`functions` has each one's results and parameters, and its statements."""

    functions: dict[str, tuple[list[str], list[str]]] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)


_IGNORED = re.compile(r"//.*|^\s*\.(?:version|target|address_size|loc|file|pragma)\b.*", re.MULTILINE)
_FUNCTION = re.compile(r"\.(?:entry|func)\s*(\([^)]*\))?\s*([\w$]+)\s*(\([^)]*\))[^{;]*(?=\{)")
_VARIABLE = re.compile(
    r"\.(global|const|shared|local)\s+\.align \d+ \.[bsuf](\d+)\s+([\w$]+)(?:\[(\d*)\])?(?: = \{?([^;}]*)\}?)?;"
)
_STATEMENT = re.compile(r"\s*([{}]|[\w$]+:|[^;]+;)")
_DECLARATION = re.compile(r"\.reg\s*\.(?:pred|[bsuf](\d+))\s+(.*)")
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|[^,\s]+")


def parse(text: str) -> Program:
    text, program = _IGNORED.sub("", text), Program()
    for space, bits, name, length, values in _VARIABLE.findall(text):
        size = int(bits) // 8
        numbers = [_number(value.strip()) % (1 << int(bits)) for value in values.split(",") if value]
        content = b"".join(number.to_bytes(size, "little") for number in numbers)
        program.variables[name] = Variable(space, content.ljust(size * int(length or 0), b"\0"))
    for header in _FUNCTION.finditer(text):
        (results, name, parameters), body = header.groups(""), _braced(text, header.end())
        names = re.findall(r"([\w$]+)(?:\[\d+\])?\s*[,)]", results + parameters)
        program.functions[name] = names, [" ".join(statement.split()) for statement in _STATEMENT.findall(body)]
    return program


def _braced(text: str, start: int) -> str:
    depth = 0
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return text[start : brace.start()]
    raise SimulationError("a function has no end")


def instructions_of(program: Program, kernel: str) -> list[Instruction]:
    if kernel not in program.functions:
        raise SimulationError(f"there is no kernel {kernel}")
    return list(_Reader(program, "", {}, count()).read(kernel))


class _Reader:
    """For one function, or one call of it: the prefix keeps its names apart, and `bound` gives its parameters'."""

    def __init__(self, program: Program, prefix: str, bound: dict[str, str], calls: Iterator[int]) -> None:
        self.program, self.prefix, self.bound, self.calls = program, prefix, bound, calls
        self.declared: ChainMap[str, tuple[str, int]] = ChainMap()  # each register's scope and size

    def read(self, function: str) -> Iterator[Instruction]:
        for text in self.program.functions[function][1]:
            statement = text.removesuffix(";").strip()
            if statement in ("{", "}"):
                self.declared = self.declared.new_child() if statement == "{" else self.declared.parents
            elif statement.endswith(":"):
                yield Instruction("label", (self.prefix + statement[:-1],))
            elif declaration := _DECLARATION.fullmatch(statement):
                for name in declaration[2].split(","):
                    scope = f"{self.prefix}{len(self.declared.maps)}"
                    self.declared[name.strip().partition("<")[0]] = scope, int(declaration[1] or 0) // 8
            elif statement.startswith("call"):
                yield from self._call(statement)
            elif not (statement.startswith(".param") or _VARIABLE.fullmatch(text)):
                yield self._instruction(statement)
        yield Instruction("label", (self.prefix + "return",))

    def _call(self, statement: str) -> Iterator[Instruction]:
        names = re.findall(r"[\w$]+", statement.partition(" ")[2])
        callee = next((name for name in names if name in self.program.functions), None)
        if callee is None:
            raise SimulationError(f"the simulator does not know the function in `{statement}`")
        arguments = [self.prefix + name for name in names if name != callee]
        bound = dict(zip(self.program.functions[callee][0], arguments, strict=True))
        return _Reader(self.program, f"call{next(self.calls)}:", bound, self.calls).read(callee)

    def _instruction(self, statement: str) -> Instruction:
        parts = re.fullmatch(r"(?:@(!?)(\S+) )?(\S+) ?(.*)", statement)
        assert parts
        negated, guard, opcode, rest = parts.groups()
        operands = tuple(map(self._operand, _OPERAND.findall(rest)))
        if opcode == "ret":
            opcode, operands = "bra", (self.prefix + "return",)
        return Instruction(opcode, operands, statement, self._register(guard) if guard else None, bool(negated))

    def _register(self, name: str) -> Register | None:
        found = self.declared.get(name) or self.declared.get(name.rstrip("0123456789"))
        return Register(found[0] + name, found[1]) if found else None

    def _operand(self, text: str) -> Operand:
        text = text.strip()
        if text.startswith("{") or "|" in text:
            return tuple(map(self._operand, re.split("[,|]", text.strip("{}"))))
        if text.startswith("["):
            base, _, offset = text.strip("[]").partition("+")
            return Address(self._operand(base), int(offset or "0", 0))
        if text[0] in "-0123456789":
            return _number(text)
        if text.startswith("%") or text in self.program.variables:
            return self._register(text) or text
        return self._register(text) or self.bound.get(text, self.prefix + text)


def _number(text: str) -> int:
    """A float comes as its bits."""
    if text[:2].lower() in ("0f", "0d"):
        return int(text[2:], 16)
    if "." in text:
        raise SimulationError(f"the simulator does not know the number {text}")
    return int(text.removesuffix("U"), 0)
