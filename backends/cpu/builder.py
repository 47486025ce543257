"""A small typed builder of textual LLVM IR, so that an emitter reads as its algorithm."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from akg.dsl.ir.expression import constant
from akg.dsl.ir.node import memoised
from akg.dsl.ir.types import Scalar, Type

POINTER = None  # in place of an element type

_ELEMENTS = {POINTER: "ptr", Type.BOOL: "i1", Type.F32: "float", Type.F64: "double"}

_LONGEST_BLOCK = 1500  # instructions; several of LLVM's passes are quadratic in this
_DIVISIONS = ("sdiv", "udiv", "srem", "urem")  # each lane of these becomes a few instructions


class TooLong(Exception):
    """A function has more instructions than its `longest`."""


@cache
def spell(type: Type | None, lanes: int = 1) -> str:
    """LLVM's name for a type. Half-width floats are carried as their bits."""
    element = _ELEMENTS.get(type) or f"i{type and type.bits}"
    return element if lanes == 1 else f"<{lanes} x {element}>"


@dataclass(eq=False, slots=True)
class LlvmValue:
    """A scalar or a vector. Operators emit instructions; a number or a scalar beside a vector is splatted."""

    function: Function
    element: Type | None
    lanes: int
    text: str

    @property
    def type(self) -> Type:
        assert self.element is not POINTER
        return self.element

    @property
    def llvm(self) -> str:
        return spell(self.element, self.lanes)

    def __str__(self) -> str:
        return f"{self.llvm} {self.text}"

    @property
    def known(self) -> Scalar | None:
        """The number in every lane, if this came from `Function.constant`."""
        text = self.text.removesuffix(")").rpartition(" ")[2] if self.text.startswith("splat") else self.text
        if text.startswith("0x"):
            return float(struct.unpack(">d", bytes.fromhex(text[2:]))[0])
        return int(text) if text.removeprefix("-").isdigit() else {"true": True, "false": False}.get(text)

    def binary(self, other: Operand, signed: str, unsigned: str = "", floating: str = "") -> LlvmValue:
        if isinstance(other, LlvmValue) and other.lanes == self.lanes:
            left, right = self, other
        else:
            left, right = self.function.align(self, other)
        opcode = floating if self.type.is_float else signed if self.type.is_signed else unsigned or signed
        result = Type.BOOL if "cmp" in opcode else self.type
        return self.function.compute(result, left.lanes, f"{opcode} {left}, {right.text}")

    def __add__(self, other: Operand) -> LlvmValue:
        return self.binary(other, "add", floating="fadd")

    def __sub__(self, other: Operand) -> LlvmValue:
        return self.binary(other, "sub", floating="fsub")

    def __rsub__(self, other: Scalar) -> LlvmValue:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> LlvmValue:
        return self.binary(other, "mul", floating="fmul")

    def __truediv__(self, other: Operand) -> LlvmValue:
        """Integers truncate, and must not overflow or divide by zero."""
        return self.binary(other, "sdiv", "udiv", "fdiv")

    def __rtruediv__(self, other: Scalar) -> LlvmValue:
        return self.like(other) / self

    def __and__(self, other: Operand) -> LlvmValue:
        return self.binary(other, "and")

    def __or__(self, other: Operand) -> LlvmValue:
        return self.binary(other, "or")

    def __xor__(self, other: Operand) -> LlvmValue:
        return self.binary(other, "xor")

    def __lshift__(self, other: Operand) -> LlvmValue:
        return self.binary(other, "shl")

    def __rshift__(self, other: Operand) -> LlvmValue:
        return self.binary(other, "ashr", "lshr")

    def __lt__(self, other: Operand) -> LlvmValue:
        return self.binary(other, "icmp slt", "icmp ult", "fcmp olt")

    def __le__(self, other: Operand) -> LlvmValue:
        return self.binary(other, "icmp sle", "icmp ule", "fcmp ole")

    def __gt__(self, other: Operand) -> LlvmValue:
        return self.binary(other, "icmp sgt", "icmp ugt", "fcmp ogt")

    def __ge__(self, other: Operand) -> LlvmValue:
        return self.binary(other, "icmp sge", "icmp uge", "fcmp oge")

    def equals(self, other: Operand) -> LlvmValue:
        return self.binary(other, "icmp eq", floating="fcmp oeq")

    def differs(self, other: Operand) -> LlvmValue:
        return self.binary(other, "icmp ne", floating="fcmp une")

    def __neg__(self) -> LlvmValue:
        return self.function.emit(self.type, self.lanes, f"fneg {self}") if self.type.is_float else 0 - self

    def __invert__(self) -> LlvmValue:
        return self ^ -1

    __radd__, __rmul__ = __add__, __mul__

    def like(self, number: Scalar) -> LlvmValue:
        return self.function.constant(number, self.type, self.lanes)

    def choose(self, then: Operand, otherwise: Operand) -> LlvmValue:
        """With this as the condition. At least one arm is a LlvmValue."""
        _, then, otherwise = self.function.align(self, *self.function.align(then, otherwise))
        return self.function.emit(then.element, then.lanes, f"select {self}, {then}, {otherwise}")

    def convert(self, opcode: str, type: Type | None) -> LlvmValue:
        return self.function.emit(type, self.lanes, f"{opcode} {self} to {spell(type, self.lanes)}")

    def bits_as(self, type: Type) -> LlvmValue:
        if spell(type) == spell(self.type):
            return LlvmValue(self.function, type, self.lanes, self.text)
        return self.convert("bitcast", type)

    def resize(self, type: Type) -> LlvmValue:
        """From an integer or a bool to an integer type, wrapping."""
        if spell(type) == spell(self.type):
            return self.bits_as(type)
        return self.convert("trunc" if type.bits < self.type.bits else "sext" if self.type.is_signed else "zext", type)

    def splat(self, lanes: int) -> LlvmValue:
        if self.lanes == lanes:
            return self
        assert self.lanes == 1
        if not self.text.startswith("%"):
            return LlvmValue(self.function, self.element, lanes, f"splat ({self})")
        first = self.function.emit(
            self.element, lanes, f"insertelement {spell(self.element, lanes)} poison, {self}, i32 0"
        )
        return first.shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int], second: LlvmValue | None = None) -> LlvmValue:
        """The lanes named by `picks`, where those of `second` follow ours."""
        if len(picks) == 1:
            return (
                self.lane(picks[0]) if second is None or picks[0] < self.lanes else second.lane(picks[0] - self.lanes)
            )
        order = self.function.vector(picks, Type.I32)
        return self.function.emit(
            self.element, len(picks), f"shufflevector {self}, {second or f'{self.llvm} poison'}, {order}"
        )

    def lane(self, number: int | LlvmValue) -> LlvmValue:
        position = number if isinstance(number, LlvmValue) else f"i32 {number}"
        return self if self.lanes == 1 else self.function.emit(self.element, 1, f"extractelement {self}, {position}")

    def with_lane(self, number: LlvmValue, value: LlvmValue) -> LlvmValue:
        if self.lanes == 1:
            return value
        return self.function.emit(self.element, self.lanes, f"insertelement {self}, {value}, {number}")

    def offset(self, count: LlvmValue | int, element: Type | None = Type.U8) -> LlvmValue:
        """This pointer, moved on by a number of elements. A vector of counts gives a vector of pointers."""
        count = count if isinstance(count, LlvmValue) else self.function.constant(count, Type.I64)
        return self.function.compute(POINTER, count.lanes, f"getelementptr {spell(element)}, {self}, {count}")

    def load(self, element: Type | None, lanes: int = 1) -> LlvmValue:
        """It promises no alignment, since an input may have none. Our processors need no other code for that."""
        return self.function.emit(element, lanes, f"load {spell(element, lanes)}, {self}, align 1")

    def store(self, value: LlvmValue) -> None:
        self.function.do(f"store {value}, {self}, align {_alignment(value.element)}")


