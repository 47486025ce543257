"""Prints the greatest error of each f32 math function, in ULP, over all bit patterns or every STRIDE-th one."""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np

from akg.backends.cpu.arithmetic import apply
from akg.dsl.ir.types import Type

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from elementwise import EXACT, HOST, PLAIN, compiled, ulps

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=list(EXACT))
parser.add_argument("--stride", type=int, default=1)
arguments = parser.parse_args()
np.seterr(all="ignore")
block = arguments.stride << 16
print("function  this machine  without FMA")
for name in arguments.names:
    runs = [compiled(partial(apply, name), [Type.F32], target=target) for target in (HOST, PLAIN)]
    worst = np.zeros(2)
    for start in range(0, 1 << 32, block):
        x = np.arange(start, min(start + block, 1 << 32), arguments.stride).astype(np.uint32).view(np.float32)
        exact = EXACT[name](x.astype(float))
        worst = np.maximum(worst, [ulps(run(x), exact).max() for run in runs])
    print(f"{name:8}  {worst[0]:12.2f}  {worst[1]:11.2f}", flush=True)
