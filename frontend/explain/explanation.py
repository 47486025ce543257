"""Compiles an instance fused and unfused, and keeps what there is to say about it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from akg.compiler.artifacts import symbol_for
from akg.compiler.compilation import Compilation
from akg.compiler.lock import compiling
from akg.compiler.samples import typical_sizes
from akg.compiler.specialisations import Specialisation
from akg.compiler.workload import Traffic, bytes_moved, traffic_of
from akg.dsl.errors import CallError, CompileError
from akg.dsl.ir.index import evaluate
from akg.dsl.ir.kernel import Module
from akg.dsl.ir.printer import format_module, format_program
from akg.explain import facts
from akg.explain.advice import slow_spellings
from akg.explain.membership import Membership, own_span, place_of, type_of
from akg.explain.names import statement_names
from akg.explain.page import render_frame, render_page, render_picture
from akg.explain.text import render_text
from akg.explain.unused_rules import unused_fusion_rules

_MAIN_STAGES = ("program", "normalise", "inline", "arithmetic", "kernels", "schedule")


class Explanation:
    """Printing it gives the report. `facts` holds the same as plain data."""

    def __init__(self, specialisation: Specialisation, compilation: Compilation, sizes: Mapping[str, int]) -> None:
        self._compilation, self._name = compilation, specialisation.program.interface.name
        self._sizes = typical_sizes(specialisation.program, sizes)
        self._module, self._trace = compilation.scheduled()
        with compiling(self._name):
            membership = Membership(self._trace)
            traffic = {id(kernel): each for kernel, each in traffic_of(self._module, self._sizes)}
            program, statements = membership.program, list(membership.order)
            unused = [(f"rewrite {name}", span, reason) for name, span, reason in specialisation.unused_rewrites]
            unused += [
                (f"{rule.verdict} {rule.name}", rule.span, reason)
                for rule, reason in unused_fusion_rules(compilation.options.rules, statements, self._trace)
            ]
            advice = [facts.Advice(place_of(own_span(each.origin)), text) for each, text in slow_spellings(program)]
            self.facts = facts.Facts(
                name=self._name,
                instance=specialisation.label,
                target=compilation.target.name,
                sizes={symbol.name: size for symbol, size in self._sizes.items()},
                rewrites=[facts.Rewrite(rule, place_of(span)) for rule, span in specialisation.rewrites],
                kernels=[self._kernel(n, membership, traffic[id(s.kernel)]) for n, s in enumerate(self._trace.kernels)],
                flows=membership.flows(),
                decisions=membership.decisions(),
                fused=self._totals(self._module),
                unfused=self._totals(compilation.unfused().scheduled()[0]),
                notes=self._notes(),
                names=statement_names(statements, [each.tensor.name for each in program.interface.parameters]),
                unused_rules=[facts.UnusedRule(rule, place_of(span), reason) for rule, span, reason in unused],
                advice=list(dict.fromkeys(advice)),
            )

    def __repr__(self) -> str:
        return render_text(self.facts)

    def stage(self, name: str) -> str:
        """The IR after a pass, `schedule` for isl's trees, one of the backend's listings, or `code` for its first."""
        if name in self._passes:
            return self._passes[name]
        if name == "code" and self._listings:
            return next(iter(self._listings.values()))
        if name not in self._listings:
            raise CallError(f"there is no stage {name}; there are {', '.join([*self._passes, *self._listings])}")
        return self._listings[name]

    def stages(self) -> dict[str, str]:
        """The text of the stages, in order; with no code if this machine can't generate it.

        A minor pass is left out if it changed nothing.
        """
        earlier = ["", *self._passes.values()]
        passes = {
            name: text
            for (name, text), before in zip(self._passes.items(), earlier, strict=False)
            if name in _MAIN_STAGES or text != before
        }
        with contextlib.suppress(CompileError):
            return passes | self._listings
        return passes

    def html(self) -> str:
        """One page that needs no other file and no network."""
        return render_page([(self.facts, self.stages())])

    def svg(self) -> str:
        """The graph alone, as an image file."""
        return render_picture(self.facts)

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return render_frame(self.facts)

    @cached_property
    def _passes(self) -> dict[str, str]:
        with compiling(self._name):
            texts = {
                name: format_module(stage) if isinstance(stage, Module) else format_program(stage)
                for name, stage in self._trace.stages.items()
            }
            trees = [
                f"# kernel {number}: {each.kernel.name}\n{_block_yaml(each.schedule)}"
                for number, each in enumerate(self._trace.kernels, 1)
            ]
        return texts | {"schedule": "\n---\n".join(trees)}

    @cached_property
    def _listings(self) -> dict[str, str]:
        self._compilation.check_builds_here()
        with compiling(self._name):
            return dict(self._compilation.backend.listings(self._module, self._compilation.target))

    def _notes(self) -> list[str]:
        backend, target = self._compilation.backend, self._compilation.target
        try:
            self._compilation.check_builds_here()
            return list(backend.generate(self._module, target, symbol_for(self._name)).metadata.get("notes", ()))
        except CompileError as error:
            return [f"no code can be generated: {diagnostic.cause}" for diagnostic in error.diagnostics]

    def _totals(self, module: Module) -> facts.Totals:
        kernels = len(traffic_of(module, self._sizes))
        return facts.Totals(kernels, bytes_moved(module, self._sizes), evaluate(module.workspace, self._sizes))

    def _kernel(self, number: int, membership: Membership, traffic: Traffic) -> facts.Kernel:
        scheduled = self._trace.kernels[number]
        kernel, space = scheduled.kernel, scheduled.space
        buffers = [buffer.tensor for buffer in kernel.buffers]
        return facts.Kernel(
            name=kernel.name,
            statements=membership.statements(number),
            grid={axis.symbol.name: str(axis.extent) for axis in kernel.grid},
            tile=dict(scheduled.tile),
            is_tuned=space is not None and self._compilation.options.tile_for(space.key) == space.chosen,
            is_nest=space is None,
            buffers=[facts.Buffer(each.name, type_of(each), evaluate(each.bytes, self._sizes)) for each in buffers],
            scratch=evaluate(kernel.scratch, self._sizes),
            reads={tensor.name: size for tensor, size in traffic.reads.items()},
            writes={tensor.name: size for tensor, size in traffic.writes.items()},
            loops=[round(length) if length < math.inf else None for length in traffic.loops],
        )


def _block_yaml(schedule: Any) -> str:
    import islpy as isl

    if schedule is None:
        return "# The loops stay as they are written: they are too hard for isl."
    printer = isl.Printer.to_str(schedule.get_ctx()).set_yaml_style(isl.yaml_style.BLOCK)
    return str(printer.print_schedule(schedule).get_str()).strip()
