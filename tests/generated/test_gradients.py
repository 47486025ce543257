"""Generated programs have the gradients that finite differences give, and their printed backwards give the same.

Set AKG_TEST_GRADIENTS to a number of programs, and AKG_TEST_FIRST_SEED for other ones.
"""

import numpy as np
import pytest
from differences import TooSteep, as_tuple, check_gradients, gradients_of, seeds_for
from generated.seeds import chosen_seeds
from generated.smooth_programs import Writer

import akg
from akg.dsl.graph.program_source import format_as_source

SEEDS = chosen_seeds("AKG_TEST_GRADIENTS", range(24))


@pytest.mark.parametrize("seed", SEEDS)
def test_gradients_match_finite_differences(seed):
    """Every eighth is compiled for the CPU, and half of those for dynamic sizes."""
    writer = Writer(seed)
    print(writer.text, writer.sizes)
    oracle = akg.loads(writer.text, target="reference").f
    operator = oracle if seed % 8 else akg.loads(writer.text, dynamic=seed % 16 == 0).f
    try:
        check_gradients(operator, writer.arguments(), oracle=oracle)
    except TooSteep:  # shorter loops and sums are gentler
        writer.sizes = {name: min(size, 3) for name, size in writer.sizes.items()}
        check_gradients(operator, writer.arguments(), oracle=oracle)


@pytest.mark.parametrize("seed", SEEDS[1::8])
def test_the_printed_backward_gives_the_same_gradients(seed):
    writer = Writer(seed)
    operator, arguments = akg.loads(writer.text, target="reference").f, writer.arguments()
    seeds = seeds_for(operator, arguments, np.random.default_rng(0))
    text = format_as_source(operator.vjp().compilation(*arguments.values(), *seeds.values()).program)
    print(writer.text, text)
    printed = akg.loads(text, target="reference").f_backward(*arguments.values(), *seeds.values())
    for got, want in zip(as_tuple(printed), gradients_of(operator, arguments, "abcd", seeds).values(), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-9)
