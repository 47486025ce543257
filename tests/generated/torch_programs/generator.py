"""The PyTorch program of a seed."""

from random import Random

import numpy as np
from generated.rounding import LARGEST
from generated.torch_programs import layers, operations
from generated.torch_programs.draft import Draft
from generated.torch_programs.program import Program, twin
from generated.torch_programs.running import run_eagerly

_FREQUENCIES = operations.FREQUENCIES | layers.FREQUENCIES
_CHANGING_SIZES = [(9, 3, 5), (3, 4, 5), (7, 2, 12), (10, 6, 1), (4, 8, 6), (6, 6, 3), (7, 300, 9)]


def generate(seed):
    random = Random(seed)
    while True:
        draft = _write(random)
        if draft.program.results and len(draft.program.lines) <= 10 and _has_bounded_results(draft.program):
            draft.program.failing_calls = _calls_out_of_range(draft)
            return draft.program


def _write(random):
    dynamic, gradients = random.choice([False, False, True, True, None]), random.random() < 0.3
    freeze = not gradients and random.random() < 0.4
    draft = Draft(random, Program(dynamic, freeze, gradients, [{} for _ in range(2 if dynamic is False else 3)]))
    draft.new_input(_first_shapes(random, draft.program))
    length = random.randint(3, 10)
    while len(draft.program.lines) < length:
        draft.attempt(random.choices(list(_FREQUENCIES), list(_FREQUENCIES.values()))[0])
    indexed = [result.name for _, _, result in draft.indexings]  # an index that no result needs may go unchecked
    for value in draft.values:
        uses = sum(any(each is value for each in draft.mentioned(line)) for line in draft.program.lines)
        if value.name[0] == "v" and (uses == 1 or value.name in indexed or random.random() < 0.15):
            draft.program.results.append(value.name)
    return draft


def _first_shapes(random, program):
    rank, count = random.choice([1, 2, 2, 3, 3, 4, 4]), len(program.calls)
    axes = [[random.choice([1, 2, 3, 4, 4, 6, 8, 19] if rank < 3 else [1, 2, 3, 4, 5])] * count for _ in range(rank)]
    if program.dynamic is not False:
        axes[random.randrange(rank)] = random.choice(_CHANGING_SIZES[:-1])
        if rank < 3 or random.random() < 0.3:
            axes[random.randrange(rank)] = random.choice(_CHANGING_SIZES if rank < 3 else _CHANGING_SIZES[:-1])
    shapes = list(zip(*axes, strict=True))
    return shapes if max(map(np.prod, shapes)) <= 3000 else _first_shapes(random, program)


def _has_bounded_results(program):
    try:
        outcomes = [run_eagerly(program, call) for call in program.calls]
    except RuntimeError:  # a write destroyed what a gradient needs, or an operator has no gradient
        return False
    floats = [values for found in outcomes for name, (_, values) in found.items() if name.startswith("gradient")]
    return all((np.abs(values) <= LARGEST).all() for values in floats)


def _calls_out_of_range(draft):
    """The first call again with one index spoilt, wherever eager PyTorch refuses that."""
    calls = []
    for index, size, result in draft.indexings:
        spoilt = twin(draft.program.calls[0][index.name])
        spoilt[tuple(map(draft.random.randrange, spoilt.shape))] = draft.one_of(size, size, size + 1, -1, -size - 1)
        call = draft.program.calls[0] | {index.name: spoilt}
        if any(line.startswith(f"{result.name}.copy_(") for line in draft.program.lines):
            continue  # It is overwritten, so no result may need the index.
        try:
            run_eagerly(draft.program, call)
        except (IndexError, RuntimeError):
            calls.append(call)
    return calls
