"""Defines what the runtime is given: source text, and a table of launches over it."""

from math import prod
from typing import NamedTuple

from ..c.source import KernelSource
from ..fuse.calls import LibraryProduct
from ..schedule.threads import Cut


class Address(NamedTuple):
    # "input", "result", "arena" or the thread's "scratch"; or "param", which stands for that parameter's value;
    # or "runtime", for the services that a region calls.
    base: str
    number: int
    offset: int  # in bytes


class Move(NamedTuple):
    """Shifts an argument by `step` times the start of a range, which keeps each piece of a temporary in one place."""

    argument: int
    range: int
    step: int


class Launch(NamedTuple):
    kernel: int
    arguments: tuple[Address | int, ...]  # an int is a 64-bit word
    cuts: tuple[Cut, ...]
    moves: tuple[Move, ...]
    followers: int  # the launches after this one that each piece goes through at once
    check: tuple[int, Address] | None  # its number and its witness, to test afterwards
    team: int = 1  # the threads that take each piece together
    library: LibraryProduct | None = None  # what runs in place of the kernel

    @property
    def pieces(self) -> int:
        return prod([cut.pieces for cut in self.cuts])


class Plan(NamedTuple):
    kernels: list[KernelSource]
    launches: list[Launch]
    arena_bytes: int
    scratch_bytes: int  # for each thread
    work: int  # in simple vector instructions
