"""Generated PyTorch programs give eager PyTorch's results, inputs afterwards and gradients.

AKG_TEST_TORCH_PROGRAMS runs that many, from the seed AKG_TEST_FIRST_SEED on.
"""

import pytest
import torch
from generated.seeds import chosen_seeds
from generated.torch_programs import trials
from generated.torch_programs.generator import generate
from generated.torch_programs.program import Program
from generated.torch_programs.trials import FaultOfPyTorch, check, faults

USUAL_SEEDS = [8, 9, 10, 12, 20, 22, 28, 46, 49, 51, 54, 55]


@pytest.mark.parametrize("seed", chosen_seeds("AKG_TEST_TORCH_PROGRAMS", USUAL_SEEDS))
def test_a_compiled_program_agrees_with_eager_pytorch(seed):
    check(generate(seed))


def program_of(line, x, gradients=False, **fields):
    return Program(False, False, gradients, [{"x": x.requires_grad_(gradients)}], [line], ["y"], **fields)


def running(function):
    """A backend that runs this function in place of the graph."""
    return lambda graph, examples: lambda *arguments: [function(*arguments)]


@pytest.mark.parametrize(
    ("line", "dtype", "wrong", "place"),
    [
        ("y = x * 2", torch.bfloat16, lambda x: x * 2.02, "y"),  # by one step, where nothing rounds
        ("y = x.tanh()", torch.bfloat16, lambda x: x.tanh() * 1.08, "y"),
        ("y = x.tanh()", torch.float32, lambda x: x.tanh() * 1.0001, "y"),
        ("y = x.tanh()", torch.float32, lambda x: x.tanh() * torch.nan, "y"),
        ("y = x % 0.3", torch.bfloat16, lambda x: (x.float() % 0.3).bfloat16(), "y"),
        ("y = x * 2", torch.float16, lambda x: x.float() * 2, "y"),
        ("y = x * 2", torch.float16, lambda x: x[None] * 2, "y"),
        ("y = x.mul_(2) + 1", torch.float32, lambda x: x * 2 + 1, "the memory of x"),
    ],
)
def test_a_planted_wrong_result_is_noticed(line, dtype, wrong, place):
    program = program_of(line, torch.tensor([0.5, -1, 2], dtype=dtype))
    assert list(faults(program, running(wrong))) == [f"call 0, {place}"]


def test_a_gradient_that_does_not_share_a_tie_is_noticed():
    program = program_of("y = (x * 3).amax(0)", torch.tensor([2, 1, 2], dtype=torch.bfloat16), gradients=True)
    with pytest.raises(AssertionError, match=r"(?s)gradient of x.*y = \(x \* 3\)\.amax\(0\)"):
        check(program, running(lambda x: (x * 3).max(0).values))


def test_an_unchecked_index_is_noticed():
    program = program_of("y = x[x]", torch.tensor([1, 0]), failing_calls=[{"x": torch.tensor([2, 0])}])
    assert list(faults(program, running(lambda x: x[x % 2]))) == ["call 1"]


def test_a_half_value_may_be_held_wider():
    x = torch.linspace(-3, 3, 99, dtype=torch.bfloat16)
    program = program_of("y = (x * 0.3 + 0.7).tanh() - x", x)

    def wider(x):
        return ((x.float() * 0.3 + 0.7).tanh() - x).bfloat16()

    assert not torch.equal(wider(x), (x * 0.3 + 0.7).tanh() - x)
    assert not faults(program, running(wider))


def test_a_fault_that_aot_eager_shares_is_a_warning(monkeypatch):
    monkeypatch.setattr(trials, "faults", lambda *_: {"call 0, y": "differs"})
    with pytest.warns(FaultOfPyTorch, match="call 0, y"):
        check(generate(0))
