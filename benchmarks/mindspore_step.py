"""Prints the time of a step in MindSpore: with fusion off, with MindSpore's own AKG, and with akg.

Run it with the Python of an environment that has both MindSpore and akg, such as that of `make test-mindspore`.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

GENERATORS = {"off": "fusion off", "theirs": "MindSpore's AKG", "ours": "akg"}


def convolution(batch):
    """Conv2d, ReLU and MaxPool2d."""
    from mindspore import Tensor, nn

    network = nn.SequentialCell(nn.Conv2d(3, 64, 3, has_bias=True), nn.ReLU(), nn.MaxPool2d(2, 2))
    rng = np.random.default_rng(0)
    images = Tensor(rng.normal(size=(batch, 3, 64, 64)).astype("f4"))
    return initialised(network, rng), [images]


def training(batch):
    """An Adam step of a perceptron with 784, 1024, 1024 and 10 units."""
    from mindspore import Tensor, nn

    network = nn.SequentialCell(nn.Dense(784, 1024), nn.ReLU(), nn.Dense(1024, 1024), nn.Tanh(), nn.Dense(1024, 10))
    rng = np.random.default_rng(0)
    data = [Tensor(rng.normal(size=(batch, width)).astype("f4")) for width in (784, 10)]
    optimiser = nn.Adam(initialised(network, rng).trainable_params(), learning_rate=1e-4)
    return nn.TrainOneStepCell(nn.WithLossCell(network, nn.MSELoss()), optimiser).set_train(), data


WORKLOADS = {workload.__name__: workload for workload in (convolution, training)}


def initialised(network, rng):
    from mindspore import Tensor

    for parameter in network.trainable_params():
        parameter.set_data(Tensor(rng.normal(scale=0.03, size=parameter.shape).astype("f4")))
    return network


def run_here(generator, workload, batch, steps):
    """Leaves each step's time and result in the working directory."""
    import mindspore

    mindspore.set_context(mode=mindspore.GRAPH_MODE, enable_graph_kernel=generator != "off")
    cell, arguments = WORKLOADS[workload](batch)
    times, results = [], []
    for _ in range(steps):
        start = time.perf_counter()
        result = cell(*arguments).asnumpy()
        times.append(time.perf_counter() - start)
        results = [*results, result.copy()] if result.size == 1 else [result]
    mapped = {
        line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "akg_kernel_meta" in line
    }
    np.savez("steps.npz", times=times, results=results, loaded=sorted(mapped))


def measure(generator, workload, batch, steps):
    """In a new process and folder. Gives the times, the results, and the JSON of each loaded fused kernel."""
    environment = dict(os.environ)
    if generator == "theirs":  # an installed akg would otherwise come first
        package = Path(importlib.util.find_spec("mindspore").origin).parent
        environment |= {"PYTHONPATH": str(package / "_akg"), "TVM_LIBRARY_PATH": str(package / "lib/plugin/cpu")}
    environment.pop("MS_COMPILER_CACHE_PATH", None)
    command = [sys.executable, Path(__file__).resolve(), f"--batch={batch}", f"--steps={steps}"]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [*command, "--here", generator, workload], cwd=folder, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{workload} failed with {GENERATORS[generator]}:\n{done.stderr[-3000:]}")
        with np.load(Path(folder, "steps.npz")) as saved:
            kernels = [json.loads(Path(path).with_suffix(".json").read_text()) for path in saved["loaded"]]
            return saved["times"], saved["results"], kernels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--here", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return run_here(*options.here, options.batch, options.steps)
    for workload in WORKLOADS:
        for generator, label in GENERATORS.items():
            times, _, kernels = measure(generator, workload, options.batch, options.steps)
            ours = sum(kernel.get("generator") == "akg" for kernel in kernels)
            step = statistics.median(times[len(times) // 4 :])
            print(
                f"{workload:12}{label:16}{step * 1e3:9.3f} ms a step, {times[0]:6.2f} s for the first;"
                f" {len(kernels)} fused kernels, {ours} of them by akg",
                flush=True,
            )
    return None


if __name__ == "__main__":
    main()
