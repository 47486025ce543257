"""A Module with the loop IR of each tile operation, as text for people to read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from akg.backends.cpu.loops import ir
from akg.backends.cpu.loops.pipeline import Lowered, lower_steps
from akg.backends.cpu.loops.place import Place
from akg.dsl.ir.expression import FALSE, TRUE, Axis, Expression
from akg.dsl.ir.index import ZERO
from akg.dsl.ir.kernel import For, If, Kernel, Module, Step, Store
from akg.dsl.ir.printer import commas, format_axes, format_block
from akg.dsl.target import Target


def format_loops(module: Module, target: Target) -> str:
    return "\n".join(_steps(module.steps, Place(target, module.interface.sizes)))


def _steps(steps: Iterable[Step], place: Place, counter: Axis | None = None) -> Iterator[str]:
    for step in lower_steps(steps, place, counter):
        match step:
            case Lowered(_, loops):
                yield from _statements(loops)
            case Kernel(name=name, grid=grid, body=body):
                lines = _steps(body, place.inside(*grid), *grid[-1:])
                yield from format_block(f"kernel {name} grid({format_axes(grid)})", lines)
            case For(axis, body):
                yield from format_block(f"for {format_axes([axis])}", _steps(body, place.inside(axis), axis))
            case If(condition, then, otherwise):
                yield from format_block(f"if {condition}", _steps(then, place))
                yield from format_block("else", _steps(otherwise, place)) if otherwise else ()


def _statements(block: ir.Block) -> Iterator[str]:
    for statement in block:
        match statement:
            case ir.Stores(stores, streaming):
                yield from (line + "  streaming" * streaming for line in _stores(stores))
            case ir.InterleavedStores(targets, values):
                yield from (f"{t}... = interleave({commas(row)})" for t, row in zip(targets, values, strict=True))
            case ir.TransposedBlock(down, across, top, left, height, width, columns, stores):
                corner = f"{down.symbol.name} = {top}, {across.symbol.name} = {left}"
                head = f"block of {height} by {width} at {corner}, transposing {commas(columns)}"
                yield from format_block(head, _stores(stores))
            case ir.Accumulate(stores):
                yield from ("accumulate", *_stores(stores))
            case ir.Flush():
                yield "flush"
            case ir.Prefetch(element, level, ahead):
                yield f"prefetch {element}{f' + {ahead} bytes' * bool(ahead)} into L{level}"
            case ir.PrefetchNext():
                yield "prefetch next"
            case ir.Poll(work):
                yield f"poll after {work}"
            case ir.Folding(terms=terms, body=body):
                declared = [f"{t.kind}({t.value}{'' if t.where is TRUE else f' if {t.where}'})" for t in terms]
                yield from format_block(_head(statement), [*declared, *_statements(body)])
            case _:
                head = _head(statement)
                yield from format_block(head, _statements(statement.body)) if statement.body else [head]


def _head(statement: ir.Compound) -> str:
    match statement:
        case ir.Loop(axis, _, start, stop, step):
            since = "" if start is ZERO else f"{start} <= "
            return f"for {since}{axis.symbol.name} < {stop}" + f" step {step}" * (step > 1)
        case ir.Point(axis, position, _, lanes, active):
            width = f", {f'{active} of ' * bool(active)}{lanes} lanes" * (lanes > 1)
            return f"at {axis.symbol.name} = {position}{width}"
        case ir.When(condition):
            return f"if {condition}"
        case ir.Hoist(values, _, addresses):
            inner = {part for value in values if isinstance(value, Expression) for part in value.parts}
            return "hoist " + commas([*(x for x in values if x not in inner), *(f"&{x}" for x in addresses)])
        case ir.Misalignment(symbol, element, lanes):
            return f"with {symbol.name} = &{element} % {lanes}"
        case ir.Finish(targets, resumes):
            return f"finish into {commas(targets)}" + ("" if resumes is FALSE else f", resuming if {resumes}")
        case ir.PrefetchStream(start, advance):
            return f"prefetching from {start} by {advance} bytes"
    strip = statement.strip
    return "accumulators" + (f" for {strip.start} to {strip.stop}" if strip else "")


def _stores(stores: Iterable[Store]) -> list[str]:
    return [f"{store.target} = {store.value}" for store in stores]
