"""Decides which extents and integers of a call are symbols, and tells a replay where to find them."""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from contextlib import AbstractContextManager
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..codegen.graph.sizes import Binding, Size, Sizes, at_hints, has_sizes, hint, is_in_heuristic, mapped, symbols_in
from ..codegen.graph.strided import Shape
from ..errors import Untraceable
from ..replay.records import Constant, Display, Source, Test
from ..scoped import temporarily
from ..spec import Buckets, Spec
from .number import ON_SIZES, Number

if TYPE_CHECKING:
    from .trace import Trace

T = TypeVar("T")

_MOST_REMEMBERED = 4096
_LARGEST_SYMBOL = 1 << 62
_DEEPEST_UNFOLDED = 12
_MOST_PINNED = 3  # values of one number


class History:
    """Holds the first value of each of a function's sizes. One that has had another is a symbol from then on."""

    def __init__(self) -> None:
        self.first: dict[str, int] = {}
        self.varying: set[str] = set()
        self.pinned: defaultdict[str, set[Any]] = defaultdict(set)  # a few of the values of numbers, by name

    def varies(self, key: str, value: int) -> bool:
        if len(self.first) < _MOST_REMEMBERED and self.first.setdefault(key, value) != value:
            self.varying.add(key)
        return key in self.varying

    @property
    def has_restless_number(self) -> bool:
        return any(len(values) > _MOST_PINNED for values in list(self.pinned.values()))

    def expect(self, key: str, twins: int) -> None:
        """Makes the size a symbol from its first call on, and the same one as all that have the same `twins`."""
        self.first[key] = -1 - twins
        self.varying.add(key)


