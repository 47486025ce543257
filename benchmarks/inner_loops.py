"""Checks the register tiles of processors that are not at hand: llvm-mca simulates each kernel's busiest loop.

usage: inner_loops.py

Needs LLVM's `llvm-mca`. It assumes that every load hits the first-level cache, so it shows spills, stalls and wasted
instructions, and says nothing about memory.
"""

import re
import subprocess

import numpy as np

import akg

# Each of these can start two vector multiply-adds in a cycle.
PROCESSORS = {"cpu:x86-64-v3": ("haswell", "skylake"), "cpu:x86-64-v4": ("skylake-avx512", "icelake-server")}
MULTIPLY_ADDS_PER_CYCLE = 2
ITERATIONS = 200
LAYERS = {  # the formula, and the shapes of x and of the constant w
    "product": ("x @ w", (1024, 1024), (1024, 1024)),
    "3x3 convolution": ("conv2d(x, w, padding = 1)", (1, 128, 28, 28), (128, 128, 3, 3)),
    "7x7 of stride 2": ("conv2d(x, w, stride = 2, padding = 3)", (1, 3, 224, 224), (64, 3, 7, 7)),
}


def busiest_loop(assembly):
    """Of the loops that are a single block, the one with the most multiply-adds."""
    blocks = re.findall(r"^(\.LBB\w+):.*\n((?:\t.*\n)+)", assembly, re.MULTILINE)
    loops = [body[: body.index(f"\t{label}\n")] + "\t0\n" for label, body in blocks if f"\t{label}\n" in body]
    return max(loops, key=lambda body: body.count("vfmadd"))


def cycles_of(loop, processor):
    command = ["llvm-mca", f"-mcpu={processor}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(command, input=loop, capture_output=True, text=True, check=True).stdout
    return int(re.search(r"Total Cycles:\s+(\d+)", report)[1]) / ITERATIONS


def main():
    for name, (formula, *shapes) in LAYERS.items():
        x, w = (np.zeros(shape, np.float32) for shape in shapes)
        source = f"op layer(x: f32{list(x.shape)}, w: f32{list(w.shape)}) -> (y) {{ y = {formula} }}"
        for target, processors in PROCESSORS.items():
            loop = busiest_loop(akg.loads(source, target=target).layer.bind(w=w).explain(x).stage("assembly"))
            ideal, spills = (
                loop.count("vfmadd") / MULTIPLY_ADDS_PER_CYCLE,
                len(re.findall(r"\(%rsp\).*mm|mm.*\(%rsp\)", loop)),
            )
            shares = ", ".join(f"{processor} {ideal / cycles_of(loop, processor):.0%}" for processor in processors)
            print(f"{name:16} {target}  of the peak: {shares}; {spills} vector spills")


if __name__ == "__main__":
    main()
