"""Holds the text of a kernel, and of a file of kernels."""

from typing import NamedTuple


class KernelSource(NamedTuple):
    symbol: str
    text: str  # the function, with the user's names and lines
    helpers: tuple[str, ...]  # the definitions that it needs, in order
    identity: str  # the function without names and lines: equal identities and helpers mean equal machine code


def translation_unit(kernels: list[KernelSource]) -> str:
    helpers = dict.fromkeys(helper for kernel in kernels for helper in kernel.helpers)
    return "\n\n".join([*helpers, *(kernel.text for kernel in kernels)]) + "\n"
