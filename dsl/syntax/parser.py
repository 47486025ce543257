"""Builds syntax trees from tokens, with lark's LALR parser."""

from __future__ import annotations

from functools import cache, reduce
from pathlib import Path
from typing import Any

from lark import Lark, Transformer, v_args
from lark import Token as Terminal
from lark.exceptions import UnexpectedToken

from akg.dsl.errors import CompileError, Span
from akg.dsl.syntax import nodes
from akg.dsl.syntax.habits import fix_at
from akg.dsl.syntax.nodes import Node
from akg.dsl.syntax.tables import load_parser
from akg.dsl.syntax.tokens import Chunk, Token, declarations_of

MAX_DEPTH = 120


def parse(chunk: Chunk) -> list[Node]:
    return [parse_declaration(tokens) for tokens in declarations_of(chunk)]


def parse_declaration(tokens: list[Token]) -> Node:
    lark, terminals = _parser()
    parser = lark.parse_interactive()
    for token in [*tokens, Token("$END", "\n", tokens[-1].span)]:
        terminal = Terminal(terminals.get(token.type, token.type), "")
        terminal.value = token
        try:
            tree: Node = parser.feed_token(terminal)
        except UnexpectedToken as error:
            expected = [text for text, name in terminals.items() if name in error.expected]
            raise _syntax_error(token, tokens, expected, "NAME" in error.expected) from None
    level = [tree]
    for _ in range(MAX_DEPTH):
        if len(level) > 4 * len(tokens):  # Each chained comparison doubles its middle.
            break
        level = [child for parent in level for child in nodes.children(parent)]
    if level:
        raise CompileError.at(level[0].span, f"nested deeper than the limit of {MAX_DEPTH}", "name a part in a local")
    return tree


def _syntax_error(token: Token, tokens: list[Token], expected: list[str], wants_name: bool) -> CompileError:
    opened: list[Token] = []
    for earlier in tokens:
        if earlier is token:
            break
        if earlier.type in ("(", "[", "{"):
            opened.append(earlier)
        elif earlier.type in (")", "]", "}"):
            opened.pop()
    if opened and (token.type == "$END" or (token.type == "}" and opened[-1].type != "{")):
        return CompileError.at(opened[-1].span, f"this `{opened[-1].type}` is never closed")
    found = "end of line" if token.value == "\n" else f"`{nodes.text_of(Node(token.span))}`"
    if token is tokens[0]:
        wanted = "`op`, `kernel`, `example`, `rewrite`, `fuse`, `split` or `import`"
    elif wants_name:
        wanted = "an expression" if "(" in expected else "a name"
    else:
        wanted = " or ".join(f"`{text}`" for text in sorted(expected)) if 0 < len(expected) < 5 else ""
    cause = f"unexpected {found}" + (f": expected {wanted}" if wanted else "")
    return CompileError.at(token.span, cause, fix_at(token.span))


@cache
def _parser() -> tuple[Lark, dict[str, str]]:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    lark = load_parser(grammar, _Tree())
    return lark, {terminal.pattern.value: terminal.name for terminal in lark.terminals}


def _join(first: Span, last: Span, closed_by: str = "") -> Span:
    """From one span to another and on to a closing bracket, as far as the first line goes."""
    end = last.column + last.length - 1 if last.line == first.line else len(first.text)
    if closed_by:
        end = first.text.find(closed_by, end) + 1 or end
    return Span(first.file, first.line, first.column, end - first.column + 1, first.text)


def _named(terminal: Terminal) -> tuple[Span, str]:
    return terminal.value.span, terminal.value.value


