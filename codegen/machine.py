"""Describes the sizes of a CPU, from which every budget of the passes follows."""

from typing import NamedTuple

CACHE_LINE = 64


class Machine(NamedTuple):
    """Holds a CPU's sizes. The defaults stand in where the operating system does not say."""

    l1: int = 32 << 10  # bytes of data cache
    l2: int = 1 << 20  # one thread's share
    l3: int = 32 << 20
    vector_registers: int = 16
    # Only the cuts of a launch may depend on this, since it must change no bit of a result.
    cores: int = 1

    @property
    def own_l3(self) -> int:
        """Gives the L3 bytes to count on. A server's is larger, but other cores and tenants fill most of it."""
        return min(self.l3, 32 << 20)
