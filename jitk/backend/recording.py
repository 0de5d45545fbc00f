"""Holds what a backend notes for `f.profile`: all that it compiles, and the times of calls."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..codegen.graph.nodes import Origin

if TYPE_CHECKING:
    from ..codegen.flow.region import CompiledRegion
    from ..codegen.pipeline import Compilation

Place = tuple[str, Origin | None]  # the name of a library's function, and the line that calls it


class Recording:
    def __init__(self) -> None:
        self.compilations: list[Compilation] = []
        self.regions: list[tuple[CompiledRegion, Origin | None]] = []
        self.seconds: defaultdict[Place, float] = defaultdict(float)
        self.calls = Counter[Place]()

    def timed(self, function: Callable[..., Any], place: Place) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            start = time.perf_counter()
            result = function(*args, **kwargs)
            self.seconds[place] += time.perf_counter() - start
            self.calls[place] += 1
            return result

        return call