@v_args(inline=True)
class _Tree(Transformer[Terminal, Node]):
    """One method for each rule of the grammar. A terminal's value is its Token."""

    def items(self, *items: Any) -> tuple[Any, ...]:
        return items

    def first(self, item: Any) -> Any:
        return item

    def operator(self, name: Terminal, generics: Any, parameters: Any, outputs: Any, body: Any) -> Node:
        return nodes.Operator(*_named(name), generics, parameters, outputs or (), body)

    def kernel(self, name: Terminal, operator: Terminal, *parts: Any) -> Node:
        return nodes.Kernel(*_named(name), nodes.Name(*_named(operator)), parts[:-1], parts[-1])

    def gradients(self, _: Terminal, *names: Node) -> tuple[Node, ...]:
        return names

    def example(self, claim: Node) -> Node:
        return nodes.Example(claim.span, claim)

    def rewrite(self, name: Terminal, *parts: Any) -> Node:
        return nodes.Rewrite(*_named(name), *parts)

    def fusion(self, verdict: Terminal, name: Terminal, *parts: Any) -> Node:
        return nodes.Fusion(name.value.span, verdict.value.value, name.value.value, *parts)

    def include(self, path: Terminal) -> Node:
        return nodes.Import(*_named(path))

    def generic(self, name: Terminal, kind: Terminal) -> Node:
        return nodes.Generic(*_named(name), kind.value.value)

    def parameter(self, inout: Terminal | None, name: Terminal, annotation: Any, default: Any) -> Node:
        span = _join(name.value.span, (default or annotation or name.value).span)
        return nodes.Parameter(span, name.value.value, inout is not None, annotation, default)

    def tensor_binding(self, name: Terminal, annotation: Node) -> Node:
        return self.parameter(None, name, annotation, None)

    def attribute_binding(self, name: Terminal, value: Node) -> Node:
        return self.parameter(None, name, None, value)

    def annotation(self, name: Terminal, shape: tuple[Node, ...] | None) -> Node:
        span, text = _named(name)
        return nodes.Annotation(
            span if shape is None else _join(span, shape[-1].span if shape else span, "]"), text, shape
        )

    def star(self, name: Terminal) -> Node:
        return nodes.Dots(*_named(name))

    def block(self, *statements: Node | None) -> tuple[Node, ...]:
        return tuple(filter(None, statements))

    def expressions(self, *items: Node) -> Node:
        return items[0] if len(items) == 1 else nodes.Sequence(_join(items[0].span, items[-1].span), items)

    def assignment(self, target: Node, sign: Terminal, value: Node, guard: Node | None = None) -> Node:
        targets = target.items if isinstance(target, nodes.Sequence) else (target,)
        return nodes.Assignment(
            _join(target.span, (guard or value).span), targets, sign.value.value[:-1] or None, value, guard
        )

    def local(self, name: Terminal, annotation: nodes.Annotation, value: Node | None) -> Node:
        return nodes.Local(*_named(name), annotation, value)

    def loop(self, ranges: tuple[nodes.Range, ...], body: nodes.Block) -> Node:
        return nodes.Loop(ranges[0].span, ranges, body)

    def while_loop(self, condition: Node, body: nodes.Block) -> Node:
        return nodes.While(condition.span, condition, body)

    def break_loop(self, word: Terminal) -> Node:
        return nodes.Break(word.value.span)

    def branch(self, condition: Node, then: nodes.Block, otherwise: Any) -> Node:
        return nodes.Branch(
            condition.span, condition, then, (otherwise,) if isinstance(otherwise, Node) else otherwise or ()
        )

    def backward(self, word: Terminal, body: nodes.Block) -> Node:
        return nodes.Backward(word.value.span, body)

    def require(self, _: Terminal, condition: Node, message: Terminal | None) -> Node:
        return nodes.Require(condition.span, condition, None if message is None else message.value.value)

    evaluation = first

    def range(self, name: nodes.Name | nodes.Dots, values: Node | None) -> Node:
        return nodes.Range(name.span, name.name, values)

    def conditional(self, then: Node, condition: Node, otherwise: Node) -> Node:
        return nodes.Operation(_join(then.span, otherwise.span), "if", (condition, then, otherwise))

    def binary(self, left: Node, sign: Terminal, right: Node) -> Node:
        return nodes.Operation(_join(left.span, right.span), sign.value.value, (left, right))

    def unary(self, sign: Terminal, operand: Node) -> Node:
        return nodes.Operation(_join(sign.value.span, operand.span), sign.value.value, (operand,))

    def comparison(self, *parts: Any) -> Node:
        links = [self.binary(*parts[start : start + 3]) for start in range(0, len(parts) - 1, 2)]
        return reduce(lambda left, right: nodes.Operation(_join(left.span, right.span), "and", (left, right)), links)

    def literal(self, token: Terminal) -> Node:
        return nodes.Literal(*_named(token))

    def name(self, token: Terminal) -> Node:
        return nodes.Name(*_named(token))

    def ellipsis(self, token: Terminal) -> Node:
        return nodes.Dots(token.value.span)

    def sequence(self, bracket: Terminal, *items: Node) -> Node:
        span = bracket.value.span
        return nodes.Sequence(_join(span, items[-1].span if items else span, "]"), items)

    def parenthesised(self, opening: Terminal, *items: Node) -> Node:
        return nodes.Sequence(_join(opening.value.span, items[-1].span, ")"), items)

    def call(self, name: Terminal, *arguments: Node) -> Node:
        span, text = _named(name)
        return nodes.Call(_join(span, arguments[-1].span if arguments else span, ")"), text, arguments)

    def keyword(self, name: Terminal, value: Node) -> Node:
        return nodes.Keyword(_join(name.value.span, value.span), name.value.value, value)

    def generator(self, name: Terminal, value: Node, ranges: tuple[nodes.Range, ...], where: Node | None) -> Node:
        last = where or ranges[-1].values or ranges[-1]
        return nodes.Generator(_join(name.value.span, last.span, ")"), name.value.value, value, ranges, where)

    def subscripted(self, value: Node, *items: Node) -> Node:
        return nodes.Subscript(_join(value.span, (items[-1] if items else value).span, "]"), value, items)

    def slice(self, start: Node | None, colon: Terminal, stop: Node | None, step: Node | None) -> Node:
        return nodes.Slice(_join((start or colon.value).span, (step or stop or colon.value).span), start, stop, step)

    def group(self, opening: Terminal, inner: Node) -> Node:
        if not isinstance(inner, nodes.Operation):
            return inner
        return nodes.Operation(_join(opening.value.span, inner.span, ")"), inner.operator, inner.operands)
