"""Arrays that stay the same from call to call."""

from __future__ import annotations

from typing import Any


class Weight:
    """A NumPy array that its owner promises not to change. Operators that are bound to one Weight share its copies."""

    def __init__(self, array: Any) -> None:
        self.array = array
