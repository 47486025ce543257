"""The host's part of a compiled instance, as stored with it: loops around launches. Branches are loops of 0 or 1."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer, PlainValidator

from akg.backends.signature import read_index, write_index
from akg.dsl.ir.index import ONE, Index

Term = Annotated[
    Any,
    PlainValidator(lambda term: term if isinstance(term, Index) else read_index(term)),
    PlainSerializer(write_index, return_type=Any),
]


class Launch(BaseModel):
    kernel: str
    blocks: Term
    threads: int
    shared_bytes: int
    tensors: list[int]  # positions among the parameters, then the workspace's buffers, then the word to fetch
    symbols: list[str]
    scalars: list[int] = []  # those of `tensors` whose bits follow the symbols, for when their address is 0


class Fetch(BaseModel):
    """Waits for the word that the last kernel left, and gives it a name."""

    fetch: str


class Repeat(BaseModel):
    counter: str
    count: Term
    body: list[Launch | Fetch | Repeat]
    again: Term = ONE  # evaluated after each iteration; the loop ends when it is 0


HostStep = Launch | Fetch | Repeat


class HostProgram(BaseModel):
    workspace: Term
    offsets: list[Term]  # of the buffers within it
    steps: list[HostStep]
    fetches: bool

    def launches(self) -> Iterator[Launch]:
        pending = list(self.steps)
        while pending:
            if isinstance(step := pending.pop(), Launch):
                yield step
            pending += getattr(step, "body", [])
