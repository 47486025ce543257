"""What a Program means, in vectorised NumPy. Every target is tested against this, so it shares nothing with them."""

from akg.dsl.reference.evaluate import OutOfBounds, evaluate_on_sizes
from akg.dsl.reference.statements import run_program

__all__ = ["OutOfBounds", "evaluate_on_sizes", "run_program"]
