import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/conv_relu_pool.py"


def test_it_runs_and_leaves_nothing_to_pytorch(capsys):
    runpy.run_path(str(EXAMPLE))
    assert "akg runs 3 of 3 computing nodes" in capsys.readouterr().out
