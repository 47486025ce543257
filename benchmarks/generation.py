"""Times Hugging Face's `generate` on SmolLM2-135M, eager and through torch.compile with frozen weights.

    python benchmarks/generation.py [default] [static] [--tokens 32]

For each kind of cache, it first generates from five prompts of different lengths, and checks the tokens against eager
PyTorch's. It counts the graphs that Dynamo compiles and the instances that akg loads for each prompt. Then the two
take turns on the same prompts, and each gets the better of two rounds. Needs transformers.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
import transformers

import akg.pytorch
from akg.backends.cpu import Cpu
from akg.dsl.weights.recipes import Recipe

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT_LENGTHS = (9, 14, 23, 40, 31)
TEXT = "The history of the printing press begins long before Gutenberg, with carved blocks of wood and sheets of silk. "


def compare(cache: str, tokens: int) -> bool:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()
    text = transformers.AutoTokenizer.from_pretrained(MODEL)(TEXT * 3, return_tensors="pt").input_ids
    prompts, report = [text[:, :length].clone() for length in PROMPT_LENGTHS], akg.pytorch.Report()
    eager = model.forward
    compiled = torch.compile(eager, backend="akg", options={"freeze": True, "strict": True, "report": report})

    def generate(forward: Callable[..., Any], prompt: torch.Tensor) -> torch.Tensor:
        model.forward = forward
        options = {"cache_implementation": "static", "disable_compile": True} if cache == "static" else {}
        return model.generate(prompt, max_new_tokens=tokens, min_new_tokens=tokens, do_sample=False, **options)

    copies: list[int] = []
    make, matches = Recipe.make, True

    def make_and_count(recipe: Recipe, arrays: Any) -> Any:
        copies.append((array := make(recipe, arrays)).nbytes)
        return array

    with mock.patch.object(Recipe, "make", make_and_count):
        for prompt in prompts:
            graphs, start = report.graphs, time.perf_counter()
            with mock.patch.object(Cpu, "load", autospec=True, side_effect=Cpu.load) as loads:
                result = generate(compiled, prompt)
            seconds, is_same = time.perf_counter() - start, torch.equal(result, generate(eager, prompt))
            matches &= is_same
            counts = f"{report.graphs - graphs} new graphs, {loads.call_count} new instances, {seconds:.1f} s"
            print(
                f"{cache}, prompt of {prompt.shape[1]}: {'same' if is_same else 'OTHER'} tokens, {counts}", flush=True
            )

    def speed(forward: Callable[..., Any]) -> float:
        start = time.perf_counter()
        for prompt in prompts:
            generate(forward, prompt)
        return len(prompts) * tokens / (time.perf_counter() - start)

    theirs, ours = map(max, zip(*[(speed(eager), speed(compiled)) for _ in range(2)], strict=True))
    share = sum(copies) / sum(parameter.nbytes for parameter in model.parameters())
    print(
        f"{cache}: eager {theirs:.1f} tokens/s, akg {ours:.1f} ({ours / theirs:.2f}); weights copied {share:.2f} times"
    )
    return matches


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("caches", nargs="*", default=["default", "static"], help="default or static")
    parser.add_argument("--tokens", type=int, default=32)
    arguments = parser.parse_args()
    failures = 0
    for cache in arguments.caches:
        torch.compiler.reset()
        failures += not compare(cache, arguments.tokens)
    return failures


if __name__ == "__main__":
    sys.exit(main())
