"""A model as `.akg` source and an .npz file of its weights, for `akg import`."""

from __future__ import annotations

import io
import zipfile

import numpy as np

from akg.dsl.graph.printer import format_graph
from akg.importers.onnx.reading import Network, own_name
from akg.importers.onnx.translation import Inconclusive, translate


def export(network: Network) -> tuple[str, bytes]:
    """An .npz file cannot hold `bf16`, so it holds such weights as `f32`, and the source converts them back."""
    try:
        translation = translate(network, widens_bf16=True)
    except Inconclusive:  # the file may use one name for sizes that differ
        shapes = [
            tuple(own_name(each.name, axis) if isinstance(size, str) else size for axis, size in enumerate(each.shape))
            for each in network.inputs
        ]
        translation = translate(network, shapes, widens_bf16=True)
    # Not by `np.savez`, whose own parameters would clash with a weight that is named `file`.
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, weight in translation.weights.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, weight.array, allow_pickle=False)
    return format_graph(translation.graph), buffer.getvalue() if translation.weights else b""
