"""Small models to build, and builds that start no worker process."""

import contextlib

import numpy as np
import onnx.parser

from akg.builds import batch, jobs


def save_onnx(path, graph, external=False, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, path, save_as_external_data=external, location="data", size_threshold=0)


def save_encoder(path, seed=0):
    """A model with MiniLM's inputs and output. Gives its NumPy twin."""
    rng = np.random.default_rng(seed)
    table, w = rng.standard_normal((8000, 8), np.float32), rng.standard_normal((8, 384), np.float32)
    inputs = ", ".join(f"int64[batch, length] {name}" for name in ("input_ids", "attention_mask", "token_type_ids"))
    nodes = "rows = Gather(table, input_ids)\n product = MatMul(rows, w)\n hidden = Relu(product)"
    save_onnx(path, f"({inputs}) => (float[batch, length, 384] hidden) {{ {nodes} }}", table=table, w=w)
    return lambda tokens: np.maximum(table[tokens].astype(float) @ w, 0)


class InProcess(contextlib.nullcontext):
    def __init__(self, *_):
        super().__init__(self)

    def run(self, tagged):
        return ((tag, jobs.perform(job)) for tag, job in tagged)


def build_in_process(monkeypatch):
    monkeypatch.setattr(batch, "LocalRunner", InProcess)
