#!/usr/bin/env python3
"""Whole networks through akg's PyTorch backend, beside eager PyTorch and Inductor.  Needs torch and transformers.

usage: networks.py [--only eager,inductor,akg] [--rounds 2] [--live] [NAME...]

Each contender runs in its own process. Outputs (for `train`, gradients) are checked against eager first,
and akg fails if PyTorch still ran a matmul, a convolution or attention for it. Compile caches start empty.
In inference, both compilers are told to freeze the weights; with --live neither is.
"""

import argparse
import copy
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time

HEAVY = r"::.*(mm$|matmul|conv|linear|attention)"  # the operators that PyTorch may not run for akg


def convnet(torch):
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)), torch.randn(1, 3, 224, 224)


def pretrained(name, make_input):
    def build(torch):
        import transformers

        class First(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
                self.model.config.use_cache = False

            def forward(self, x):
                return self.model(x)[0]

        return First(), make_input(torch)

    return build


def image(torch):
    return torch.randn(1, 3, 224, 224)


def tokens(count):
    return lambda torch: torch.randint(1000, 20000, (1, count))


def train(torch):
    layer = torch.nn.TransformerEncoderLayer(
        256, 4, 1024, dropout=0.0, activation="gelu", batch_first=True, norm_first=True
    )
    return torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), torch.randn(8, 128, 256)


NETWORKS = {
    "convnet": convnet,
    "resnet50": pretrained("microsoft/resnet-50", image),
    "minilm": pretrained("sentence-transformers/all-MiniLM-L6-v2", tokens(128)),
    "llama135m": pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", tokens(64)),
    "train": train,
}


def work(contender, name, live):
    import torch
    import torch._inductor.config

    torch.manual_seed(0)
    model, x = NETWORKS[name](torch)
    torch.set_grad_enabled(name == "train")
    model.train(name == "train")

    def step(module, function):
        if name != "train":
            return function(x)
        module.zero_grad()
        function(x).square().mean().backward()
        return torch.cat([p.grad.flatten() for p in module.parameters()])

    twin = copy.deepcopy(model)
    want = step(twin, twin)
    torch._inductor.config.freezing = frozen = name != "train" and not live
    start = time.perf_counter()
    options = {"freeze": frozen, "strict": True} if contender == "akg" else None
    function = (
        model if contender == "eager" else torch.compile(model, backend=contender, dynamic=False, options=options)
    )
    off = float((step(model, function) - want).norm() / want.norm())
    first, times = time.perf_counter() - start, []
    if not off < 1e-4:
        return {"fault": f"wrong by {off:.1g}"}
    if contender == "akg":
        with torch.profiler.profile() as profile:
            step(model, function)
        if left := {e.name for e in profile.events() if re.search(HEAVY, e.name) and "akg" not in e.name}:
            return {"fault": f"left to PyTorch: {sorted(left)}"}
    start = time.perf_counter()
    while len(times) < 9 or time.perf_counter() - start < 2:
        before = time.perf_counter()
        step(model, function)
        times.append(time.perf_counter() - before)
    return {"first": first, "run": statistics.median(times[2:])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="eager,inductor,akg")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(work(options.worker, options.names[0], options.live)))
        return 0
    ratios, failed, caches = {}, False, tempfile.TemporaryDirectory()
    environment = {
        **os.environ,
        "AKG_CACHE_DIR": f"{caches.name}/akg",
        "TORCHINDUCTOR_CACHE_DIR": f"{caches.name}/inductor",
    }
    for name in options.names or NETWORKS:
        best, first = {}, {}
        for contender in options.only.split(",") * options.rounds:
            command = [sys.executable, sys.argv[0], "--worker", contender, name, *["--live"] * options.live]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            figures = (
                {"fault": done.stderr.strip()[-300:]} if done.returncode else json.loads(done.stdout.splitlines()[-1])
            )
            if "fault" in figures:
                failed = True
                print(f"{name} on {contender}: {figures['fault']}")
            best[contender] = min(best.get(contender, math.inf), figures.get("run", math.inf))
            first.setdefault(contender, figures.get("first", math.inf))
        print(
            f"{name:11}" + "".join(f"  {c} {t * 1e3:7.1f} ms (first call {first[c]:5.1f} s)" for c, t in best.items()),
            flush=True,
        )
        for peer in best.keys() - {"akg"} if "akg" in best else ():
            ratios.setdefault(peer, []).append(best[peer] / best["akg"] if best[peer] < math.inf else 0)
    print(
        "; ".join(
            f"{p} / akg: geomean {math.prod(r) ** (1 / len(r)):.2f}, worst {min(r):.2f}"
            for p, r in sorted(ratios.items())
        )
    )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
