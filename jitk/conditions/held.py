"""Keeps a call's warnings back for as long as the call may begin again, so that none is given twice."""

from __future__ import annotations

from collections.abc import Iterable
from threading import get_ident
from typing import Any

from .settings import Site, report


class Held:
    """The warnings of one trace and of its replays, for each thread."""

    def __init__(self) -> None:
        self._by_thread: dict[int, dict[Any, tuple[Site, int]]] = {}

    def add(self, findings: Iterable[tuple[Site, int]]) -> None:
        """A line that meets one condition in one kind of operation again and again gives one warning."""
        for site, kind in findings:
            self._by_thread.setdefault(get_ident(), {})[site.name, site.place, kind] = site, kind

    def release(self) -> None:
        if self._by_thread:
            for site, kind in self._by_thread.pop(get_ident(), {}).values():
                report(site, kind)

    def drop(self) -> None:
        """Forgets those of a replay that missed, since whoever took over that call met them anew."""
        if self._by_thread:
            self._by_thread.pop(get_ident(), None)