class TracedSizes(Sizes):
    def __init__(self, trace: Trace, history: History | None) -> None:
        super().__init__(trace.policy.is_export)
        self.trace = trace
        self.history = history
        self.sources: list[Source | None] = []  # of the symbols
        self.named: dict[Buckets, int] = {}  # what stands for each size of the policy's point
        self.has_other_guards = False  # on sizes, besides those in `guards`
        self._is_forcing = False
        self._free: tuple[int, int] | None = None  # an axis, and its twins
        self._varied: set[Size] = set()
        self._steady: set[Size] = set()
        self._pinned: dict[Source, set[Any]] = {}
        self._given: dict[Source, Buckets] = {}
        self._counts = Counter[str]()
        self._twins: dict[tuple[Any, ...], Size] = {}
        self._numbers: dict[Size, Number] = {}
        script = trace.script

        def computed(function: Any, *operands: Any) -> Source:
            return script.computed(function, *[script.constant(x) if type(x) is int else x for x in operands])

        self._source_of = Binding(lambda number: self.sources[number] or script.constant(None), computed)

    def _key(self, name: str, source: Source | None) -> str:
        """Gives a value's key in the history: its name and its turn, or its line if NumPy made it."""
        if not source:
            return f"{name} {self.trace.graph.origin and self.trace.graph.origin.line}"
        self._counts[name] += 1
        return f"{name} {self._counts[name]}"

    def _varies(self, key: str, value: int) -> bool:
        return bool(self.history and self.history.varies(key, value)) and abs(value) < _LARGEST_SYMBOL

    def _symbol(self, twins: tuple[Any, ...], value: int, source: Source | None) -> Size:
        """Gives the symbol for a value. Values that were equal at first, and are again, are taken for one size."""
        if (twins := (*twins, value)) in self._twins:
            self.trace.script.require(Test.EQUAL, source, self.source(self._twins[twins]))
            return self._twins[twins]
        self.sources.append(source)
        return self._twins.setdefault(twins, self.symbol(value))

    def _entered(self, key: str, value: int, source: Source | None) -> Size:
        assert self.history
        return self._symbol((self.history.first.get(key),), value, source)

    def freeing(self, axis: int | None) -> AbstractContextManager[Any]:
        """Makes a symbol of the extent along this axis of a direct call's results, since it depends on the data."""
        twins = _MOST_REMEMBERED + self.trace.ledger.direct_calls
        return temporarily(self, "_free", None if axis is None else (axis, twins))

    def fixing(self) -> AbstractContextManager[Any]:
        """Makes no symbols for the arrays that are entered meanwhile, whose shapes are the same in each replay."""
        return temporarily(self, "history", None)

    def layout_of(self, array: Any, source: Source | None, name: str) -> tuple[Shape, Shape]:
        """Gives the shape and the strides in bytes of an array from outside."""
        shape, strides, script, is_filled = list(array.shape), list(array.strides), self.trace.script, array.size
        if not self.history:
            return tuple(shape), tuple(strides)
        key = self._key(f"{name} {len(shape)}", source)
        for axis, extent in enumerate(shape):
            if self._free and self._free[0] == axis:
                self.history.expect(f"{key} extent {axis}", self._free[1])
            if self._varies(own := f"{key} extent {axis}", extent) and extent > 1 and is_filled:
                shape[axis] = self._extent(own, extent, script.item(script.attribute(source, "shape"), axis))
        dense = step = array.dtype.itemsize
        for axis in sorted(
            range(len(shape)), key=lambda axis: (abs(array.strides[axis]), array.shape[axis] > 1, -axis)
        ):
            stride, has_varied = strides[axis], self._varies(own := f"{key} stride {axis}", strides[axis])
            if abs(stride) == at_hints(dense) and is_filled:
                strides[axis] = dense if stride > 0 else -dense
            elif has_varied and abs(stride) > step and not stride % step:
                found = script.item(script.attribute(source, "strides"), axis)
                unit = step if stride > 0 else -step
                steps = found and script.computed(operator.floordiv, found, script.constant(unit))
                strides[axis] = self._extent(own, stride // unit, steps) * unit
            dense = abs(strides[axis]) * shape[axis] if stride else dense
        return tuple(shape), tuple(strides)

    def shape_of(self, spec: Spec, source: Source | None, name: str) -> Shape:
        key, shape = self._key(f"{name} {len(spec.shape)}", source), list(spec.shape)
        for axis, extent in enumerate(spec.shape):
            if isinstance(extent, Buckets):
                self._expect_to_vary(f"{key} extent {axis}", extent)
                shape[axis] = size if (size := self._named(extent)) > 1 else int(size)
        return tuple(shape)

    def number_for(self, given: Buckets, name: str) -> Any:
        """Makes the stand-in for an integer argument that is one of the policy's sizes."""
        size = self._named(given)
        number = Number(self.trace, hint(size), Constant(hint(size)), name)
        number.follows_sizes, self._given[number.source] = True, given
        return number

    def _named(self, given: Buckets) -> int:
        if given not in (point := self.trace.policy.point):
            raise TypeError(f"only `warmup` takes sizes that vary, such as {given}")
        if given not in self.named:
            is_symbol = point[given] > 1 and self.trace.runner.is_on_cpu
            self.named[given] = (
                self._symbol((given,), point[given], Constant(point[given])) if is_symbol else point[given]
            )
            self._varied.update(symbols_in(self.named[given]) if self.trace.policy.is_export else ())
        return self.named[given]

    def _expect_to_vary(self, key: str, given: Buckets) -> None:
        if self.trace.policy.warmed:
            self.trace.policy.warmed.expect(key, list(self.trace.policy.point).index(given))

    def _extent(self, key: str, value: int, source: Source | None) -> Size:
        """Gives a symbol of at least 2. As 0 and 1 broadcast and fold in their own ways, they are always constants."""
        size = self._entered(key, value, source)
        self.require(size, 2, inf)
        size.high = min(size.high, 2**63 - 1)
        return size

    def of_number(self, number: Number, depth: int = 0) -> int:
        """Gives an integer stand-in as a size. One that has not varied yet is pinned."""
        if number.as_size is None:
            value, (function, *operands) = operator.index(number.concrete), number.made_by or (None,)
            if given := self._given.get(number.source):
                self._expect_to_vary(self._key(number.label, number.source), given)
                number.as_size = self._named(given)
            elif (
                function in ON_SIZES
                and depth < _DEEPEST_UNFOLDED
                and (size := self._unfolded(function, operands, depth)) is not None
            ):
                number.as_size = size
            elif self._varies(key := self._key(number.label, number.source), value):
                self._varied.add(size := self._entered(key, value, self._as_int(number)))
                number.as_size = size
            elif (number.follows_sizes or self._is_forcing) and abs(value) < _LARGEST_SYMBOL:
                self.has_other_guards |= number.follows_sizes
                number.as_size = size = self._symbol((number.source,), value, self._as_int(number))
                self._steady.update([] if number.follows_sizes else [size])
            else:
                number.as_size = operator.index(number.pinned())
        return number.as_size

    def _unfolded(self, function: Any, operands: list[Any], depth: int) -> int | None:
        """Repeats the arithmetic on sizes, so that `x[i : i + 3]` has three elements whatever `i` is."""
        kinds = {x.__class__ for x in operands}
        if not kinds <= {int, np.int64} or (np.int64 in kinds and function in (operator.floordiv, operator.mod)):
            return None
        size: int = ON_SIZES[function](
            *[self.of_number(x, depth + 1) if type(x) is Number else int(x) for x in operands]
        )
        return size if np.int64 not in kinds or abs(size) < _LARGEST_SYMBOL else None

    def always_symbolic(self, number: Number) -> int:
        """Gives the number as a symbol, since a compiled loop takes its counts at run time from the first call on."""
        with temporarily(self, "_is_forcing", True):
            size = self.of_number(number)
        if type(size) is Size and not self.is_changing(size):
            limit = next(limit for limit in (2**31, 2**62, 2**63) if abs(size.hint) < limit or limit == 2**63)
            self.require(size, -limit, limit - 1)
        return size

    def keeps_changing(self, number: Number) -> bool:
        """Says whether a number that is about to be pinned has had too many values, each of which needs a trace."""
        if not self.history or not self.trace.script.is_replayable:
            return False
        if number.source not in self._pinned:
            self._pinned[number.source] = self.history.pinned[self._key(f"pinned {number.label}", number.source)]
        if len(values := self._pinned[number.source]) <= _MOST_PINNED:
            values.add(number.concrete)
        return len(values) > _MOST_PINNED

    def has_varied(self, size: int) -> bool:
        """Says whether the size rests on an integer that has had other values in earlier calls."""
        return any(symbol in self._varied for symbol in self.symbols if symbol in symbols_in(size))

    def is_steady(self, size: int) -> bool:
        """Says whether it rests only on integer arguments that have had no other value."""
        return symbols_in(size) <= self._steady

    def local_symbol(self, hint: int, low: float, high: float) -> Size:
        self.sources.append(None)
        return super().local_symbol(hint, low, high)

    def is_changing(self, size: Size) -> bool:
        return self.trace.region is not None and self.trace.region.is_local(size)

    def require(self, size: Size, low: float, high: float) -> None:
        if not (self.trace.region and self.is_changing(size)):
            return super().require(size, low, high)
        if is_in_heuristic():
            return None
        if self.trace.depth and low == high != 0 and self.trace.region.is_made_up(size):  # the check would never hold
            raise Untraceable("jitk compiles it for extents that do not change in the loop")
        return self.trace.region.assume(size, low, high)

    def require_nonzero(self, size: Size) -> None:
        """Guards that it is not 0, unless it changes: taking such sizes to differ only costs a rule a short cut."""
        if not self.is_changing(size):
            super().require_nonzero(size)
        elif (region := self.trace.region) and region.source_depth == self.trace.depth > 0:  # which is no rule
            region.require(region.op("not_equal", region.node_of(size), 0))

    def _as_int(self, number: Number) -> Source:
        """Gives the number's source as a Python int, since arithmetic on a NumPy integer would wrap around."""
        return number.source if type(number.concrete) is int else self.trace.script.computed(int, number.source)

    def as_number(self, size: Size) -> Any:
        if not self.trace.is_recording:
            return size.hint
        if self.trace.region and self.is_changing(size):
            return self.trace.region.integer(size)
        if size not in self._numbers:
            number = self._numbers[size] = Number(self.trace, size.hint, self.source(size), "size")
            number.as_size, number.follows_sizes = size, True
        return self._numbers[size]

    def shown(self, value: T) -> T:
        """Gives sizes as code outside the rules gets them: as stand-ins, which unlike sizes are pinned when hashed."""
        if not self.symbols or self.trace.depth:
            return value
        return (
            mapped(self.as_number, value) if self.trace.script.is_replayable or self.trace.region else at_hints(value)
        )

    def source(self, value: Any) -> Source:
        """Gives the source from which a replay gets a size, or a tuple with sizes in it."""
        if type(value) is Size:
            return self._source_of(value)  # type: ignore[no-any-return]
        if type(value) is not tuple or not has_sizes(value):
            return self.trace.script.constant(value)
        return Display(tuple, *map(self.source, value))

    def add_guards(self) -> None:
        script = self.trace.script
        for size, low, high, excluded in list(self.guards.values()):
            tests = [(Test.EQUAL, low)] if low == high else [(Test.AT_LEAST, low), (Test.AT_MOST, high)]
            for test, value in [*tests, *((Test.UNEQUAL, value) for value in excluded if low <= value <= high)]:
                if abs(value) != inf:
                    script.require(test, self.source(size), int(value))
