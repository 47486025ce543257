"""akg as MindSpore's kernel generator, and its operators on MindSpore's tensors.

MindSpore imports this module by name, and a failure here would fail its user's program. So it loads the compiler only
when a kernel is asked for, and MindSpore only in `custom`.
"""

from akg.ms.operators import custom
from akg.ms.server import compilewithjson

__all__ = ["compilewithjson", "custom"]
