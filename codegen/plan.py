"""What the runtime is given: source text, and a table of launches over it."""

from math import prod
from typing import NamedTuple

# On a GPU, a block holds as many teams as fit this, or one larger team.
BLOCK_THREADS = 256


class KernelSource(NamedTuple):
    symbol: str
    text: str  # the function, with the user's names and lines
    helpers: tuple[str, ...]  # the definitions that it needs, in order
    identity: str  # the function without names and lines: equal identities and helpers mean equal machine code


class Address(NamedTuple):
    # "input", "result", "arena" or the thread's "scratch"; or "param", which stands for that parameter's value.
    base: str
    number: int
    offset: int  # in bytes


class Cut(NamedTuple):
    """One of a kernel's ranges, in pieces of `grain` that start anew at each multiple of `period`."""

    extent: int
    grain: int
    period: int
    # These are added to each piece's start and stop, which are then held between 0 and `limit`, if that is set.
    lead: int = 0
    trail: int = 0
    limit: int = 0

    @property
    def pieces(self) -> int:
        return self.extent // self.period * -(-self.period // self.grain)


class Move(NamedTuple):
    """An argument changes by `step` times the start of a range. That keeps each piece of a temporary in one place."""

    argument: int
    range: int
    step: int


class LibraryProduct(NamedTuple):
    """A matrix product for cuBLASLt. An axis is its extent, and its strides in the left, the right and the result."""

    dtype: str
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    terms: tuple[int, ...]
    batches: tuple[tuple[int, ...], ...]  # from the shortest
    activation: str  # "", "relu" or "gelu"
    may_round_inputs: bool  # to TF32
    slots: tuple[int | None, ...]  # of the left, the right, the result, and the bias if there is one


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


def translation_unit(kernels: list[KernelSource]) -> str:
    helpers = dict.fromkeys(helper for kernel in kernels for helper in kernel.helpers)
    return "\n\n".join([*helpers, *(kernel.text for kernel in kernels)]) + "\n"
