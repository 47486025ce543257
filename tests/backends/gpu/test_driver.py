import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
STUB = """
void *(*resolve)(const char *name);
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuGetProcAddress_v2(const char *name, void **function) { return (*function = resolve(name)) ? 0 : 500; }
"""
# It insists on the flags that the real one needs, and as racecheck it finds a hazard in whatever runs first.
SANITIZER = """#!/bin/sh
[ "$1 $3 $4 $5 $6 $7 $8" = "--tool --error-exitcode 1 --report-api-errors no --launch-timeout 0" ] || exit 2
echo "========= COMPUTE-SANITIZER"
[ "$2" = racecheck ] && echo "========= Error: Race reported"
tool=$2; shift 8
"$@" && echo "========= ERROR SUMMARY" && [ $tool != racecheck ]
"""
REHEARSAL = """
import sys
import stub_driver
if {"compile", "time"} & set(sys.orig_argv):
    import stub_arrays, torch
    torch.compile, torch.compiler.reset = lambda function: function, lambda: None
"""
WITHOUT_A_GPU = """
import sys, akg, numpy
try:
    akg.loads("op twice(x: f32[N]) -> (y: f32[N]) { y = 2 * x }", target="gpu").twice(numpy.ones(3, "f"))
except akg.Error as error:
    print(error, "llvmlite" in sys.modules)
"""


def python(*arguments, **environment):
    return subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture
def stubbed(tmp_path):
    """The environment of a process that may import stub_driver.py."""
    stub = tmp_path / "libcuda.so.1"
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", stub]
    subprocess.run(command, input=STUB, text=True, check=True)
    paths = filter(None, [str(HERE), str(tmp_path), os.environ.get("PYTHONPATH")])
    return {"STUB_DRIVER": str(stub), "PYTHONPATH": os.pathsep.join(paths), "AKG_CACHE_MB": "0"}


def test_the_launch_code_drives_a_stub_of_the_driver(stubbed):
    outcome = python("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", HERE / "stubbed_calls.py", **stubbed)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr


def test_the_script_for_real_hardware_runs_against_the_stub(stubbed, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(REHEARSAL)
    (tmp_path / "compute-sanitizer").write_text(SANITIZER)
    (tmp_path / "compute-sanitizer").chmod(0o755)
    arguments = ["--out", tmp_path, "--small", "--jobs", "1", "--tools", "memcheck,racecheck", "--minutes", "60"]
    arguments += ["--only", "^(bits-of-f32|program-5|adam_step)$"]
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    outcome = python(HERE.parents[2] / "benchmarks/gpu.py", *arguments, **stubbed, PATH=path)
    records = [json.loads(line) for line in (tmp_path / "gpu.jsonl").read_text().splitlines()]
    assert [(each["step"], each["name"], each["status"]) for each in records] == [
        ("memcheck", "bits-of-f32", "passed"),
        ("memcheck", "program-5", "passed"),
        ("racecheck", "bits-of-f32", "failed"),
        ("racecheck", "program-5", "passed"),
        ("racecheck", "exit status", "failed"),
        ("time", "adam_step", "passed"),
    ], outcome.stdout + outcome.stderr
    assert outcome.returncode == 1 and "Race reported" in records[2]["log"]
    assert all(records[-1][contender]["graph"] > 0 for contender in ("akg", "eager", "inductor"))
    assert "| adam_step |" in (tmp_path / "gpu.md").read_text()


def test_without_a_gpu_a_call_says_what_is_missing():
    outcome = python("-c", WITHOUT_A_GPU, CUDA_VISIBLE_DEVICES="")
    assert "this machine lacks" in outcome.stdout, outcome.stderr
    assert "driver" in outcome.stdout or "GPU" in outcome.stdout
    assert outcome.stdout.endswith("False\n"), "the GPU backend must not need LLVM"
