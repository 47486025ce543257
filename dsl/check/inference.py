"""The type and shape that each expression of an operator has, for an editor to show."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from akg.dsl.check.checker import general_instances
from akg.dsl.elaborate.builder import ProgramBuilder
from akg.dsl.elaborate.frame import FAILED, Binding, CallFrame
from akg.dsl.elaborate.instances import examples_of, kernels_of
from akg.dsl.elaborate.specialise import elaborate
from akg.dsl.errors import CompileError, Span
from akg.dsl.ir.expression import IndexValue
from akg.dsl.ir.index import Index
from akg.dsl.sema.arguments import Argument
from akg.dsl.sema.diagnostics import listed
from akg.dsl.sema.units import DeclaredOperator
from akg.dsl.sema.values import Array, Element, TensorVariable, Weak, describe
from akg.dsl.syntax import nodes


def infer_types(operator: DeclaredOperator) -> tuple[dict[nodes.Node, str], dict[str, Argument]]:
    """A description of each node, and the arguments that it holds for: the most general ones that the operator takes.

    An operator with errors gets as many as can be had. Nothing is proven.
    """
    best: tuple[dict[nodes.Node, str], dict[str, Argument]] = {}, {}
    with suppress(CompileError):
        for arguments in chain(general_instances(operator), _named_instances(operator)):
            builder = _UnprovenBuilder(operator.span)
            with suppress(CompileError):
                elaborate(operator, arguments, CallFrame(builder, operator.unit, on_value=builder.record))
            if len(builder.described) > len(best[0]):
                best = builder.described, arguments
            if builder.is_sound:
                return builder.described, arguments
    return best


def _named_instances(operator: DeclaredOperator) -> Iterator[dict[str, Argument]]:
    yield from (kernel.arguments for kernel in kernels_of(operator.unit) if kernel.operator is operator)
    yield from (example.specs for example in examples_of(operator.unit) if example.operator is operator)


class _UnprovenBuilder(ProgramBuilder):
    def __init__(self, span: Span) -> None:
        super().__init__(span)
        self.described: dict[nodes.Node, str] = {}
        self.is_sound = False

    def finish(self) -> None:
        """Ends the elaboration before the proofs, which take most of its time."""
        self.is_sound = not self.diagnostics
        raise CompileError(self.diagnostics)

    def record(self, node: nodes.Node, value: Binding) -> None:
        if value is not FAILED:
            self.described.setdefault(node, _with_dots(self._description(value)))

    def _description(self, value: Binding) -> str:
        match value:
            case TensorVariable(view):
                return self._description(view)
            case Array(type, shape):
                return f"{type}{listed(shape) if shape else ''}"
            case Element(_, type):
                return str(type)
            case Weak(IndexValue(position)):
                return self._index(position)
            case Weak(expression):
                return f"a number, computed as {expression.type}"
            case tuple() if any(isinstance(item, Array | Element | Weak) for item in value):
                return f"({', '.join(map(self._description, value))})"
        assert value is not FAILED
        return describe(value).strip("`")

    def _index(self, position: Index) -> str:
        for axis in self.domain.axes:
            if (
                position.symbols >= {axis.symbol}
                and (start := position - axis.index).symbols <= self.prover.sizes.keys()
            ):
                return f"an index in range({'' if start.known == 0 else f'{start}, '}{start + axis.extent})"
        return f"a size, {position}" if position.symbols <= self.prover.sizes.keys() else "an index"


def _with_dots(text: str) -> str:
    """The general instance has one dimension for `...` or `*S`, which stands for any number."""
    return text if "[1]" in text else re.sub(r"(\w+)\[0\]", lambda m: "..." if m[1] == "leading" else f"*{m[1]}", text)
