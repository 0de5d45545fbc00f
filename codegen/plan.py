"""What the runtime is given: source text, and a table of launches over it."""

from typing import NamedTuple


class KernelSource(NamedTuple):
    symbol: str
    text: str  # the function, with the user's names and lines
    helpers: tuple[str, ...]  # the definitions that it needs, in order
    identity: str  # the function without names and lines: equal identities and helpers mean equal machine code


class Address(NamedTuple):
    base: str  # "input", "result" or "arena"; or "param", which stands for that parameter's value
    number: int
    offset: int  # in bytes


class Launch(NamedTuple):
    kernel: int
    arguments: tuple[Address | int, ...]  # an int is a 64-bit word
    extents: tuple[int, ...]  # of the kernel's ranges
    shared_range: int  # the one that threads share out ...
    grain: int  # ... in pieces of this length; 0 if one thread does it all
    scratch_bytes: int  # for each thread
    check: tuple[int, Address] | None  # its number and its witness, to test afterwards


class Plan(NamedTuple):
    kernels: list[KernelSource]
    launches: list[Launch]
    arena_bytes: int
    work: int  # in simple vector instructions


def translation_unit(kernels: list[KernelSource]) -> str:
    helpers = dict.fromkeys(helper for kernel in kernels for helper in kernel.helpers)
    return "\n\n".join([*helpers, *(kernel.text for kernel in kernels)]) + "\n"
