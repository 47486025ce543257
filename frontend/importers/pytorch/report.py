"""Who runs what in the graphs of a model."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from torch._dynamo.utils import counters
from torch.fx import Node

from akg.dsl.errors import Error
from akg.importers.pytorch.nodes import computes

_FAILED = "akg failed to compile it"


class FallbackWarning(UserWarning):
    """PyTorch runs a part of a model that akg should have been able to compile."""


def _breaks_at_recurrent_layers() -> int:
    """So far in this process. Dynamo shows a backend nothing of what it leaves out."""
    return sum(count for reason, count in counters["unimplemented"].items() if "RNN" in reason)


@dataclass(eq=False)
class Report:
    """Counts the nodes that compute: views and arithmetic on sizes do not. It grows as graphs are compiled."""

    graphs: int = 0
    ours: int = 0
    folded: int = 0  # ours too, but computed from frozen weights alone, so not at every call
    left: Counter[tuple[str, str]] = field(default_factory=Counter)  # to PyTorch, by operator and reason
    sources: list[str] = field(default_factory=list)  # the .akg text of each operator
    failures: list[str] = field(default_factory=list)  # the errors that made us hand nodes back to PyTorch
    _earlier_breaks: int = field(default_factory=_breaks_at_recurrent_layers, init=False, repr=False)

    @property
    def share(self) -> float:
        """Ours, of the nodes that run at every call; 0 if there are none."""
        return self.ours / (self.ours + self.left.total()) if self.ours else 0.0

    def add(self, other: Report) -> None:
        self.graphs += other.graphs
        self.ours += other.ours
        self.folded += other.folded
        self.left += other.left
        self.sources += other.sources
        self.failures += other.failures

    def add_failure(self, nodes: Iterable[Node], error: Exception) -> None:
        """Counts these nodes as PyTorch's, and warns of the error."""
        self.left.update((str(node.target), _FAILED) for node in nodes if computes(node))
        cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        if (headline := cause.partition("\n")[0]) not in self.failures:
            self.failures.append(headline)
            message = f"akg could not compile a part of the model, so PyTorch runs it: {cause}"
            warnings.warn(message, FallbackWarning, stacklevel=2)

    def __str__(self) -> str:
        total = self.ours + self.left.total()
        lines = [
            f"akg runs {self.ours} of {total} computing nodes ({self.share:.1%})"
            if total
            else "akg has met no node that computes at each call",
            f"graphs: {self.graphs}, native calls: {len(self.sources)}, nodes folded into weights: {self.folded}",
        ]
        lines += [f"PyTorch runs {count} of {name}: {reason}" for (name, reason), count in self.left.most_common()]
        lines += [f"failed to compile: {failure}" for failure in self.failures]
        if _breaks_at_recurrent_layers() > self._earlier_breaks:
            lines.append("Dynamo has left a recurrent layer to PyTorch: set torch._dynamo.config.allow_rnn = True")
        return "\n".join(lines)
