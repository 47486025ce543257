"""Translates MindSpore's composite kernels, its `.info` files, into Graphs."""

from akg.importers.mindspore.schema import Composite, parse, read
from akg.importers.mindspore.translation import translate

__all__ = ["Composite", "parse", "read", "translate"]
