"""Why a user's `fuse` or `split` rule decided nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from akg.dsl.analysis.policy import classify
from akg.dsl.ir.program import Assign
from akg.dsl.rules import CLASSES, FusionRule
from akg.dsl.trace import Decision, Trace


def unused_fusion_rules(
    rules: Sequence[FusionRule], statements: Sequence[Assign], trace: Trace
) -> Iterator[tuple[FusionRule, str]]:
    for rule in rules:
        weighed = [decision for decision in trace.decisions.values() if rule in decision.candidates]
        took_effect = any(each.rule is rule and each.fused == (rule.verdict == "fuse") for each in weighed)
        if not rule.from_library and not took_effect:
            yield rule, _outcome(rule, weighed[0]) if weighed else _no_edge(rule, statements, trace)


def _outcome(rule: FusionRule, decision: Decision) -> str:
    if decision.measures is None or decision.rule is rule:
        return f"its chain occurs, but stays apart: {decision.reason.partition(';')[0]}"
    if decision.rule and decision.candidates.index(decision.rule) < decision.candidates.index(rule):
        return f"`{decision.rule.verdict} {decision.rule.name}` goes first, and decides the same statements"
    figures = [
        f"{name} {each.low:.6g}" + f" to {each.high:.6g}" * (each.high != each.low)
        for name, each in decision.measures.items()
    ]
    return f"its chain occurs, but its guard does not hold for this target with {', '.join(figures)}"


def _no_edge(rule: FusionRule, statements: Sequence[Assign], trace: Trace) -> str:
    if rule in trace.matched:
        return (
            "its chain occurs only where no rule is asked: in a loop or a scatter, or among statements already joined"
        )
    present = {"any", *map(classify, statements), *(call.name for each in statements for call in each.origin.calls)}
    steps = [f"`{' | '.join(step)}`" for step in rule.chain]
    for step, text in zip(rule.chain, steps, strict=True):
        if present.isdisjoint(step):
            hint = "; a call on single elements is part of the statement around it" * set(CLASSES).isdisjoint(step)
            return f"no statement here is {text}{hint}"
    links = ", then ".join(f"{first} straight into {second}" for first, second in pairwise(steps))
    return f"each step occurs, but no value goes from {links}"
