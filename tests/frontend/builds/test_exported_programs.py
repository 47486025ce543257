"""Files of `torch.export.save`, built, run and profiled."""

import pickle
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import akg as run
from shipping import build_in_process
from torch import nn
from torch.export import Dim

import akg


class Net(nn.Module):
    """It has buffers, a constant, a tied weight, an input that it updates and a block without gradients."""

    def __init__(self):
        super().__init__()
        self.convolve, self.norm = nn.Conv1d(2, 4, 3, stride=2), nn.BatchNorm1d(4)
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.norm.running_mean.normal_()
        self.register_buffer("gain", torch.randn(8)[1::2], persistent=False)

    def forward(self, input, k, scale):
        rows = self.second(self.first(self.norm(self.convolve(input)).relu_().mT))
        with torch.no_grad():
            shift = torch.tensor([1.0, 2, 3, 4]) * self.gain / input.shape[0]
        k.add_(1)
        low, high = (rows * scale + shift).chunk(2, -1)
        return {"low": low.masked_fill(high > 9, -torch.inf), "absent": None, "top": high.max(1).values}


@pytest.fixture(scope="module")
def exported():
    torch.manual_seed(0)
    net, sizes = Net().eval(), {"input": {0: Dim("batch", max=64), 2: Dim.AUTO}, "k": None, "scale": None}
    return net, torch.export.export(net, (torch.randn(2, 2, 9), torch.zeros(3), 0.5), dynamic_shapes=sizes)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build_in_process(monkeypatch)


def save(function, *examples, **options):
    module = type("Model", (nn.Module,), {"forward": lambda self, x: function(x)})()
    torch.export.save(torch.export.export(module, examples, **options), "net.pt2")


