"""Translates MindSpore's composite kernels, its `.info` files, into `.akg` source."""

from akg.composite.schema import Composite, parse, read
from akg.composite.translation import Translation, translate

__all__ = ["Composite", "Translation", "parse", "read", "translate"]
