"""Takes uniform numbers from a random generator, just as NumPy's own C would.

A Mersenne Twister's words are read straight from its state. NumPy refills that, and steps every other bit generator.
The tracer turns `native`, `native_count` and `from_libm` into calls of the C functions that they name.
"""

from __future__ import annotations

from typing import Any

from ..runtime import internals

WORDS = 624  # in a twister's state, which then has the position of the next


class Stream:
    """Holds the parts of a `Generator` or a `RandomState` that a draw needs."""

    def __init__(self, generator: Any) -> None:
        self.bit_generator = internals.bit_generator_of(generator)
        self.is_legacy = not hasattr(generator, "bit_generator")
        self.twister = internals.twister_state(self.bit_generator)
        self.has_spare: Any = internals.has_spare_normal(generator) if self.is_legacy else None
        self.spare: Any = internals.spare_normal(generator) if self.is_legacy else None


def native(stream: Stream, name: str, *args: Any) -> float:
    """Draws a float by one of NumPy's C functions."""
    return internals.call_distribution(name, float, internals.bits_address(stream.bit_generator), *args)


def native_count(stream: Stream, name: str, *args: Any) -> int:
    """Draws an integer by one of NumPy's C functions."""
    return internals.call_distribution(name, int, internals.bits_address(stream.bit_generator), *args)


def from_libm(name: str, *args: float) -> float:
    """Calls the very function that NumPy's C would. A compiler may put one that rounds otherwise in place of `pow`."""
    return internals.call_distribution(name, float, *args)


def tempered(word: Any) -> int:
    bits = int(word)
    bits ^= bits >> 11
    bits ^= (bits << 7) & 0x9D2C5680
    bits ^= (bits << 15) & 0xEFC60000
    return bits ^ (bits >> 18)


def fraction_of(first: int, second: int) -> float:
    """Makes a float in [0, 1) from the top 27 bits of one word and the top 26 of another."""
    return (((first >> 5) << 26) + (second >> 6)) * 2.0**-53


def random(stream: Stream) -> float:
    state = stream.twister
    if state is not None:
        at = int(state[WORDS])
        if at < WORDS - 1:
            state[WORDS] = at + 2
            return fraction_of(tempered(state[at]), tempered(state[at + 1]))
    return native(stream, "random_standard_uniform")


def mask_for(top: int) -> int:
    """Gives the smallest number of the form 2**n - 1 that is at least `top`, which has 32 bits at most."""
    top |= top >> 1
    top |= top >> 2
    top |= top >> 4
    top |= top >> 8
    return top | (top >> 16)


def by_rejection(stream: Stream, top: int) -> int:
    """Draws an integer from 0 to `top`, by taking just enough bits until they make one that is small enough."""
    state = stream.twister
    if state is not None and 0 < top < 2**32:
        mask = mask_for(top)
        while (at := int(state[WORDS])) < WORDS:
            state[WORDS] = at + 1
            if (value := tempered(state[at]) & mask) <= top:
                return value
    return native_count(stream, "random_interval", top)


def up_to(stream: Stream, top: int) -> int:
    """Draws an integer from 0 to `top`, as `integers` or `randint` does."""
    return (
        by_rejection(stream, top) if stream.is_legacy else native_count(stream, "random_bounded_uint64", 0, top, 0, 0)
    )


def seed(stream: Stream, number: int) -> None:
    """Seeds a `RandomState` that has a twister, with a number of 32 bits."""
    state = stream.twister
    for at in range(WORDS):
        state[at] = number
        number = (1812433253 * (number ^ (number >> 30)) + at + 1) & 0xFFFFFFFF
    state[WORDS], stream.has_spare[0], stream.spare[0] = WORDS, 0, 0.0
