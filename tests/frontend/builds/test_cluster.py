import json
import os
import socket
import subprocess
import sys

import plugins
import pytest
from distributed import LocalCluster

import akg
from akg.builds import cluster

# The first worker to meet `victim` dies. Before that, the sources vanish: no worker can depend on seeing them.
BACKEND = """
def target(self, name):
    if "ON_CLUSTER" in os.environ:
        __import__("shutil").rmtree(HERE.parent / "src", ignore_errors=True)
    return super().target(name)
def compile(self, program, target, options, symbol):
    if program.interface.name == "victim" and not (HERE / "killed").exists():
        (HERE / "killed").touch()
        os.kill(os.getppid(), 9)
        time.sleep(1000)
    return super().compile(program, target, options, symbol)
"""


def test_a_cluster_builds_the_same_bytes_although_a_worker_is_killed(tmp_path, monkeypatch):
    plugins.install(tmp_path / "site", "remote", plugins.backend("remote", BACKEND))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    environment = dict(os.environ)

    def build(output, *flags):
        (tmp_path / "src/deep").mkdir(parents=True)
        (tmp_path / "src/inner.akg").write_text("op inner[T: float](x: T[N]) -> (y: T[N]) { y = x + 1 }")
        kernels = [f"kernel {name} = inner(x: f32[N])" for name in ("first", "victim", "last")]
        (tmp_path / "src/deep/outer.akg").write_text("\n".join(['import "../inner.akg"', *kernels]))
        line = [sys.executable, "-m", "akg", "build", "src", "-t", "remote", "-j1", "--json", "-o", output, *flags]
        done = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (done.returncode, json.loads(done.stdout).get("built")) == (0, 3), done.stdout + done.stderr
        return (tmp_path / output / "manifest.json").read_bytes()

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, env={"ON_CLUSTER": "1"}, **options) as dask:
        remote = build("remote", "--scheduler", dask.scheduler_address)
    assert (tmp_path / "site/killed").exists()
    assert remote == build("local")


def test_a_scheduler_that_cannot_be_reached_is_explained(monkeypatch):
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in ("127.0.0.1", f"127.0.0.1:{deaf.getsockname()[1]}"):
            with pytest.raises(akg.Error, match="cannot reach the Dask scheduler"):
                cluster.ClusterRunner(address, 1)
