"""Timing kernels, for `akg bench` and `akg tune`."""
