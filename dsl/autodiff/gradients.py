"""From a Program to the Programs that compute its gradients."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from akg.dsl.analysis.work import Sizes
from akg.dsl.autodiff.activity import active_tensors
from akg.dsl.autodiff.expressions import Contribution
from akg.dsl.autodiff.guards import Guarded
from akg.dsl.autodiff.histories import expand_histories, steps_between_checkpoints
from akg.dsl.autodiff.preparation import prepare
from akg.dsl.autodiff.recomputation import HISTORY_LIMIT, Split, choose_saved
from akg.dsl.autodiff.reversal import Analysis, Reversal
from akg.dsl.autodiff.shifts import stabilisers
from akg.dsl.autodiff.stability import overwritten_tensors
from akg.dsl.budget import LOCK
from akg.dsl.elaborate.builder import Unshadowing
from akg.dsl.errors import CallError, Span
from akg.dsl.ir import marks
from akg.dsl.ir.expression import TRUE, Load, Tensor, cast
from akg.dsl.ir.index import symbol
from akg.dsl.ir.program import ENDLESS, Assign, Loop, Origin, Parameter, Program, Statement, assignments
from akg.dsl.ir.ranges import Ranges
from akg.dsl.ir.renaming import Renaming
from akg.dsl.ir.statements import Block, Names, copy_of, element_axes, map_assigns, rename, rewrite_assign, writes
from akg.dsl.ir.verifier import verify_program
from akg.dsl.sema.values import compute_type
from akg.dsl.target import Target
from akg.dsl.transforms.values import drop_dead_code, rename_to_ssa


@dataclass(frozen=True)
class Request:
    """The names of what is differentiated, each with the name that its gradient is to have."""

    inputs: Mapping[str, str]
    results: Mapping[str, str]  # outputs and `inout` parameters; the gradient of any other is taken as 0


class Derivative:
    """The reverse-mode derivative of a Program, which may hold the elaborator's marks."""

    def __init__(self, program: Program, request: Request) -> None:
        self.interface = program.interface
        self.inputs = [Parameter(p.tensor, "in") for p in self.interface.parameters if p.role != "out"]
        tensors = {parameter.tensor.name: parameter.tensor for parameter in self.interface.parameters}
        for name in (*request.inputs, *request.results):
            if not tensors[name].type.is_float:
                raise CallError(f"{self.interface.name}: {name} is {tensors[name].type}, so it has no gradient")
        self.gradients = {tensors[name]: _named(tensors[name], new) for name, new in request.inputs.items()}
        seeds = {tensors[name]: _named(tensors[name], new) for name, new in request.results.items()}
        self.seeds = [Parameter(seed, "in") for seed in seeds.values()]
        with LOCK:
            program, self.homes = _with_results_in_locals(program, [*self.gradients.values(), *seeds.values()])
            self._reverse(prepare(program), {self.homes[result]: seed for result, seed in seeds.items()})

    def _reverse(self, program: Program, seeds: Mapping[Tensor, Tensor]) -> None:
        active, sizes = self._active(program.body, seeds), Sizes(program)
        loops = [each for each in program.body if isinstance(each, Loop) and each.axis.extent is not ENDLESS]
        loops = [each for each in loops if not active.isdisjoint(writes(each))]
        stretches: dict[Statement, int | None] = {
            loop: steps_between_checkpoints(loop, sizes, HISTORY_LIMIT) for loop in loops
        }
        program = expand_histories(program, [loop for loop in loops if not stretches[loop]])
        lengths = [stretches.get(statement) for statement in program.body]
        program = _with_axis_names_freed(rename_to_ssa(program))
        checkpoints = {each: length for each, length in zip(program.body, lengths, strict=True) if length}
        active = self._active(program.body, seeds)
        tensors = {*(parameter.tensor for parameter in self.inputs), *seeds.values()}
        tensors.update(statement.target.tensor for statement in assignments(program.body))
        analysis = Analysis(active, tensors - overwritten_tensors(marks.without_backwards(program.body)), checkpoints)

        origin = next((each.origin for each in assignments(program.body)), Origin(Span.of_place(self.interface.name)))
        needs: dict[Tensor, int] = {}
        while True:  # until the tapes hold all that the backward reads, including what winding them back reads
            reversal = Reversal(analysis, Names(program), needs)
            for result, seed in seeds.items():
                element = Load(result, tuple(axis.index for axis in element_axes(result)))
                amount = Guarded(TRUE, cast(Load(seed, element.subscripts), compute_type(seed.type)))
                reversal.adjoints.add(Contribution(element, element_axes(result), amount, origin))
            forward = reversal.run(program.body)
            if reversal.needs == needs:
                break
            needs = reversal.needs
        settled = reversal.adjoints.settled
        ends = [copy_of(settled(tensor, origin), gradient, origin) for tensor, gradient in self.gradients.items()]
        self.forward, self.backward = tuple(forward), (*reversal.adjoints.statements, *ends)
        self.masked = reversal.masked

    def _active(self, body: Block, results: Collection[Tensor]) -> set[Tensor]:
        return active_tensors(body, self.gradients, results, stabilisers(body, results))

    def differentiable(self) -> Program:
        """From the inputs and the results' gradients to the inputs' gradients, still with the marks."""
        return self._program("backward", [*self.inputs, *self.seeds, *self._outputs()], self.forward + self.backward)

    def program(self, target: Target) -> Program:
        """The same, ready to compile."""
        forward, split = self._split(target)
        body = forward.body + split.backward
        return _finished(self._program("backward", [*self.inputs, *self.seeds, *self._outputs()], body))

    def training_pair(self, target: Target) -> tuple[Program, Program]:
        """A forward that gives the outputs and then what it saves, and a backward that takes what it needs of those.

        This is for a program without `inout` parameters.
        """
        forward, split = self._split(target)
        results = [parameter.tensor for parameter in forward.interface.parameters if parameter.role == "out"]
        results += [tensor for tensor in split.saved if tensor not in results]
        outputs = [Parameter(tensor, "out") for tensor in results]
        saved = [Parameter(tensor, "in") for tensor in split.saved]
        backward = self._program("backward", [*self.inputs, *saved, *self.seeds, *self._outputs()], split.backward)
        forward = replace(forward, interface=replace(self.interface, parameters=(*self.inputs, *outputs)))
        return _finished(forward), _finished(backward)

    def _split(self, target: Target) -> tuple[Program, Split]:
        outputs = [Parameter(home, "out") for home in self.homes.values()]
        forward = marks.without_marks(self._program("forward", [*self.inputs, *outputs], self.forward))
        backward = marks.without_marks(replace(forward, body=self.backward))
        # What no gradient needs must not be saved for.
        whole = self._program("backward", [*self.inputs, *self.seeds, *self._outputs()], backward.body)
        with LOCK:
            return forward, choose_saved(forward, drop_dead_code(whole).body, self.masked, target)

    def _outputs(self) -> list[Parameter]:
        return [Parameter(gradient, "out") for gradient in self.gradients.values()]

    def _program(self, suffix: str, parameters: Sequence[Parameter], body: Block) -> Program:
        name = f"{self.interface.name}_{suffix}"
        return Program(replace(self.interface, name=name, parameters=tuple(parameters)), body)


