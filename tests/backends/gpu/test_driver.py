import os
import subprocess
import sys
from pathlib import Path

STUB = """
void *(*resolve)(const char *name);
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuGetProcAddress_v2(const char *name, void **function) { *function = resolve(name); return 0; }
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


def test_the_launch_code_drives_a_stub_of_the_driver(tmp_path):
    stub = tmp_path / "libcuda.so.1"
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", stub]
    subprocess.run(command, input=STUB, text=True, check=True)
    calls = Path(__file__).with_name("stubbed_calls.py")
    outcome = python("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", calls, STUB_DRIVER=str(stub))
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr


def test_without_a_gpu_a_call_says_what_is_missing():
    outcome = python("-c", WITHOUT_A_GPU, CUDA_VISIBLE_DEVICES="")
    assert "this machine lacks" in outcome.stdout, outcome.stderr
    assert "driver" in outcome.stdout or "GPU" in outcome.stdout
    assert outcome.stdout.endswith("False\n"), "the GPU backend must not need LLVM"
