"""Runs a skeleton's loop with its pieces while they win more than the skeleton costs, and otherwise as written."""

from __future__ import annotations

from collections.abc import Callable

from ..codegen.graph.nodes import Origin

_FEWEST_TURNS = 32  # to judge by
_WAIT_FACTOR, _FIRST_WAIT = 16, 64  # entries of the loop, before it is tried with its pieces again


class Gate:
    def __init__(
        self, origin: Origin, cost_per_turn: float, won: Callable[[], float], on_closing: Callable[[], None]
    ) -> None:
        """Takes a function `won` that gives what the loop's pieces have won so far."""
        self.turns = 0  # of this loop and those within it, which the skeleton counts
        self.origin, self._cost_per_turn = origin, cost_per_turn
        self._won, self._on_closing = won, on_closing
        self._wait = _FIRST_WAIT
        self._won_before, self._entries_left = 0.0, 0

    @property
    def is_closed(self) -> bool:
        return self._entries_left > 0

    def open(self) -> None:
        self.turns = self._entries_left = 0

    def lets_in(self) -> bool:
        """Says whether to run the loop with its pieces. The skeleton asks each time that it reaches the loop."""
        if self._entries_left > 0:
            self._entries_left -= 1
            return False
        if self.turns < _FEWEST_TURNS:
            return True
        won, cost, self.turns = self._won(), self.turns * self._cost_per_turn, 0
        pays, self._won_before = won >= self._won_before + cost, won
        if not pays:
            self._entries_left, self._wait = self._wait, self._wait * _WAIT_FACTOR
            self._on_closing()
        return pays
