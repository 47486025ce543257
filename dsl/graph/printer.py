"""A Graph as the `.akg` source of one operator, which means the same."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from akg.dsl.graph.program_source import format_as_source, source_of_signature
from akg.dsl.graph.source import source_of, source_of_declaration, source_of_index, source_of_number, source_of_ranges
from akg.dsl.ir.expression import Load, Tensor
from akg.dsl.ir.graph import Definition, Graph, GraphNode, Operand, OperatorCall, Scatter, updates_by_node
from akg.dsl.ir.index import ONE, ZERO, Index
from akg.dsl.ir.printer import SIGNS as SPELLINGS
from akg.dsl.sema.numbers import INFIX_OPERATORS, PREFIX_OPERATORS


def format_graph(graph: Graph) -> str:
    lines = [f'require {source_of(each.condition)}, "{_quotable(each.message)}"' for each in graph.preconditions]
    updates = updates_by_node(graph)
    for node in graph.nodes:
        lines += _statements(node, graph.outputs)
        lines += [f"{target.name} = {graph.updates[target].name}" for target in updates.get(node, ())]
    callees = {node.callee: node.program for node in graph.nodes if isinstance(node, OperatorCall) and node.program}
    own = "\n  ".join([f"op {format_signature(graph)} {{", *lines]) + "\n}\n"
    return "\n".join([own, *(format_as_source(program) for program in callees.values())])


def format_signature(graph: Graph) -> str:
    inputs = ["inout " * (tensor in graph.updates) + source_of_declaration(tensor) for tensor in graph.inputs]
    return source_of_signature(graph.name, inputs, [source_of_declaration(tensor) for tensor in graph.outputs])


def _statements(node: GraphNode, outputs: Sequence[Tensor]) -> Iterator[str]:
    match node:
        case Definition(result, axes, value):
            target = _target(result, outputs)
            at = tuple(ZERO if axis.extent is ONE else axis.index for axis in axes)
            if isinstance(value, Load) and (value.subscripts, value.tensor.shape) == (at, result.shape):
                yield f"{target} = {value.tensor.name}"
            elif not axes or value.symbols.isdisjoint(axis.symbol for axis in axes):
                yield f"{target} = {source_of(value)}"
            else:
                yield from [] if result in outputs else [target]
                yield f"{source_of(Load(result, at))} = {source_of(value)}"
        case Scatter():
            yield from _scatter(node, outputs)
        case OperatorCall([result], callee):
            call = _call(node) if callee == result.type else _converted(result, _call(node))
            yield f"{_target(result, outputs)} = {call}"
        case OperatorCall(results):
            yield from (source_of_declaration(result) for result in results if result not in outputs)
            yield f"{_commas(result.name for result in results)} = {_call(node)}"
            yield from (f"{each.name} = {_converted(each, each.name)}" for each in results if each.type.is_half)


def _target(result: Tensor, outputs: Sequence[Tensor]) -> str:
    """The signature has declared the outputs."""
    return result.name if result in outputs else source_of_declaration(result)


def _scatter(node: Scatter, outputs: Sequence[Tensor]) -> Iterator[str]:
    yield f"{_target(node.result, outputs)} = {node.base.name}"
    target, value = source_of(Load(node.result, node.subscripts)), source_of(node.value)
    if node.combine in ("max", "min"):
        update = f"{target} = {node.combine}({target}, {value})"
    else:
        update = f"{target} {SPELLINGS[node.combine] if node.combine else ''}= {value}"
    if loops := [axis for axis in node.axes if axis.extent is not ONE]:
        yield from (f"for {source_of_ranges(loops)} {{", f"  {update}", "}")
    else:
        yield update
    if node.combine and node.result.type.is_half:
        yield f"{node.result.name} = {_converted(node.result, node.result.name)}"


def _call(node: OperatorCall) -> str:
    positional = [_operand(operand) for operand in node.positional]
    if node.callee in PREFIX_OPERATORS and len(positional) == 1:
        return node.callee + " " * node.callee.isalpha() + positional[0]
    if node.callee in INFIX_OPERATORS:
        return f" {node.callee} ".join(f"({text})" if " " in text or text[0] == "-" else text for text in positional)
    return f"{node.callee}({_commas([*positional, *(f'{k} = {_operand(v)}' for k, v in node.named.items())])})"


def _converted(result: Tensor, text: str) -> str:
    """A store converts by itself, except that it neither rounds to a half float nor makes an integer of a float."""
    return f"{result.type}({text})" if result.type.is_half or result.type.is_integer else text


def _operand(operand: Operand) -> str:
    match operand:
        case Tensor(name):
            return name
        case Index():
            return source_of_index(operand)
        case tuple():
            return f"[{_commas(map(_operand, operand))}]"
        case str():
            return f'"{operand}"'
        case None:
            return "None"
    return source_of_number(operand)


def _quotable(message: str) -> str:
    """Strings have no escapes."""
    return " ".join(message.replace('"', "'").replace("\\", "/").split())


def _commas(texts: Iterable[str]) -> str:
    return ", ".join(texts)
