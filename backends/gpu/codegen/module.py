"""The source of a Module's kernels, and the steps by which the host launches them."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from importlib.resources import files

from akg.backends.gpu.codegen.kernels import emit_kernel
from akg.backends.gpu.codegen.writer import identifier
from akg.backends.gpu.host import Fetch, HostProgram, HostStep, Launch, Repeat
from akg.backends.gpu.targets import SHARED_BYTES
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import Apply, Axis, Constant, Expression, Load, Select, Tensor, cast, index_of, value_of
from akg.dsl.ir.index import ZERO, Index, Symbol, greatest, index, least
from akg.dsl.ir.kernel import For, If, Kernel, Map, Module, Step, Store, exit_test, steps_in
from akg.dsl.ir.ranges import Ranges, is_index_test, is_pure
from akg.dsl.ir.types import Type

_ANSWER = Load(Tensor("answer:", Type.I64, ()), ())  # where a kernel leaves a value for the host


def emit_module(module: Module, symbol: str) -> tuple[str, HostProgram]:
    emitter = _Emitter(module, symbol)
    steps = list(emitter.steps(module.steps, Ranges()))
    kernels = [f'extern "C" __global__ void {bounds} {name}{text}\n' for (bounds, text), name in emitter.names.items()]
    headers = ["numbers.cuh", "blocks.cuh"] + ["matrices.cuh"] * any("MatrixTile<" in kernel for kernel in kernels)
    prelude = [files(__package__).joinpath(header).read_text() for header in headers]
    offsets = [buffer.offset for buffer in module.buffers]
    host = HostProgram(workspace=module.workspace, offsets=offsets, steps=steps, fetches=emitter.fetches > 0)
    return "\n".join(prelude + kernels), host


class _Emitter:
    def __init__(self, module: Module, symbol: str) -> None:
        self.module, self.symbol = module, symbol
        tensors = [p.tensor for p in module.interface.parameters] + [buffer.tensor for buffer in module.buffers]
        self.numbers = {tensor: number for number, tensor in enumerate([*tensors, _ANSWER.tensor])}
        self.fetches = 0
        self.names: dict[tuple[str, str], str] = {}  # by their code, so that identical kernels are compiled once

    def steps(self, steps: Sequence[Step], ranges: Ranges) -> Iterator[HostStep]:
        for step in steps:
            match step:
                case Kernel():
                    launch = self._launch(step, ranges)
                    launch.blocks = yield from self._on_host(launch.blocks, step, ranges)
                    yield launch
                case For(axis, body):
                    extent = yield from self._on_host(axis.extent, step, ranges)
                    loop = self._repeat(Axis(axis.symbol, extent), body, ranges)
                    if exit_test(step):
                        *_, taken, _ = loop.body  # the two arms come last
                        assert isinstance(taken, Repeat)
                        loop.again = taken.count
                    yield loop
                case If(condition, then, otherwise):
                    holds = yield from self._on_host(_indicator(condition), step, ranges)
                    for times, arm in ((holds, then), (1 - holds, otherwise)):
                        yield Repeat(counter="", count=times, body=list(self.steps(arm, ranges)))

    def _repeat(self, axis: Axis, body: Sequence[Step], ranges: Ranges) -> Repeat:
        steps = list(self.steps(body, ranges.inside([axis])))
        return Repeat(counter=axis.symbol.name, count=axis.extent, body=steps)

    def _on_host(self, value: Index, step: Step, ranges: Ranges) -> Generator[HostStep, None, Index]:
        """The same value in terms that the host knows. What comes from data is computed by a kernel, and fetched."""
        if is_pure(value):
            return value
        inside = next((inner for inner in steps_in([step]) if isinstance(inner, Kernel)), None)
        if inside is None:
            return ZERO
        body = (Map((), (Store(_ANSWER, value_of(value)),)),)
        yield self._launch(replace(inside, name="bound", grid=(), buffers=(), scratch=ZERO, body=body), ranges)
        self.fetches += 1
        name = f"fetched:{self.fetches}"
        yield Fetch(fetch=name)
        return index(Symbol(name))

    def _launch(self, kernel: Kernel, ranges: Ranges) -> Launch:
        function = emit_kernel(kernel, self.module.interface, ranges)
        if function.shared_bytes > SHARED_BYTES:
            cause = f"this needs {function.shared_bytes} bytes of shared memory, and a block has {SHARED_BYTES}"
            raise CompileError.at(kernel.span, cause, "set a lower memory_limit")
        code = f"__launch_bounds__({function.threads}, 1)", function.definition
        return Launch(
            kernel=self.names.setdefault(code, f"{self.symbol}_{len(self.names)}_{identifier(kernel.name)}"),
            blocks=function.blocks,
            threads=function.threads,
            shared_bytes=function.shared_bytes,
            tensors=[self.numbers[tensor] for tensor in function.tensors],
            symbols=[symbol.name for symbol in function.symbols],
            scalars=[self.numbers[tensor] for tensor in function.scalars],
        )


def _indicator(condition: Expression) -> Index:
    """1 where the condition holds, and 0 elsewhere."""
    match condition:
        case Constant(holds):
            return index(int(holds))
        case Apply(relation, (left, right)) if is_index_test(condition):
            gap = index_of(right) - index_of(left)
            below, above = (least(greatest(side, 0), 1) for side in (gap, -gap))
            return {"lt": below, "le": 1 - above, "ne": below + above, "eq": 1 - below - above}[relation]
        case Apply("not", (inner,)):
            return 1 - _indicator(inner)
        case Apply("and" | "or" as operation, operands):
            return (least if operation == "and" else greatest)(*map(_indicator, operands))
        case Select():
            test, then, otherwise = map(_indicator, condition.parts)
            if is_pure(then) and is_pure(otherwise):
                return greatest(least(test, then), least(1 - test, otherwise))
    return index_of(cast(condition, Type.I64))
