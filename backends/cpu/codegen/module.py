"""The entry point, which runs a Module's steps, and the task function of each Kernel."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import reduce

from akg.backends.cpu.abi import CallField, Status
from akg.backends.cpu.builder import POINTER, Function, LlvmValue, TooLong, Unit
from akg.backends.cpu.codegen import polling
from akg.backends.cpu.codegen.scope import Frame, LoopScope
from akg.backends.cpu.codegen.statements import emit_loops, emit_nested
from akg.backends.cpu.codegen.timers import Timers
from akg.backends.cpu.loops import traffic, work
from akg.backends.cpu.loops.addresses import flat, flatten
from akg.backends.cpu.loops.pipeline import Lowered, lower_steps
from akg.backends.cpu.loops.place import Place
from akg.dsl.errors import CompileError
from akg.dsl.ir.expression import Apply, Axis, Expression, IndexValue, Load, Tensor, compare, index_of
from akg.dsl.ir.index import ZERO, Checked, Index, Symbol, greatest, index
from akg.dsl.ir.kernel import (
    Buffer,
    Contract,
    For,
    If,
    Kernel,
    Module,
    Operation,
    Step,
    box_of,
    exit_test,
    expressions_of,
    parts_of_operation,
    steps_in,
    targets_of,
)
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.traversal import Replacement, Substitution, loads, walk
from akg.dsl.ir.types import Type
from akg.dsl.target import Target

MAX_INSTRUCTIONS = 100_000  # in one kernel
_LAUNCHES_PER_POLL = 256  # of kernels that poll for themselves, and so may each have been short
_LARGEST_ON_STACK = 256  # bytes
_ROUNDED_EXTENT = 4096  # an extent up to this is counted as its greatest value, which costs nothing at run time


def emit_module(module: Module, target: Target, symbol: str, export: Callable[[Function], str] | None = None) -> Unit:
    """Exports `symbol` and `symbol_workspace`, as abi.py describes them.

    With `export`, each task function gets a Unit of its own and is passed to it. It returns the name to call it by.
    """
    emitter = _Emitter(module, target, export)
    emitter.workspace_function(f"{symbol}_workspace")
    emitter.entry(symbol)
    return emitter.unit


class _Emitter:
    def __init__(self, module: Module, target: Target, export: Callable[[Function], str] | None) -> None:
        self.export = export
        self.module, self.target, self.unit = module, target, Unit(frozenset(target.features))
        kernels = [step for step in steps_in(module.steps) if isinstance(step, Kernel)]
        self.scratch = reduce(greatest, dict.fromkeys(kernel.scratch for kernel in kernels), ZERO)
        self.timers = Timers(module)
        self.tasks: dict[Hashable, str] = {}  # so that kernels that differ only in their tensors share their code

    def _scope(
        self,
        function: Function,
        pointers: dict[Tensor, LlvmValue],
        call: LlvmValue,
        symbols: dict[Symbol, LlvmValue],
        ranges: Ranges,
    ) -> LoopScope:
        failed = None if function.result == "void" else function.constant(Status.OUT_OF_BOUNDS.value, Type.I32)
        frame = Frame(
            function, pointers, call, self.module.interface.sites, lambda: function.leave(failed), emit_nested, {}
        )
        return LoopScope(frame, symbols, Place(self.target, symbols, ranges))

    def _sizes(self, table: LlvmValue) -> dict[Symbol, LlvmValue]:
        return {size: table.offset(n, Type.I64).load(Type.I64) for n, size in enumerate(self.module.interface.sizes)}

    def workspace_function(self, name: str) -> None:
        function = Function(self.unit, name, "i64", [POINTER, Type.I64], linkage="")
        sizes, workers = function.parameters
        scope = self._scope(function, {}, sizes, self._sizes(sizes), Ranges())
        function.leave(scope.index(self.module.workspace) + scope.index(self.scratch) * workers)

    def entry(self, name: str) -> None:
        function, interface = Function(self.unit, name, "i32", [POINTER] * 4, linkage=""), self.module.interface
        tensors, sizes, workspace, call = function.parameters
        pointers = {
            flat(p.tensor): tensors.offset(n, POINTER).load(POINTER) for n, p in enumerate(interface.parameters)
        }
        scope = self._scope(function, pointers, call, self._sizes(sizes), Ranges())
        dimensions = [*map(index, interface.sizes), *(size for p in interface.parameters for size in p.tensor.shape)]
        conditions = [compare("le", 0, size) for size in dimensions if size.terms]
        for condition in dict.fromkeys(conditions + [requirement.condition for requirement in interface.requirements]):
            with function.when(~scope.values([condition])[0], rare=True):
                function.leave(function.constant(Status.BAD_SIZES.value, Type.I32))
        pointers |= {
            flat(buffer.tensor): workspace.offset(scope.index(buffer.offset)) for buffer in self.module.buffers
        }
        self.scratch_start = workspace.offset(scope.index(self.module.workspace))
        self.scratch_stride = scope.index(self.scratch)  # passed to the tasks, so that none depends on the others
        _add_meter(scope, self.module.steps)
        self._steps(scope, self.module.steps)
        function.leave(function.constant(Status.DONE.value, Type.I32))

    def _steps(self, outer: LoopScope, steps: Iterable[Step], counter: Axis | None = None) -> None:
        """`counter` is the axis of the innermost loop around them."""
        function = outer.function
        for step in lower_steps(steps, outer.place, counter):
            scope = outer.child()  # a step may change memory, so no value outlives it
            match step:
                case For(axis, [If(condition, then, [])]) if value := _only_value(axis, condition, then):
                    extent = scope.index(Replacement(flatten)(axis.extent))
                    with function.when(extent > 0):
                        position = scope.child().index(Replacement(flatten)(value))
                        with function.when(position.bits_as(Type.U64) < extent.bits_as(Type.U64)):
                            self._steps(outer.at(axis, position), then)
                case For(axis) if test := exit_test(step):
                    self._loop_with_exit(outer, axis, test)
                case For(axis, body):
                    with function.loop(0, scope.index(Replacement(flatten)(axis.extent))) as position:
                        self._steps(outer.at(axis, position), body, axis)
                        _poll(outer)
                case If(condition, then, otherwise):
                    [holds] = scope.values([Replacement(flatten)(condition)])
                    for taken, arm in ((holds, then), (~holds, otherwise)):
                        with function.when(taken):
                            self._steps(outer, arm)
                case Kernel():
                    with self.timers.around(scope, step):
                        self._launch(scope, step)
                case Lowered(_, loops):
                    _count_work(scope, step)
                    emit_loops(scope, loops)

    def _loop_with_exit(self, outer: LoopScope, axis: Axis, test: If) -> None:
        function, done = outer.function, outer.function.fresh("done")
        with function.loop(0, outer.child().index(Replacement(flatten)(axis.extent))) as position:
            [holds] = outer.child().values([Replacement(flatten)(test.condition)])
            function.branch(holds, body := function.fresh("body"), done)
            function.label(body)
            self._steps(outer.at(axis, position), test.then)
            _poll(outer)
        function.jump(done)
        function.label(done)

    def _launch(self, scope: LoopScope, kernel: Kernel) -> None:
        function, frame = scope.function, scope.frame
        evaluated = [part for step in steps_in([kernel]) for part in expressions_of(step)]
        tensors = [t for t in dict.fromkeys(flat(load.tensor) for load in loads(*evaluated)) if t in frame.pointers]
        captured = [frame.call, self.scratch_start, self.scratch_stride, *scope.symbols.values()]
        captured += [frame.pointers[tensor] for tensor in tensors]
        closure = function.allocate(f"[{len(captured)} x i64]")
        for n, value in enumerate(captured):
            closure.offset(n, Type.I64).store(value)
        if (outline := (scope.ranges.axes, _outline(kernel, tensors))) not in self.tasks:
            try:
                self.tasks[outline] = self._task(scope, kernel, tensors)
            except TooLong as error:
                raise CompileError.at(kernel.span, str(error), "store a part of it in a local tensor") from None
        task = self.tasks[outline]
        zero = function.constant(0, Type.I64)
        count = reduce(LlvmValue.__mul__, [scope.index(_extent(axis)) for axis in kernel.grid], zero + 1)
        shared = function.constant(False, Type.BOOL)
        if kernel.grid and kernel.cycles > 2 * self.target.launch_cycles:
            shared = (count > 1) & (frame.field(CallField.WORKERS).load(Type.I64) > 1)
            with function.when(shared):
                address = LlvmValue(function, POINTER, 1, f"@{task}")
                function.run(frame.field(CallField.PARALLEL).load(POINTER), frame.call, address, closure, count)
        with function.when(~shared):
            function.run(task, closure, zero, count, zero)
        most = work.most_work([kernel], scope.ranges)
        if most > work.SHORT or any(isinstance(node, Checked) for node in walk(*evaluated)):
            with function.when(frame.field(CallField.SITE).load(Type.I64).differs(0), rare=True):
                frame.abandon()
        _poll(scope, int(most) if most <= work.SHORT else polling.QUANTUM // _LAUNCHES_PER_POLL)

    def _task(self, host: LoopScope, kernel: Kernel, tensors: list[Tensor]) -> str:
        """The name of a new function that runs a range of the kernel's tasks."""
        # Inside a loop of the host, a serial kernel may be a few instructions, which a call would swamp.
        inlining = "alwaysinline" if host.ranges.axes and not kernel.grid else "noinline"
        parameters = [POINTER, *[Type.I64] * 3]
        if self.export and inlining == "noinline":
            function = Function(Unit(self.unit.features), "task", "void", parameters, linkage="")
            self._task_body(function, host, kernel, tensors)
            return self.export(function)
        function = Function(self.unit, f"task.{len(self.tasks)}", "void", parameters, attributes=inlining)
        self._task_body(function, host, kernel, tensors)
        return function.name

    def _task_body(self, function: Function, host: LoopScope, kernel: Kernel, tensors: list[Tensor]) -> None:
        function.longest = MAX_INSTRUCTIONS
        closure, begin, end, worker = function.parameters
        types = [POINTER, POINTER, Type.I64, *[Type.I64] * len(host.symbols), *[POINTER] * len(tensors)]
        call, scratch, stride, *captured = (closure.offset(n, Type.I64).load(type) for n, type in enumerate(types))
        pointers = dict(zip(tensors, captured[len(host.symbols) :], strict=True))
        scope = self._scope(function, pointers, call, dict(zip(host.symbols, captured, strict=False)), host.ranges)
        own = scratch.offset(stride * worker)
        pointers |= {flat(buffer.tensor): own.offset(scope.index(buffer.offset)) for buffer in kernel.buffers}
        if any(isinstance(step, If) and loads(step.condition) for step in steps_in(kernel.body)):
            pointers |= _on_stack(function, kernel.buffers)
        tests = traffic.streamed_tensors(self.target, kernel, tensors)
        scope.frame = replace(scope.frame, streamed={tensor: scope.values([test])[0] for tensor, test in tests.items()})
        _add_meter(scope, [kernel])
        with function.loop(begin, end) as number:
            for axis in reversed(kernel.grid[1:]):
                extent = scope.child().index(_extent(axis))
                scope, number = scope.at(axis, number.binary(extent, "urem")), number.binary(extent, "udiv")
            self._steps(scope.at(kernel.grid[0], number) if kernel.grid else scope, kernel.body, *kernel.grid[-1:])
            if kernel.grid:
                _poll(scope)
        if scope.frame.streamed:
            function.run("llvm.x86.sse.sfence")  # other threads see such stores only after this
        function.leave()


