"""Runs PTX with NumPy, and reports races, accesses that are out of bounds or misaligned, and wasted traffic."""

from akg.backends.gpu.sim.counters import Counters, counting
from akg.backends.gpu.sim.device import Simulator
from akg.backends.gpu.sim.parser import SimulationError

__all__ = ["Counters", "SimulationError", "Simulator", "counting"]
