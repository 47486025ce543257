"""Reductions: a team of threads folds each result, and merges its parts by shuffles and through shared memory."""

from __future__ import annotations

from akg.backends.gpu.codegen.accesses import contiguous_axis
from akg.backends.gpu.codegen.points import THREAD, WARP, Box, in_widest_runs, run_of_points, with_last
from akg.backends.gpu.codegen.scope import CudaScope
from akg.backends.layout import power_of_two
from akg.dsl.ir.expression import TRUE
from akg.dsl.ir.kernel import Reduce
from akg.dsl.ir.traversal import loads

_FOLD_BYTES = 16  # the largest fold is a value and its position


def emit_reduce(scope: CudaScope, operation: Reduce) -> None:
    stores = operation.stores
    values = [*(fold.value for fold in operation.folds), *(s.value for s in stores)]
    along = contiguous_axis(operation.axes + operation.reduced, loads(*values, *(store.target for store in stores)))
    results = Box(scope, with_last(operation.axes, along))
    is_row = along in operation.reduced

    def emit(width: int) -> None:
        terms = Box(scope, with_last(operation.reduced, along), width)
        threads = scope.block.threads
        members = threads // power_of_two(results.most, threads)
        if is_row:  # a team lies along the row, and is a whole warp unless the row is short
            members = power_of_two(terms.most, max(members, WARP))
        _fold(scope.child(), operation, results, terms, members, stride=1 if is_row else threads // members)

    unfiltered = all(fold.where is TRUE for fold in operation.folds)
    in_widest_runs(scope, along if is_row and unfiltered else None, values, stores, emit)


def _fold(scope: CudaScope, operation: Reduce, results: Box, terms: Box, members: int, stride: int) -> None:
    """The members of a team are `stride` threads apart. Every thread takes part in every merge, even with no result."""
    writer, block = scope.writer, scope.block
    teams = block.threads // members
    member = writer.constant("u32", "member", f"{THREAD} / {stride} % {members}")
    team = writer.constant("u32", "team", f"{THREAD} / {members}" if stride == 1 else f"{THREAD} % {stride}")
    scratch = block.reserve(block.scratch, _FOLD_BYTES * block.threads * (members > 1 and members * stride > WARP))
    count = scope.index(results.count)
    with writer.loop("first", count, step=teams, type=results.numbers(scope)) as first:
        number = writer.constant("auto", "result", f"{first} + {team}")
        positions, conditions = results.locate(scope, number)
        inside = writer.constant("bool", "inside", " && ".join([f"{number} < {count}", *conditions]))
        length = terms.most * terms.width / members
        folds = {fold: scope.start_fold(fold.kind, fold.value.type, length) for fold in operation.folds}
        values = [*(fold.value for fold in folds), *(store.value for store in operation.stores)]
        with (
            writer.when(inside),
            terms.shared_out(results.enter(scope.child(), positions), member, members) as start,
            run_of_points(start, terms, values, operation.stores) as point,
        ):
            for fold, name in folds.items():
                point.fold_in(name, fold.kind, fold.value, fold.where, operation.reduced)
        totals = [
            writer.constant("auto", "total", f"merged<{members}, {stride}>({name}.finish(), {scratch})")
            for name in folds.values()
        ]
        with writer.when(inside, f"{member} == 0"):
            result = results.enter(scope.child(), positions)
            for fold, total in zip(folds, totals, strict=True):
                writer.line(f"{result.element(fold.target)} = {total};")