def _on_stack(function: Function, buffers: Iterable[Buffer]) -> dict[Tensor, LlvmValue]:
    """Slots for the small buffers, which LLVM can keep in registers from one iteration of a loop to the next."""
    sizes = {flat(buffer.tensor): buffer.tensor.bytes.known or 0 for buffer in buffers}
    return {t: function.allocate(f"[{n} x i8], align 64") for t, n in sizes.items() if 0 < n <= _LARGEST_ON_STACK}


def _only_value(axis: Axis, condition: Expression, body: Iterable[Step]) -> Index | None:
    """The one value of the axis for which the condition holds, if it has that form and the body cannot change it."""
    match condition:
        case Apply("eq", [IndexValue(axis.index), value]) if axis.symbol not in value.symbols:
            written = {t.tensor for step in steps_in(body) if isinstance(step, Operation) for t in targets_of(step)}
            return index_of(value) if written.isdisjoint(load.tensor for load in loads(value)) else None
    return None


def _add_meter(scope: LoopScope, steps: Iterable[Step]) -> None:
    if work.most_work(steps, scope.ranges) > work.SHORT:
        scope.frame = replace(scope.frame, meter=polling.Meter(scope.frame.call, scope.frame.abandon))


def _poll(scope: LoopScope, amount: int = 1) -> None:
    if meter := scope.frame.meter:
        meter.spend(amount)
        meter.poll_if_due()