Operand = LlvmValue | Scalar


def _alignment(element: Type | None) -> int:
    return 8 if element is POINTER else element.bytes


class Variable:
    """A stack slot, which LLVM turns into registers."""

    def __init__(self, initial: LlvmValue) -> None:
        self.element, self.lanes = initial.element, initial.lanes
        self.slot = initial.function.allocate(initial.llvm)
        self.set(initial)

    def get(self) -> LlvmValue:
        return self.slot.load(self.element, self.lanes)

    def set(self, value: LlvmValue) -> None:
        self.slot.store(value.splat(self.lanes))


class Unit:
    """One LLVM module, for a machine with the given features (LLVM's names: "avx2", "fma", "f16c", "neon")."""

    def __init__(self, features: frozenset[str]) -> None:
        self.features = features
        self.declarations: dict[str, str] = {}  # by name, globals too
        self.functions: dict[str, Function] = {}

    @property
    def has_fma(self) -> bool:
        return bool(self.features & {"fma", "neon"})

    def __str__(self) -> str:
        return "\n".join([*self.declarations.values(), *map(str, self.functions.values())]) + "\n"


class Function:
    def __init__(
        self,
        unit: Unit,
        name: str,
        result: str,
        parameters: Sequence[Type | tuple[Type, int] | None],
        linkage: str = "internal",
        attributes: str = "",
    ) -> None:
        """A parameter is an element type, POINTER, or an element type and a number of lanes."""
        self.unit, self.name, self.result = unit, name, result
        shapes = [p if isinstance(p, tuple) else (p, 1) for p in parameters]
        self.parameters = [LlvmValue(self, element, lanes, f"%a{n}") for n, (element, lanes) in enumerate(shapes)]
        self.linkage, self.attributes = linkage, attributes
        self.slots: list[str] = []
        self.lines: list[str] = []
        self.count = self.block_length = 0
        self.computed: dict[str, str] = {}  # in the current block: the name of each pure instruction's result
        self.longest = math.inf
        unit.functions[name] = self

    def __str__(self) -> str:
        head = f"define {self.linkage} {self.result} @{self.name}({_commas(self.parameters)})"
        # Without "no-builtins", a loop may become a call of memset, which a kernel must not import.
        return "\n".join(
            [f'{head} nounwind "no-builtins" {self.attributes} {{', "entry:", *self.slots, *self.lines, "}"]
        )

    @property
    def address(self) -> LlvmValue:
        return LlvmValue(self, POINTER, 1, f"@{self.name}")

    def fresh(self, stem: str) -> str:
        if len(self.lines) > self.longest:
            raise TooLong(f"the code for this statement is longer than the limit of {self.longest} instructions")
        self.count += 1
        return f"{stem}{self.count}"

    def do(self, instruction: str) -> None:
        self.lines.append("  " + instruction)

    def emit(self, element: Type | None, lanes: int, instruction: str) -> LlvmValue:
        if self.block_length > _LONGEST_BLOCK:
            self._end_block()
        self.block_length += 4 * lanes if instruction.startswith(_DIVISIONS) else 1
        name = self.fresh("%v")
        self.lines.append(f"  {name} = {instruction}")
        return LlvmValue(self, element, lanes, name)

    def compute(self, element: Type | None, lanes: int, instruction: str) -> LlvmValue:
        """Emits a pure instruction, unless this block has it already. The rows of a tile share most of an address."""
        if instruction not in self.computed:
            name = self.emit(element, lanes, instruction).text
            self.computed[instruction] = name
        return LlvmValue(self, element, lanes, self.computed[instruction])

    def _end_block(self) -> None:
        """By a branch that is never taken, and that LLVM cannot remove."""
        self.block_length = 0
        self.unit.declarations["never"] = "@never = internal global i1 false"
        with self.when(self.emit(Type.BOOL, 1, "load volatile i1, ptr @never"), rare=True):
            self.run("llvm.trap")

    def allocate(self, llvm: str) -> LlvmValue:
        name = self.fresh("%s")
        self.slots.append(f"  {name} = alloca {llvm}")
        return LlvmValue(self, POINTER, 1, name)

    def constant(self, number: Scalar, type: Type, lanes: int = 1) -> LlvmValue:
        return LlvmValue(self, type, 1, _literal(number, type)).splat(lanes)

    def vector(self, numbers: Sequence[Scalar], type: Type) -> LlvmValue:
        if len(numbers) == 1:
            return self.constant(numbers[0], type)
        literal = _vector_literal if type.is_float else _integer_vector_literal
        return LlvmValue(self, type, len(numbers), literal(tuple(numbers), type))

    def align(self, *operands: Operand) -> list[LlvmValue]:
        """Numbers take the type of the first LlvmValue, and all take the greatest number of lanes."""
        values = [operand for operand in operands if isinstance(operand, LlvmValue)]
        lanes = max(value.lanes for value in values)
        return [
            o.splat(lanes) if isinstance(o, LlvmValue) else self.constant(o, values[0].type, lanes) for o in operands
        ]

    def call(self, callee: str | LlvmValue, element: Type | None, lanes: int, *arguments: LlvmValue) -> LlvmValue:
        """Calls a function by name, declaring it if it is not ours, or through a pointer."""
        return self.emit(element, lanes, self._call(callee, spell(element, lanes), arguments))

    def run(self, callee: str | LlvmValue, *arguments: LlvmValue) -> None:
        """The same for a function without a result."""
        self.do(self._call(callee, "void", arguments))

    def _call(self, callee: str | LlvmValue, result: str, arguments: Sequence[LlvmValue]) -> str:
        if isinstance(callee, str) and callee not in self.unit.functions:
            self.unit.declarations[callee] = f"declare {result} @{callee}({_commas([a.llvm for a in arguments])})"
        return f"call {result} {callee.text if isinstance(callee, LlvmValue) else '@' + callee}({_commas(arguments)})"

    def intrinsic(self, name: str, *operands: Operand) -> LlvmValue:
        """An elementwise `llvm.<name>` whose operands and result have one type."""
        values = self.align(*operands)
        return self.call(f"llvm.{name}.{mangle(values[0])}", values[0].element, values[0].lanes, *values)

    def fma(self, a: Operand, b: Operand, c: Operand) -> LlvmValue:
        """`a * b + c`, always fused where the machine can and never where it can't."""
        a, b, c = self.align(a, b, c)
        return self.intrinsic("fma", a, b, c) if self.unit.has_fma else a * b + c

    def any(self, mask: LlvmValue) -> LlvmValue:
        return mask if mask.lanes == 1 else self.call(f"llvm.vector.reduce.or.{mangle(mask)}", Type.BOOL, 1, mask)

    def label(self, name: str) -> None:
        self.lines.append(name + ":")
        self.computed.clear()
        self.block_length = 0

    def jump(self, name: str) -> None:
        self.do(f"br label %{name}")

    def branch(self, condition: LlvmValue, then: str, otherwise: str, rare: bool = False) -> None:
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rare else ""
        self.do(f"br {condition}, label %{then}, label %{otherwise}{weights}")

    def leave(self, value: LlvmValue | None = None) -> None:
        """Returns. Anything emitted after it, up to the next label, is never reached."""
        self.do(f"ret {value or 'void'}")

    @contextmanager
    def when(self, condition: LlvmValue, rare: bool = False) -> Iterator[None]:
        then, after = self.fresh("then"), self.fresh("after")
        self.branch(condition, then, after, rare)
        self.label(then)
        yield
        self.jump(after)
        self.label(after)

    @contextmanager
    def repeat(self, condition: Callable[[], LlvmValue]) -> Iterator[None]:
        """A `while` loop."""
        test = self.fresh("test")
        self.jump(test)
        self.label(test)
        body, after = self.fresh("loop"), self.fresh("after")
        self.branch(condition(), body, after)
        self.label(body)
        yield
        self.jump(test)
        self.label(after)

    @contextmanager
    def loop(self, start: LlvmValue | int, stop: LlvmValue | int, step: int = 1) -> Iterator[LlvmValue]:
        """Counts an `i64` up from `start` while it is below `stop`."""
        counter = Variable(start if isinstance(start, LlvmValue) else self.constant(start, Type.I64))
        body, after = self.fresh("loop"), self.fresh("after")
        self.branch(counter.get() < stop, body, after)
        self.label(body)
        value = counter.get()
        yield value
        following = self.emit(Type.I64, 1, f"add nsw {value}, {step}")
        counter.set(following)
        self.branch(following < stop, body, after)
        self.label(after)


def mangle(value: LlvmValue) -> str:
    """The suffix that names a value's type in an overloaded intrinsic."""
    element = {"float": "f32", "double": "f64", "ptr": "p0"}.get(spell(value.element), spell(value.element))
    return element if value.lanes == 1 else f"v{value.lanes}{element}"


def _literal(number: Scalar, type: Type) -> str:
    assert not type.is_half
    if type.is_integer and number.__class__ is int and 0 <= number < 1 << type.bits - 1:
        return str(number)
    number = constant(number, type).value
    return "0x" + struct.pack(">d", number).hex() if type.is_float else str(number).lower()


def _vector_literal(numbers: tuple[Scalar, ...], type: Type) -> str:
    return f"<{_commas([f'{spell(type)} {_literal(number, type)}' for number in numbers])}>"


_integer_vector_literal = memoised(_vector_literal)  # not for floats, of which 0.0 and -0.0 would be one key


def _commas(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))
