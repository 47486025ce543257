"""An Instance in the cache, together with its folded and packed weights."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from akg.backends.registry import Provider
from akg.compiler import cache
from akg.compiler.artifacts import pack_artifact, unpack_artifact
from akg.compiler.compilation import check_runs_here
from akg.compiler.files import digest
from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.weights.recipes import ALIGNMENT
from akg.runtime.plans import Instance


def store_instance(instance: Instance, owner: str) -> dict[str, Any] | None:
    """Stores the weights, and gives the rest as JSON; or None if the cache has no room.

    `owner` is a key that covers the values which the weights were made from.
    """
    artifact = pack_artifact(instance.artifact)
    parts = []
    for array in instance.weights:
        parts += [array.reshape(-1).view(np.uint8).data, memoryview(bytes(-array.nbytes % ALIGNMENT))]
    key = digest(owner, artifact)
    return (
        {"artifact": artifact, "weights": key, "count": len(instance.weights)} if cache.put_bytes(key, parts) else None
    )


def load_instance(stored: Mapping[str, Any], provider: Provider) -> Instance | None:
    """With the weights mapped from their file; or None if that has gone."""
    if (memory := cache.get_bytes(stored["weights"])) is None:
        return None
    check_runs_here(provider.backend, provider.target)
    artifact, weights, offset = unpack_artifact(stored["artifact"]), [], 0
    for parameter in artifact.interface.parameters[: stored["count"]]:
        shape = [size.constant for size in parameter.tensor.shape]
        weights.append(array := np.ndarray(shape, DTYPES[parameter.tensor.type], memory, offset))
        offset += array.nbytes + -array.nbytes % ALIGNMENT
    return Instance(artifact, provider.backend, weights)
