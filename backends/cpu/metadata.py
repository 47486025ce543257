"""Ties native code to the description that it was built with. Called by another, it would read and write at random."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from akg.backends.api import Artifact
from akg.backends.signature import read_signature, write_signature
from akg.dsl.errors import Error
from akg.dsl.ir.program import Interface


def describe(interface: Interface, features: Any) -> dict[str, Any]:
    """An Artifact's metadata. It is the same for an Interface that has been stored and read back."""
    signature = write_signature(read_signature(write_signature(interface)))
    for site in signature["sites"]:
        del site["file"]  # a build does not depend on where its sources lie
    return {"features": features, "checksum": hashlib.sha256(json.dumps([signature, features]).encode()).hexdigest()}


def needed_features(artifact: Artifact) -> tuple[str, ...]:
    """Raises Error unless the metadata and the signature are as they were built."""
    features = artifact.metadata.get("features")
    try:
        is_intact = artifact.metadata["checksum"] == describe(artifact.interface, features)["checksum"]
    except (LookupError, TypeError, ValueError):
        is_intact = False
    if not is_intact:
        raise Error(f"the signature or metadata of {artifact.symbol} has changed since it was built; build it again")
    return tuple(features or ())