def _named(tensor: Tensor, name: str) -> Tensor:
    return Tensor(name, tensor.type, tensor.shape)


def _with_axis_names_freed(program: Program) -> Program:
    """Frees names such as `@0` and `t.stretch` for new axes, since an earlier derivative may have used them."""
    sizes = {size.name for size in program.interface.sizes}
    renaming = Renaming(
        lambda name: name, lambda name: symbol(name if name.isidentifier() or name in sizes else "'" + name)
    )
    return replace(program, body=tuple(map(renaming.statement, program.body)))


def _with_results_in_locals(program: Program, new: Sequence[Tensor]) -> tuple[Program, dict[Tensor, Tensor]]:
    """Leaves the inputs as they are, and frees the names of the `new` parameters. Gives where each result then is."""
    interface, taken = program.interface, {tensor.name for tensor in new}
    names = Names(program)
    names.taken |= taken
    updated = [parameter.tensor for parameter in interface.parameters if parameter.role == "inout"]
    written = dict.fromkeys(tensor for statement in program.body for tensor in writes(statement))
    moved = {t: _named(t, names.fresh(t.name)) for t in (*updated, *written) if t in updated or t.name in taken}
    homes = {p.tensor: moved.get(p.tensor, p.tensor) for p in interface.parameters if p.role != "in"}
    origin = next((each.origin for each in assignments(program.body)), Origin(Span.of_place(interface.name)))
    body = [*(copy_of(t, moved[t], origin) for t in updated), *(rename(each, moved) for each in program.body)]
    parameters = [Parameter(p.tensor, "in") for p in interface.parameters if p.role != "out"]
    parameters += [Parameter(tensor, "in") for tensor in new] + [Parameter(home, "out") for home in homes.values()]
    return Program(replace(interface, parameters=tuple(parameters)), tuple(body)), homes


def _finished(program: Program) -> Program:
    """A reduction that moved into another statement may have the name of an axis there."""

    def unshadowed(statement: Assign, ranges: Ranges) -> list[Assign]:
        taken = {*program.interface.sizes, *(axis.symbol for axis in ranges.axes + statement.axes)}
        return [rewrite_assign(statement, Unshadowing(taken))]

    return verify_program(map_assigns(drop_dead_code(program), unshadowed))
