"""Keeps a call's warnings back for as long as the call may begin again, so that none is given twice."""

from __future__ import annotations

from collections.abc import Iterable
from threading import get_ident
from typing import Any

from .settings import Site, report


def distinct(findings: Iterable[tuple[Site, int]]) -> dict[Any, tuple[Site, int]]:
    """Drops repeated findings, so that a line gives one warning for each condition and kind of operation."""
    return {(site.name, site.place, kind): (site, kind) for site, kind in findings}


class Held:
    """Holds the warnings of one trace and of its replays, for each thread."""

    def __init__(self) -> None:
        self.by_thread: dict[int, dict[Any, tuple[Site, int]]] = {}

    def add(self, findings: Iterable[tuple[Site, int]]) -> None:
        if found := distinct(findings):
            self.by_thread.setdefault(get_ident(), {}).update(found)

    def release(self) -> None:
        if self.by_thread:
            for site, kind in self.by_thread.pop(get_ident(), {}).values():
                report(site, kind)

    def drop(self) -> None:
        """Forgets the warnings of a replay that missed, since whoever took over that call met them anew."""
        if self.by_thread:
            self.by_thread.pop(get_ident(), None)
