"""Makes launches from calls of kernels, before their addresses are known."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..fuse.calls import Buffer, KernelCall, LibraryProduct, Place
from ..fuse.kernel import Kernel, Value
from ..graph.nodes import Origin
from ..schedule.general import Schedule, Scheduled
from ..schedule.target import Target
from .ir import Function, Parameter, Type
from .reuse import lowered

# In a program with more code than this, the C compiler's time matters more than the last of the speed.
_MOST_INTERLEAVED_VALUES = 1500


class Lowered(NamedTuple):
    kernel: Kernel
    schedule: Schedule
    function: Function
    arguments: dict[int, Any]  # by slot
    origins: tuple[Origin, ...]
    check: tuple[int, Place] | None

    @property
    def may_chain(self) -> bool:
        return bool(self.schedule.parallel) and self.check is None and not (self.kernel.ragged or self.kernel.in_order)

    def measures(self) -> dict[str, int]:
        """Gives the parameters that are sizes, by name."""
        return {p.name: p.measure(self.kernel, self.schedule) for p in self.function.parameters if p.slot is None}

    def place(self, access: Value) -> Place:
        assert access.slot is not None
        place: Place = self.arguments[access.slot]
        return place

    def accesses(self) -> Iterator[tuple[Value, Buffer]]:
        return ((value, self.place(value).buffer) for value in self.kernel.values if value.op.is_access)


def lower_calls(
    calls: list[KernelCall], target: Target, schedule: Callable[[Kernel, Target], Scheduled]
) -> list[Lowered]:
    """Schedules and lowers each distinct kernel once."""
    known: dict[Kernel, tuple[list[tuple[Kernel, Schedule, Function]], dict[int, int]]] = {}
    launches = []
    if sum(len(kernel.values) for kernel in {call.kernel for call in calls}) > _MOST_INTERLEAVED_VALUES:
        target = target._replace(interleaves=False)
    for call in calls:
        if call.library:
            launches.append(_library_launch(call, call.library))
            continue
        if call.kernel not in known:
            parts, temporaries, _ = schedule(call.kernel, target)
            known[call.kernel] = [(*part, lowered(*part)) for part in parts], temporaries
        functions, temporaries = known[call.kernel]
        arguments = dict(enumerate(call.arguments)) | {slot: Place(Buffer(size)) for slot, size in temporaries.items()}
        launches += [Lowered(*part, arguments, call.origins, None) for part in functions]
        if call.check is not None:
            launches[-1] = launches[-1]._replace(check=(call.check, call.arguments[-1]))
    return launches


def _library_launch(call: KernelCall, library: LibraryProduct) -> Lowered:
    names = ("left", "right", "result", "bias")
    pointers = [
        Parameter(name, Type(f"f{library.dtype[-2:]}"), slot, access="write" if name == "result" else "read")
        for name, slot in zip(names, library.slots, strict=False)
    ]
    schedule = Schedule.around_routine((), (), library.rows[0] * library.columns[0] * library.terms[0])
    return Lowered(
        call.kernel,
        schedule,
        Function(pointers, [], [], [], library=library),
        dict(enumerate(call.arguments)),
        call.origins,
        None,
    )
