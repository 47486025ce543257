"""A Module as a C function. No name from the user's source reaches the text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from textwrap import indent

from akg.backends import scalar
from akg.dsl.ir.expression import Tensor
from akg.dsl.ir.kernel import Module
from akg_c.numbers import HELPERS, c_type, compute, operand

DONE, OUT_OF_BOUNDS, NO_MEMORY = range(3)

FUNCTION = """\
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
{helpers}
/* Returns 0; or 1 for a subscript out of range, with its site, index and size in `fault`; or 2 for lack of memory. */
int {symbol}(void *const *tensors, const int64_t *sizes, int64_t *fault) {{
    char *memory = NULL;
{body}
    free(memory);
    return {done};
}}
"""


def write_function(module: Module, symbol: str) -> str:
    procedure, writer = scalar.lower_module(module), Writer(module)
    body = list(writer.lines(procedure.body))
    lines = [
        *(f"{c_type(variable.type)} {operand(variable)};" for variable in procedure.variables),
        *(f"{operand(size)} = sizes[{n}];" for n, size in enumerate(procedure.sizes)),
        *(f"{c_type(tensor.type)} *{name};" for tensor, name in writer.names.items()),
        *(f"{writer.name(p.tensor)} = tensors[{n}];" for n, p in enumerate(module.interface.parameters)),
        *body,
    ]
    return FUNCTION.format(helpers=HELPERS, symbol=symbol, body=indent("\n".join(lines), "    "), done=DONE)


class Writer:
    def __init__(self, module: Module) -> None:
        self.sites = module.interface.sites
        self.names = {parameter.tensor: f"t{n}" for n, parameter in enumerate(module.interface.parameters)}

    def name(self, tensor: Tensor) -> str:
        return self.names.setdefault(tensor, f"t{len(self.names)}")

    def lines(self, instructions: Iterable[scalar.Instruction]) -> Iterator[str]:
        for instruction in instructions:
            match instruction:
                case scalar.Compute(result):
                    yield f"{operand(result)} = {compute(instruction)};"
                case scalar.Read(result, tensor, offset):
                    yield f"{operand(result)} = {self.name(tensor)}[{operand(offset)}];"
                case scalar.Write(tensor, offset, value):
                    yield f"{self.name(tensor)}[{operand(offset)}] = {operand(value)};"
                case scalar.Check(index, size, site):
                    at, limit = operand(index), operand(size)
                    yield f"if ({at} < 0 || {at} >= {limit}) {{"
                    yield f"    fault[0] = {self.sites.index(site)}, fault[1] = {at}, fault[2] = {limit};"
                    yield from ("    free(memory);", f"    return {OUT_OF_BOUNDS};", "}")
                case scalar.Loop(counter, extent, body):
                    step = operand(counter)
                    yield from self.block(f"for ({step} = 0; {step} < {operand(extent)}; {step}++)", body)
                case scalar.Branch(condition, then, otherwise):
                    yield from self.block(f"if ({operand(condition)})", then)
                    yield from self.block("else", otherwise) if otherwise else ()
                case scalar.Reserve(size):
                    yield f"if (!(memory = malloc((size_t){operand(size)} + 1))) return {NO_MEMORY};"
                case scalar.Place(tensor, offset):
                    yield f"{self.name(tensor)} = (void *)(memory + {operand(offset)});"

    def block(self, head: str, body: Iterable[scalar.Instruction]) -> list[str]:
        return [f"{head} {{", *(f"    {line}" for line in self.lines(body)), "}"]
