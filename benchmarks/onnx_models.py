"""Checks MiniLM and ResNet-50 against ONNX Runtime, and prints the ratio of their speeds.

    python benchmarks/onnx_models.py [minilm] [resnet50] [--threads N] [--repeats N]

Needs onnxruntime, onnxscript, torch and transformers, and downloads the models from Hugging Face.
"""

import argparse
import functools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import akg

TOLERANCE = 1e-4  # of the greatest magnitude in the result


def minilm(folder: Path, random: np.random.Generator) -> tuple[str, dict[str, Any]]:
    from huggingface_hub import hf_hub_download

    tokens = random.integers(1000, 30000, (2, 128))
    mask = (np.arange(128) < np.array([[128], [90]])).astype(np.int64)
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), inputs


def resnet50(folder: Path, random: np.random.Generator) -> tuple[str, dict[str, Any]]:
    import torch
    from transformers import ResNetForImageClassification

    network = ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    images, path = random.standard_normal((1, 3, 224, 224), np.float32), str(folder / "resnet50.onnx")
    torch.onnx.export(network, (torch.from_numpy(images),), path, input_names=["images"], verbose=False)
    return path, {"images": images}


MODELS = {"minilm": minilm, "resnet50": resnet50}


def seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def compare(name: str, threads: int, repeats: int) -> bool:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it takes cores from akg's turn
    with tempfile.TemporaryDirectory() as folder:
        path, inputs = MODELS[name](Path(folder), np.random.default_rng(0))
        theirs = functools.partial(onnxruntime.InferenceSession(path, options).run, None, inputs)
        ours = functools.partial(akg.from_onnx(path, threads=threads), **inputs)
    (expected,) = theirs()
    error = np.abs(ours() - expected).max() / np.abs(expected).max()
    ratio = statistics.median(seconds(theirs) / seconds(ours) for _ in range(repeats))
    print(
        f"{name}: {'matches' if error < TOLERANCE else 'DIFFERS'} (error {error:.1e}); ONNX Runtime / akg {ratio:.2f}"
    )
    return bool(error < TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=" or ".join(MODELS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=15)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.models if name not in MODELS]:
        parser.error(f"there is no model {unknown[0]}")
    return [compare(name, arguments.threads, arguments.repeats) for name in arguments.models].count(False)


if __name__ == "__main__":
    sys.exit(main())
