"""Counts the calls, traces and compiles of a jitted function."""

from __future__ import annotations


class Stats:
    """Holds one jitted function's counts. A split function's pieces count towards the `whole`, once for each call."""

    __slots__ = ("_last_traced", "_last_with_numpy", "_whole", "calls", "compiles", "numpy_calls", "traces")

    def __init__(self, whole: Stats | None = None) -> None:
        self.calls = 0
        self.traces = 0  # calls that ran the function's Python on stand-ins
        self.compiles = 0  # runs of the C compiler
        self.numpy_calls = 0  # calls in which NumPy did some or all of the array work, other than by a direct call
        self._whole = whole
        self._last_traced = self._last_with_numpy = -1

    def note_trace(self) -> None:
        self.traces += self._last_traced != self.calls
        self._last_traced = self.calls
        if self._whole:
            self._whole.note_trace()

    def note_numpy(self) -> None:
        self.numpy_calls += self._last_with_numpy != self.calls
        self._last_with_numpy = self.calls
        if self._whole:
            self._whole.note_numpy()

    def note_compiles(self, count: int) -> None:
        self.compiles += count
        if self._whole:
            self._whole.note_compiles(count)

    def __repr__(self) -> str:
        return (
            f"Stats(calls={self.calls}, traces={self.traces}, compiles={self.compiles}, numpy_calls={self.numpy_calls})"
        )
