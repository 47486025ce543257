"""Loops that data ends. `while` and `break` become a Loop whose whole body is a Branch (see `exit_condition`)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from akg.dsl.elaborate.builder import SourceStatement
from akg.dsl.elaborate.frame import CallFrame, NeedsStatements
from akg.dsl.elaborate.walker import control, statements
from akg.dsl.ir.expression import FALSE, TRUE, Load
from akg.dsl.ir.program import ENDLESS
from akg.dsl.ir.types import Type
from akg.dsl.sema.diagnostics import SourceError
from akg.dsl.sema.values import expression_of, reads_data
from akg.dsl.syntax import nodes


def with_running_flag(frame: CallFrame) -> CallFrame:
    """The frame for a loop's body, with a new flag that holds until the loop is left."""
    if frame.is_inlined:
        raise NeedsStatements
    running = Load(frame.builder.tensor("running", Type.BOOL, ()), ())
    frame.builder.emit((), running, TRUE)
    return replace(frame, running=running)


@contextmanager
def while_running(frame: CallFrame) -> Iterator[None]:
    """What is emitted meanwhile is skipped once the innermost loop has been left."""
    with frame.builder.only_if(frame.running or TRUE):
        yield


def while_loop(frame: CallFrame, node: nodes.While) -> None:
    builder, frame = frame.builder, with_running_flag(frame).nested()
    assert frame.running
    control.forget_defining_ops(frame, node.body)
    with builder.looping(builder.axis("iteration", ENDLESS)), while_running(frame):
        with builder.setting(source_statement=SourceStatement(builder.domain)):
            condition = control.condition_of(frame, node.condition)
        if not reads_data(condition) and not nodes.breaks_in(node.body) and condition is not False:
            assigned = set(nodes.assigned_in(*node.body))
            for name in nodes.names_in(node.condition):
                if name in assigned:
                    statements.writable(frame, nodes.Name(node.span, name))  # a counter with no type is a constant
            raise SourceError("this loop never ends, since its condition reads no data", "add a `break`")
        builder.emit((), frame.running, expression_of(condition))
        if condition is not False:
            with while_running(frame):
                statements.run_block(frame, node.body)
    control.forget_defining_ops(frame, node.body)


def leave_loop(frame: CallFrame) -> None:
    if frame.running is None:
        raise SourceError("`break` stands outside any loop of this operator")
    frame.builder.emit((), frame.running, FALSE)


def run_unless_left(frame: CallFrame, rest: Sequence[nodes.Node]) -> None:
    """The statements after one that may `break`."""
    with while_running(frame):
        statements.run_block(frame, rest)
