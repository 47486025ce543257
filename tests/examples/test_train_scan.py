import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_scan.py"


def test_the_model_learns_its_task():
    assert runpy.run_path(str(EXAMPLE))["train"]() > 0.98  # guessing gives an eighth
