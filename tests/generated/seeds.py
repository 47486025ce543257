"""Which generated PyTorch programs and ONNX graphs a test run tries."""

import os


def chosen_seeds(count_variable, usual):
    """The usual few, unless the environment gives a count of seeds, which start from AKG_TEST_FIRST_SEED."""
    first, count = os.environ.get("AKG_TEST_FIRST_SEED"), os.environ.get(count_variable)
    if first is None and count is None:
        return usual
    return range(int(first or 0), int(first or 0) + int(count or len(usual)))
