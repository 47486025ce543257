"""Who runs what in the graphs of a model."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field


@dataclass(eq=False)
class Report:
    """Counts the nodes that compute: views and arithmetic on sizes do not. It grows as graphs are compiled."""

    graphs: int = 0
    ours: int = 0
    folded: int = 0  # computed ahead, from weights alone
    left: Counter[tuple[str, str]] = field(default_factory=Counter)  # to PyTorch, by operator and reason
    sources: list[str] = field(default_factory=list)  # the .akg text of each operator

    @property
    def share(self) -> float:
        """Ours, of the nodes that run at every call."""
        return self.ours / (self.ours + self.left.total()) if self.left else 1.0

    def add(self, other: Report) -> None:
        self.graphs += other.graphs
        self.ours += other.ours
        self.folded += other.folded
        self.left += other.left
        self.sources += other.sources

    def __str__(self) -> str:
        lines = [
            f"akg runs {self.ours} of {self.ours + self.left.total()} computing nodes ({self.share:.1%})",
            f"graphs: {self.graphs}, native calls: {len(self.sources)}, nodes folded into weights: {self.folded}",
        ]
        lines += [f"PyTorch runs {count} of {name}: {reason}" for (name, reason), count in self.left.most_common()]
        return "\n".join(lines)