def rewrite(change):
    """Saves net.pt2 again, with `change(name, data)` as each member."""
    with zipfile.ZipFile("net.pt2") as file:
        members = {name: file.read(name) for name in file.namelist()}
    with zipfile.ZipFile("net.pt2", "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in members.items():
            file.writestr(name, change(name, data))


def failure():
    return run("build net.pt2 -t reference --json", 1)["failures"][0]["message"]


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_a_built_model_matches_pytorch_at_other_sizes(exported, is_decomposed):
    net, program = exported
    torch.export.save(program.run_decompositions() if is_decomposed else program, "net.pt2")
    run("build net.pt2 -t reference")
    model = akg.load_built("out").net
    assert model.outputs == ["low", "top"]
    for shape in [(1, 2, 12), (40, 2, 7)]:
        x, k = torch.randn(shape), np.float32([1, 2, 3])
        wanted = net(x, torch.zeros(3), 0.5)
        for name, found in zip(model.outputs, model(input=x.numpy(), k=k), strict=True):
            np.testing.assert_allclose(found, wanted[name].detach(), atol=1e-5)
        assert k.tolist() == [2, 3, 4]
    with pytest.raises(akg.CallError, match="exported for input_0 <= 64"):
        model(np.zeros((65, 2, 9), np.float32), k)


def test_run_takes_the_names_of_forward(exported):
    net, program = exported
    torch.export.save(program, "net.pt2")
    np.savez("in.npz", input=(x := torch.randn(3, 2, 9)), k=np.float32([1, 2, 3]))
    run("run net.pt2 in.npz -t reference -o out.npz")
    results = np.load("out.npz")
    assert list(results) == ["k", "low", "top"] and results["k"].tolist() == [2, 3, 4]
    np.testing.assert_allclose(results["top"], net(x, torch.zeros(3), 0.5)["top"].detach(), atol=1e-5)
    assert "takes input, k, but was given x" in run("run net.pt2 x=[1]", 1)


def test_a_c_program_runs_it():
    gain = torch.tensor([3.0, 4])
    save(lambda x: x * gain, torch.ones(3, 2), dynamic_shapes=({0: Dim("rows")},))
    run("build net.pt2")
    Path("main.c").write_text("""#include <stdio.h>
        #include "akg.h"
        int main(void) {
            float x[] = {1, 2}, y[2];
            akgrt_model *model;
            if (open_akg_net("out/cpu/net.weights", &model) || run_akg_net(model, x, y, 1, 0, NULL)) return 1;
            close_akg_net(model);
            printf("%g %g", y[0], y[1]);
        }""")
    subprocess.run(["cc", "main.c", "-Iout/cpu", "out/cpu/libakg.a", "-pthread"], check=True)
    assert subprocess.check_output(["./a.out"]) == b"3 8"
    assert "net(x: f32[x_0, 2])" in run("explain net.pt2 --size x_0=5")
    run("build net.pt2 --size x_0=5")
    assert "in x: f32[5, 2]" in Path("out/cpu/akg.h").read_text()


def test_sizes_that_depend_on_each_other_are_checked():
    n = Dim("n", max=9)
    sizes = [[{0: 2 * n + 1}, {0: n + 1}, {0: n}]]
    save(lambda x: x[0].sum() + x[1].sum(), [torch.ones(7), torch.ones(4), torch.ones(3)], dynamic_shapes=sizes)
    run("build net.pt2 -t reference")
    assert akg.load_built("out").net([1] * 5, [1] * 3, [1] * 2) == 8
    for lengths in [(6, 3, 2), (5, 4, 2), (21, 11, 10)]:
        with pytest.raises(akg.CallError):
            akg.load_built("out").net(*([1] * length for length in lengths))

    save(lambda x: x.view(-1, 2).sum(1), torch.ones(6), dynamic_shapes=({0: 2 * Dim("pairs")},))
    run("build net.pt2 -t reference")
    assert akg.load_built("out").net([1, 2, 3, 4]).tolist() == [3, 7]
    with pytest.raises(akg.CallError):
        akg.load_built("out").net([1, 2, 3])


class Pair(nn.Module):
    def forward(self, xs, y):
        return xs[0] * 2 if xs[0].shape[0] % 3 == 0 and y.shape[0] > xs[0].shape[0] else y


@pytest.mark.parametrize("strict", [False, True])
def test_sizes_that_would_take_another_branch_are_refused(strict):
    sizes = {"xs": [{0: Dim.AUTO}], "y": {0: Dim.AUTO}}
    program = torch.export.export(Pair(), ([torch.ones(6)],), {"y": torch.ones(8)}, dynamic_shapes=sizes, strict=strict)
    torch.export.save(program, "net.pt2")
    run("build net.pt2 -t reference")
    model = akg.load_built("out").net
    assert model([1, 2, 3], [0] * 4).tolist() == [2, 4, 6]
    for x, y in [([1] * 4, [0] * 5), ([1] * 3, [0] * 2)]:
        with pytest.raises(akg.CallError, match=r"exported for [^A-Z]*$"):  # and not in SymPy's `Eq(Mod(...))`
            model(x, y)
    rewrite(lambda _, data: data.replace(b".size()", b".unknown()"))
    assert "which akg cannot check" in failure()


def test_nothing_is_unpickled_or_evaluated(monkeypatch):
    gain = torch.tensor([3.0, 4])
    save(lambda x: x * gain, torch.ones(3, 2), dynamic_shapes=({0: Dim("rows")},))
    # PyTorch's own loader fails on either change.
    rewrite(lambda name, data: b"no pickle" if name.endswith(".pt") else data.replace(b"Symbol(", b"undefined("))
    for module, name in [(torch, "load"), (pickle, "load"), (pickle, "loads")]:
        monkeypatch.delattr(module, name)
    assert run("run net.pt2 x=[[1,2]] -t reference --json")["results"]["output"]["values"] == [[3, 8]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"use_pickle": false', b'"use_pickle": true', "is pickled, and akg unpickles nothing"),
        (b"torch.ops.aten.mul.Tensor", b"torch.get_num_threads", "(torch.get_num_threads): error: akg has no such"),
        (b"torch.ops.aten.mul.Tensor", b"torch.ops.aten.len.t", "akg has no such operator"),
        (b'"major": 8', b'"major": 9', "schema version 9"),
        (b'"storage_offset": {"as_int": 0}', b'"storage_offset": {"as_int": 1}', "not a valid .pt2 file"),
        (b'"graph_module"', b'"other"', "it lacks 'graph_module'"),
    ],
)
def test_a_file_that_cannot_be_taken_is_explained(old, new, message):
    gain = torch.tensor([3.0, 4])
    save(lambda x: x * gain, torch.ones(2))
    rewrite(lambda _, data: data.replace(old, new))
    assert message in failure()


def test_other_files_are_explained():
    torch.save({"w": torch.ones(2)}, "net.pt2")
    assert "unpickles nothing" in failure()
    Path("net.pt2").write_bytes(Path("net.pt2").read_bytes()[:-30])
    assert "not a valid .pt2 file" in failure()


def test_a_model_that_cannot_be_built_is_explained():
    save(torch.linalg.eigvalsh, torch.eye(2))
    assert "eigh" in failure() and "akg has no such operator" in failure()
    save(lambda x: x[x > 0], torch.ones(2))
    assert "bug in akg" not in failure()
    torch.export.save(torch.export.export(nn.BatchNorm1d(2), (torch.ones(3, 2),)), "net.pt2")
    assert "call eval()" in failure()
    torch.export.save(torch.export.export(nn.Dropout(), (torch.ones(3, 2),)), "net.pt2")
    assert "call eval()" in (message := failure()) and "no such operator" not in message
