"""Times ONNX models through akg.from_onnx beside ONNX Runtime and OpenVINO, on all cores.

    python benchmarks/onnx_models.py [NAME...] [--only ort,openvino,akg] [--rounds 2]

Each contender runs in its own process, and its result is checked against ONNX Runtime's; that of a quantised model
may be 1.3 times as far from the float model's as ONNX Runtime's is. "First" is the time from the file to the first
result, imports included: in the first round with an empty cache, then with the cache that it left.
Needs onnxruntime, onnxscript, openvino, torch and transformers, and downloads the models from Hugging Face.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from model_files import MODELS, Inputs

SECONDS = 1.5  # of calls, for one median


def prepare(name: str, folder: str) -> tuple[str, Inputs, Any, float]:
    model = MODELS[name](Path(folder))
    return model.path, model.inputs, *model.right_answer()


def load(contender: str, path: str, inputs: Inputs) -> Callable[[], Any]:
    """A call that gives the model's first output."""
    threads = len(os.sched_getaffinity(0))
    if contender == "akg":
        import akg

        model = akg.from_onnx(path)
        return lambda: model(**inputs)[0] if len(model.outputs) > 1 else model(**inputs)
    if contender == "openvino":
        import openvino

        hints = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        request = openvino.Core().compile_model(path, "CPU", hints).create_infer_request()
        return lambda: request.infer(inputs)[0]
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda: session.run(None, inputs)[0]


def measure(contender: str, path: str, inputs: Inputs, expected: Any, allowed: float) -> tuple[float, float]:
    """The seconds to the first result, and those of the median call."""
    start = time.perf_counter()
    call = load(contender, path, inputs)
    result, first = call(), time.perf_counter() - start
    if not np.linalg.norm(result - expected) <= allowed:
        raise AssertionError(f"{contender} gives a wrong result")
    times: list[float] = []
    while len(times) < 9 or sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return first, statistics.median(times[2:])


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--only", default="ort,openvino,akg")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.models if name not in MODELS]:
        parser.error(f"there is no model {unknown[0]}")
    ratios = []
    for name in arguments.models:
        rounds: dict[str, list[tuple[float, float]]] = {contender: [] for contender in arguments.only.split(",")}
        with tempfile.TemporaryDirectory() as folder:
            os.environ["AKG_CACHE_DIR"] = folder
            case = in_new_process(prepare, name, folder)
            for contender in list(rounds) * arguments.rounds:
                rounds[contender].append(in_new_process(measure, contender, *case))
        best = {contender: min(median for _, median in figures) for contender, figures in rounds.items()}
        for contender, figures in rounds.items():
            firsts = ", then ".join(f"{first:.2f} s" for first, _ in figures[:2])
            print(f"{name:14}{contender:10}{best[contender] * 1e3:8.2f} ms   first {firsts}", flush=True)
        if (ours := best.pop("akg", None)) and best:
            ratios.append(min(best.values()) / ours)
    if ratios:
        print(f"fastest peer / akg: geomean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
