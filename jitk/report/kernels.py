"""Works out what each kernel of a plan reads, writes and computes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from ..codegen.graph import ops
from ..codegen.graph.nodes import Origin
from ..codegen.graph.primitive import Primitive, primitive
from ..codegen.graph.sizes import hint
from ..codegen.loops.lowered import Lowered
from ..codegen.pipeline import Compilation
from ..codegen.tile.supersteps import Superstep


class KernelReport(NamedTuple):
    """Describes one kernel, with the totals of all its launches."""

    name: str
    lines: tuple[Origin, ...] = ()
    launches: int = 0
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    bytes_read: int = 0
    bytes_written: int = 0
    operations: Mapping[str, int] = MappingProxyType({})  # on single elements
    lanes: int = 1
    is_threaded: bool = False
    in_strips: bool = False  # it takes turns with its neighbours, on pieces that stay in cache
    after: tuple[str, ...] = ()  # the kernels whose results it reads

    @property
    def bytes_moved(self) -> int:
        return self.bytes_read + self.bytes_written

    @property
    def arithmetic(self) -> float:
        """Gives the cost of its operations, in additions."""
        return sum(count * primitive(name).cost for name, count in self.operations.items())

    def launched(self, launches: int) -> KernelReport:
        """Gives the totals of so many launches, each like the mean of the present ones."""
        share = launches / self.launches
        return self._replace(
            launches=launches,
            bytes_read=round(share * self.bytes_read),
            bytes_written=round(share * self.bytes_written),
            operations={name: round(share * count) for name, count in self.operations.items()},
        )


def launches_of(compilations: list[Compilation]) -> Iterator[tuple[str, Lowered, Superstep, bool]]:
    """Gives each launch with the name of its kernel and its superstep, and says whether it is threaded."""
    for compilation in compilations:
        plan, steps = compilation.plan, [(t.launch, s) for s in compilation.supersteps for t in s.launches]
        for launch, (lowered, superstep) in zip(plan.launches, steps, strict=True):
            is_threaded = launch.pieces > 1 or launch.team > 1 or bool(launch.library)
            if not superstep.is_sequel:
                yield plan.kernels[launch.kernel].symbol, lowered, superstep, is_threaded


def kernel_reports(compilations: list[Compilation]) -> list[KernelReport]:
    reports: dict[str, KernelReport] = {}
    writers: dict[Any, str] = {}
    for name, lowered, superstep, is_threaded in launches_of(compilations):
        kernel, operations = lowered.kernel, Counter[str]()
        moved: dict[Primitive, dict[Any, int]] = {ops.LOAD: {}, ops.STORE: {}}
        for value, free in zip(kernel.values, kernel.free_axes(), strict=True):
            count = hint(kernel.points(free.union(value.axes)))
            if value.op in moved:
                buffer = lowered.place(value).buffer
                total = min(hint(buffer.size), moved[value.op].get(buffer, 0) + count * value.dtype.itemsize)
                moved[value.op][buffer] = 0 if buffer in superstep.tiles else total
            elif value.fold or value.op.is_elementwise or value.op.is_routine:
                operations[(value.fold or value.op).name] += count
        old = reports.get(name) or KernelReport(name, lanes=lowered.schedule.routine_lanes or lowered.schedule.lanes)
        reports[name] = old._replace(
            lines=tuple(sorted({*old.lines, *lowered.origins})),
            launches=old.launches + 1,
            reads=_merged(old.reads, (buffer.name for buffer in moved[ops.LOAD])),
            writes=_merged(old.writes, (buffer.name for buffer in moved[ops.STORE])),
            bytes_read=old.bytes_read + sum(moved[ops.LOAD].values()),
            bytes_written=old.bytes_written + sum(moved[ops.STORE].values()),
            operations=dict(operations + Counter(old.operations)),
            in_strips=old.in_strips or len(superstep.launches) > 1,
            is_threaded=old.is_threaded or is_threaded,
            after=_merged(old.after, (writers[buffer] for buffer in moved[ops.LOAD] if buffer in writers)),
        )
        writers |= dict.fromkeys(moved[ops.STORE], name)
    return list(reports.values())


def _merged(old: tuple[str, ...], new: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*old, *new]))
