"""Builds ONNX models into C programs, and compares those with ONNX Runtime's results and akg.from_onnx's times.

    python benchmarks/shipped_models.py [NAME...] [--target cpu] [--rounds 5]

Each model takes two commands: `akg build` and `cc`. "First" is the time from starting the C program to its first
result, with the weights file in the page cache. "Later" and "from_onnx" are the least of each round's median; they take
turns, each in a new process. Exits with 1 if a result is wrong, if the C program is over 5% slower than from_onnx, or
if its first result takes over 100 ms longer than a later one.
Needs a C compiler, onnxruntime, onnxscript, torch and transformers, and downloads the models from Hugging Face.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import model_files
import numpy as np
from model_files import Inputs
from onnx_models import in_new_process

MODELS = ("minilm", "minilm_int8", "resnet50")
CALLS = 30  # in a round, after the first
SLOWER, FIRST_SECONDS = 1.05, 0.1
THREADS = len(os.sched_getaffinity(0))

# It prints the clock after each result, and writes the last one to a file.
PROGRAM = """\
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "akg.h"

static void *array(const char *path, size_t bytes) {{
    void *data = aligned_alloc(64, (bytes + 63) / 64 * 64);
    if (path && fread(data, 1, bytes, fopen(path, "rb")) != bytes) exit(1);
    return data;
}}

int main(void) {{
    void *tensors[] = {{{tensors}}};
    akgrt_model *model;
    int status = open_akg_model("out/{folder}/model.weights", &model);
    for (int call = 0; call <= {calls} && !status; call++) {{
        struct timespec now;
        status = run_akg_model(model, {arguments}, {threads}, NULL);
        clock_gettime(CLOCK_MONOTONIC, &now);
        printf("%ld.%09ld\\n", (long)now.tv_sec, now.tv_nsec);
    }}
    close_akg_model(model);
    if (status) return fprintf(stderr, "%s\\n", akgrt_message(status)), 1;
    return !fwrite(tensors[{result}], {result_bytes}, 1, fopen("result", "wb"));
}}
"""


def prepare(name: str, folder: str) -> tuple[str, Inputs, list[Any], Any, float]:
    """The file, its inputs, ONNX Runtime's outputs, the right first output, and how far ours may be from it."""
    model = model_files.MODELS[name](Path(folder))
    return model.path, model.inputs, model.outputs(), *model.right_answer()


def build_program(folder: Path, target: str, inputs: Inputs, outputs: list[Any]) -> None:
    for number, array in enumerate(inputs.values()):
        array.tofile(folder / f"input{number}")
    tensors = [f'array("input{number}", {array.nbytes})' for number, array in enumerate(inputs.values())]
    tensors += [f"array(NULL, {array.nbytes})" for array in outputs]
    sizes = inputs["input_ids"].shape if "input_ids" in inputs else ()  # the image's are static
    arguments = [*(f"tensors[{number}]" for number in range(len(tensors))), *map(str, sizes)]
    built = target.replace(":", "-")
    source = PROGRAM.format(
        tensors=", ".join(tensors),
        folder=built,
        calls=CALLS,
        arguments=", ".join(arguments),
        threads=THREADS,
        result=len(inputs),
        result_bytes=outputs[0].nbytes,
    )
    (folder / "main.c").write_text(source)
    subprocess.run([sys.executable, "-m", "akg", "build", "model.onnx", "-t", target], cwd=folder, check=True)
    subprocess.run(
        ["cc", "-O2", "main.c", f"-Iout/{built}", f"out/{built}/libakg.a", "-pthread"], cwd=folder, check=True
    )


def time_program(folder: Path) -> tuple[float, float]:
    """Seconds to the first result, and for a later one."""
    started = time.clock_gettime(time.CLOCK_MONOTONIC)
    clock = list(map(float, subprocess.check_output(["./a.out"], cwd=folder).split()))
    return clock[0] - started, statistics.median(np.diff(clock))


def time_from_onnx(path: Path, inputs: Inputs) -> float:
    import akg

    model, clock = akg.from_onnx(path, threads=THREADS), []
    for _ in range(CALLS + 1):
        model(**inputs)
        clock.append(time.perf_counter())
    return float(statistics.median(np.diff(clock)))


def compare(name: str, folder: Path, target: str, rounds: int) -> list[str]:
    """Prints the figures, and gives the bars that they miss."""
    path, inputs, outputs, wanted, allowed = in_new_process(prepare, name, str(folder))
    (folder / "model.onnx").symlink_to(path)
    build_program(folder, target, inputs, outputs)
    times = [
        (*time_program(folder), in_new_process(time_from_onnx, folder / "model.onnx", inputs)) for _ in range(rounds)
    ]
    firsts, laters, pythons = zip(*times, strict=True)
    first, later, python = statistics.median(firsts), min(laters), min(pythons)
    distance = np.linalg.norm(np.fromfile(folder / "result", wanted.dtype).reshape(wanted.shape) - wanted)
    print(
        f"{name}: later {later * 1e3:.2f} ms, from_onnx {python * 1e3:.2f} ms ({later / python:.3f} times),"
        f" first {first * 1e3:.1f} ms, distance {distance:.3g} of {allowed:.3g} allowed,"
        f" program {(folder / 'a.out').stat().st_size >> 10} KiB",
        flush=True,
    )
    bars = {
        "a wrong result": distance <= allowed,
        "slower than from_onnx": later <= SLOWER * python,
        "a slow first result": first - later <= FIRST_SECONDS,
    }
    return [f"{name}: {fault}" for fault, is_met in bars.items() if not is_met]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MODELS)}")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    options, missed = parser.parse_args(), []
    if unknown := [name for name in options.names if name not in MODELS]:
        parser.error(f"there is no model {unknown[0]}")
    for name in options.names or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["AKG_CACHE_DIR"] = str(Path(folder, "cache"))
            missed += compare(name, Path(folder), options.target, options.rounds)
    print("\n".join(missed) or "Every bar is met.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
