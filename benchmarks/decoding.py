"""Times the Llama of examples/llama beside llama.cpp, on the same GGUF files and on all cores.

    python benchmarks/decoding.py [F16 Q8_0 Q4_0...] [--model HuggingFaceTB/SmolLM2-135M-Instruct]

A run feeds a prompt of 128 tokens, and then 64 tokens one by one. A figure is the best of five runs. The logits are
checked against llama.cpp's for the F16 file. "Read" is the size of the file times akg's decoding rate, and "peak" the
rate at which a kernel sums an array of that size.
Needs llama-cpp-python, which pip compiles for this processor, and what examples/llama/chat.py needs.
"""

import argparse
import ctypes
import os
import statistics
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

import akg

sys.path.insert(0, str(Path(__file__).parent.parent / "examples" / "llama"))

from chat import converted
from model import Llama

PROMPT, STEPS, RUNS = 128, 64, 5
TOKENS = np.random.default_rng(0).integers(1000, 20000, PROMPT + STEPS)
TOLERANCE = 1e-2  # of the norm of the logits
QUANTISED_TOLERANCE = 1.3  # times the distance of llama.cpp's own


class LlamaCpp:
    """llama.cpp, with the methods of `Llama`."""

    def __init__(self, path: Path) -> None:
        model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = 512
        settings.n_threads = settings.n_threads_batch = len(os.sched_getaffinity(0))
        self.context = llama_cpp.llama_init_from_model(model, settings)

    def reset(self) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)

    def feed(self, tokens: Any) -> Any:
        batch = (llama_cpp.llama_token * len(tokens))(*tokens)
        llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(batch, len(batch)))
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self.context, -1), [self.vocabulary])


def quantised(original: Path, format: str, folder: str) -> Path:
    """The file that llama.cpp's quantiser makes, which keeps some matrices in a wider format."""
    path, settings = Path(folder, f"{format}.gguf"), llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{format}")
    llama_cpp.llama_model_quantize(bytes(original), bytes(path), ctypes.byref(settings))
    return path


def measure(llama: Any) -> tuple[float, float, Any]:
    """Tokens a second for the prompt and for decoding, and the logits."""
    prompts, decodings = [], []
    for _ in range(RUNS):
        llama.reset()
        start = time.perf_counter()
        logits = [llama.feed(TOKENS[:PROMPT]).copy()]
        prompted = time.perf_counter()
        logits += [llama.feed(token).copy() for token in TOKENS[PROMPT:, None]]
        decodings.append(STEPS / (time.perf_counter() - prompted))
        prompts.append(PROMPT / (prompted - start))
    return max(prompts), max(decodings), np.stack(logits)


def bandwidth(size: int) -> float:
    """Bytes a second, for reading an array of that many bytes."""
    total = akg.loads("op total(x: i32[M, N]) -> (y: i32[M]) { y[m] = sum(x[m, n] for n) }").total
    array = np.ones((64, size // 256), np.int32)
    return array.nbytes / min(timeit.repeat(lambda: total(array), number=1, repeat=50))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("formats", nargs="*", default=["F16", "Q8_0", "Q4_0"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    llama_cpp.llama_backend_init()
    original = converted(arguments.model, "F16")
    *_, exact = measure(LlamaCpp(original))
    ratios: dict[str, list[float]] = {"prompt": [], "decoding": []}
    for format in arguments.formats:
        with tempfile.TemporaryDirectory() as folder:
            path = original if format == "F16" else quantised(original, format, folder)
            (*theirs, their_logits), (*ours, our_logits) = measure(LlamaCpp(path)), measure(Llama(path))
            size = path.stat().st_size
        allowed = max(TOLERANCE * np.linalg.norm(exact), QUANTISED_TOLERANCE * np.linalg.norm(their_logits - exact))
        if not np.linalg.norm(our_logits - exact) <= allowed:
            sys.exit(f"akg gives wrong logits for {format}")
        for (phase, found), their_rate, our_rate in zip(ratios.items(), theirs, ours, strict=True):
            found.append(our_rate / their_rate)
            print(f"{format:6}{phase:10}llama.cpp {their_rate:7.1f}, akg {our_rate:7.1f} tokens a second")
        print(f"{format:6}read {size * ours[1] / 1e9:.1f} GB/s, peak {bandwidth(size) / 1e9:.1f} GB/s", flush=True)
    for phase, found in ratios.items():
        print(f"{phase}, akg / llama.cpp: geomean {statistics.geometric_mean(found):.2f}, worst {min(found):.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