def _count_work(scope: LoopScope, lowered: Lowered) -> None:
    """Counts an operation before it starts."""
    if meter := scope.frame.meter:
        amount = index(work.weight(lowered.operation))
        for axis in box_of(lowered.operation):
            most = work.most_points([axis], scope.ranges)
            amount *= int(most) if most <= _ROUNDED_EXTENT else _extent(axis) if axis.extent.is_pure else 1
        meter.spend(scope.index(amount))
        if not lowered.may_be_long:
            scope.frame = replace(scope.frame, meter=None)


def _outline(kernel: Kernel, captured: list[Tensor]) -> Hashable:
    """All that a kernel's code depends on, with its tensors and axes named by their order."""
    places: dict[Tensor, object] = {tensor: n for n, tensor in enumerate(captured)}
    places |= {flat(buffer.tensor): f"at {buffer.offset}" for buffer in kernel.buffers}
    names: dict[Symbol, Index] = {}

    def anonymous(node: Expression) -> Expression:
        if isinstance(node, Load):
            return Load(Tensor(str(places[flat(node.tensor)]), node.type, node.tensor.shape), node.subscripts)
        return node

    outline: list[object] = []
    for step in steps_in([kernel]):
        match step:
            case Kernel(grid=axes, body=body):
                shape: Hashable = len(body)
            case For(axis, body):
                axes, shape = (axis,), len(body)
            case If(_, then, otherwise):
                axes, shape = (), (len(then), len(otherwise))
            case _:
                reduced, folds, _ = parts_of_operation(step)
                axes, shape = step.axes + reduced, (len(reduced), *(fold.kind for fold in folds))
        for axis in axes:
            names.setdefault(axis.symbol, index(Symbol(f"axis {len(names)}")))
        roles = (step.rows, step.columns) if isinstance(step, Contract) else ()
        rename, unname = Substitution(names), Replacement(anonymous)
        parts = [*(axis.index for axis in axes + roles), *expressions_of(step)]
        outline.append((type(step), shape, *(rename(unname(part)) for part in parts)))
    return tuple(outline)


def _extent(axis: Axis) -> Index:
    return greatest(Replacement(flatten)(axis.extent), 0)
