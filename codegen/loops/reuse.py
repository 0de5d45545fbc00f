"""Lowers each form of kernel once. Sizes reach the loops only as parameters, so a new size finds its loops made."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache

from ..fuse.kernel import Kernel, Terms, Value
from ..schedule.general import Schedule, is_long_sum
from .ir import Function
from .routines import lower
from .values import literal_stride


@dataclass(frozen=True)
class _Form:
    outline: Hashable
    kernel: Kernel = field(compare=False)
    schedule: Schedule = field(compare=False)


def lowered(kernel: Kernel, schedule: Schedule) -> Function:
    return _lower(_Form(_outline(kernel, schedule), kernel, schedule))


@lru_cache(maxsize=512)
def _lower(form: _Form) -> Function:
    return lower(form.kernel, form.schedule)


def _outline(kernel: Kernel, schedule: Schedule) -> Hashable:
    """Gives all that lowering may look at other than through a `Measure`."""
    numbers: dict[Terms, int] = {}  # accesses with equal strides share their parameters

    def is_long(value: Value) -> bool:
        return not schedule.product and not schedule.vector.intersection(value.axes) and is_long_sum(kernel, value)

    def of(value: Value) -> Hashable:
        if not (value.terms or value.axes):
            return value
        strides = tuple([(axis, literal_stride(stride)) for axis, stride in value.terms])
        own = numbers.setdefault(value.terms, len(numbers)), strides, is_long(value)
        return value._replace(terms=(), literal=None if value.op.is_routine else value.literal), own

    product = schedule.product and schedule.product._replace(block_rows=0, block_columns=0, block_depth=0)
    return (
        tuple(map(of, kernel.values)),
        kernel._replace(values=(), extents=(), ragged=kernel.ragged and kernel.ragged._replace(total=0)),
        tuple([int(kernel.extents[axis]) for axis in sorted(kernel.unrolled)]),
        schedule._replace(cost=0, product=product),
    )
