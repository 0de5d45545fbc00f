"""Lowers single values: their types, addresses and expressions. Loops and reductions are `lower`'s job."""

from copy import copy

import numpy as np

from ..fuse.kernel import Kernel, Terms, Value
from ..graph import ops
from ..graph.dtypes import BOOL, FLOAT16, DType, short_name
from ..graph.nodes import is_tiny
from ..machine import CACHE_LINE
from ..schedule.general import Schedule
from ..schedule.prefetch import Prefetch
from .ir import INDEX, MISALIGNED, Expr, Let, Literal, Measure, Op, Parameter, Type, add, multiply
from .scope import Point, Scope, restrict

_SHUFFLED_LOADS: dict[Expr, str] = {-1: "load_reversed", 2: "load_every2", 3: "load_every3", 4: "load_every4"}


def stored_element(dtype: DType) -> str:
    return "u8" if dtype == BOOL else "u16" if dtype == FLOAT16 else short_name(dtype)


def literal_stride(stride: int) -> int | None:
    """Gives a stride as an int if it is short enough to be written into the code, and else None."""
    return int(stride) if is_tiny(abs(stride)) else None


class ValueLowering:
    def __init__(self, kernel: Kernel, schedule: Schedule) -> None:
        self.kernel = kernel
        self.vector = schedule.vector
        self.lanes = schedule.lanes
        self.width = schedule.lanes // schedule.team  # the lanes of one thread
        self.streamed = schedule.streamed
        self.scalars = schedule.scalars
        self.free = kernel.free_axes()
        self.parameters: dict[object, Parameter] = {}
        varying = (v for v, axes in zip(kernel.values, self.free, strict=True) if axes & self.vector or not self.vector)
        self.mask = Type(f"i{8 * max((value.dtype.itemsize for value in varying), default=1)}", self.width)
        self._axis_numbers = {axis: number for number, axis in enumerate(schedule.order)}
        self._with_terms = {value.terms: position for position, value in enumerate(kernel.values)}
        self._counts: dict[str, int] = {}
        self._twins = [self]
        self._twins.append(scalar := copy(self))  # it shares the names and the parameters
        scalar.width, scalar.lanes, scalar.mask = 1, 1, self.mask._replace(lanes=1)

    def fresh_name(self, prefix: str) -> str:
        self._counts[prefix] = self._counts.get(prefix, -1) + 1
        return f"{prefix}{self._counts[prefix]}"

    def of(self, position: int) -> "ValueLowering":
        """Gives what lowers a value: this, or its twin with one lane."""
        return self._twins[position in self.scalars]

    def let(self, scope: Scope, prefix: str, type: Type, value: Expr, is_mutable: bool = False) -> str:
        name = self.fresh_name(prefix)
        scope.statements.append(Let(name, type, value, is_mutable))
        return name

    def variable(self, axis: int) -> str:
        return f"i{self._axis_numbers[axis]}"

    def type_of(self, dtype: DType) -> Type:
        return self.mask if dtype == BOOL else Type(stored_element(dtype), self.width)

    def number(self, key: object, prefix: str, measure: Measure) -> str:
        """Gives the name of the parameter for an extent or a stride that the launch supplies."""
        if key not in self.parameters:
            self.parameters[key] = Parameter(self.fresh_name(prefix), INDEX, measure=measure)
        return self.parameters[key].name

    def extent(self, axis: int) -> str:
        return self.number(("extent", axis), "n", lambda kernel, _: kernel.extents[axis])

    def matrix(self, position: int, corner: dict[int, Expr], *axes: int) -> list[Expr]:
        """Gives a routine the address of an access with some axes at `corner`, and its strides along `axes`."""
        value = self.kernel.values[position]
        steps = (
            multiply(corner.get(axis, self.variable(axis)), self._stride(value.terms, axis)) for axis, _ in value.terms
        )
        address = add(self._argument(value, "read" if value.op is ops.LOAD else "write"), *steps)
        return [address, *(self._stride(value.terms, axis) for axis in axes)]

    def _argument(self, value: Value, access: str | None = None) -> str:
        if value.slot not in self.parameters:
            name, type = self.fresh_name("p" if access else "c"), Type(stored_element(value.dtype))
            self.parameters[value.slot] = Parameter(name, type, value.slot, access=access)
        return self.parameters[value.slot].name

    def constant(self, number: object, dtype: DType) -> Expr:
        scalar = np.array(number, dtype)
        plain = -int(scalar) if dtype == BOOL else scalar.view(np.uint16).item() if dtype == FLOAT16 else scalar.item()
        type = self.type_of(dtype)
        return Op("splat", type, (Literal(plain, Type(type.element)),))

    def _stride(self, terms: Terms, axis: int) -> Expr:
        stride = literal_stride(dict(terms).get(axis, 0))
        if stride is not None and (stride in (0, 1) or axis in self.vector):
            return stride
        position = self._with_terms[terms]
        return self.number((terms, axis), "s", lambda kernel, _: kernel.values[position].stride(axis))

    def coordinate(self, scope: Scope, axis: int, point: Point) -> Expr:
        number = dict(point).get(axis, 0)
        if axis in scope.partial:
            return scope.partial[axis][number][0]
        if axis in self.kernel.unrolled:
            return number
        return add(self.variable(axis), number * (self.lanes if axis in self.vector else 1))

    def _position(self, scope: Scope, terms: Terms, point: Point) -> list[Expr]:
        return [multiply(self.coordinate(scope, axis, point), self._stride(terms, axis)) for axis, _ in terms]

    def _lane_stride(self, terms: Terms) -> Expr:
        return next((self._stride(terms, axis) for axis, _ in terms if axis in self.vector), 0)

    def operand(self, scope: Scope, position: int, point: Point) -> Expr:
        name, dtype = scope.names[position, restrict(point, self.free[position])], self.kernel.values[position].dtype
        own, wanted = self.of(position).type_of(dtype), self.type_of(dtype)
        return name if own == wanted else Op("splat", wanted, (Op("first_lane", own, (name,)),))

    def select(self, mask: Expr, type: Type, chosen: Expr, other: Expr) -> Expr:
        return Op("where", type, (_convert(mask, self.mask, _mask_of(type)), chosen, other))

    def expression(self, scope: Scope, value: Value, point: Point) -> Expr:
        args, type = [self.operand(scope, arg, point) for arg in value.args], self.type_of(value.dtype)
        if value.op is ops.LOAD:
            return self._load(scope, value, point, args)
        if value.op is ops.UNALIGNED:
            first = self.kernel.values[value.args[0]]
            step, active = multiply(self._lane_stride(first.terms), first.dtype.itemsize), scope.active(point)
            return Op(
                "load_unaligned", type, (self._address(scope, first, point, "read", []), step, active or self.lanes)
            )
        if value.op is ops.CONST:
            if value.slot is None:
                return self.constant(np.frombuffer(value.literal, value.dtype)[0], value.dtype)
            return Op("splat", type, (self._argument(value),))
        if value.op is ops.INDEX:
            return self._index(scope, value.terms, point, 0 if value.slot is None else self._argument(value), type)
        if value.op is ops.CHOOSE:
            return self._choose(scope, value, point, args)
        if value.op is ops.WHERE:
            return self.select(args[0], type, args[1], args[2])
        source_dtype = self.kernel.values[value.args[0]].dtype
        source = self.type_of(source_dtype)
        if value.op.compares:
            return _convert(Op(value.op.name, source, tuple(args)), _mask_of(source), self.mask)
        if value.op is ops.CAST and FLOAT16 in (value.dtype, source_dtype):
            return Op("to_half", source, tuple(args)) if value.dtype == FLOAT16 else Op("from_half", type, tuple(args))
        if value.op is ops.EXP and self._is_masked(value.args[0]):
            return Op("masked_exp", type, tuple(args))
        return Op(value.op.name, type, tuple(args), source if value.op in (ops.CAST, ops.BITCAST) else None)

    def _is_masked(self, position: int) -> bool:
        """Says whether a value is a choice with a constant for one side, or that less something, as in a softmax."""
        values, value = self.kernel.values, self.kernel.values[position]
        value = values[value.args[0]] if value.op is ops.SUBTRACT else value
        return (
            self.width == self.lanes
            and value.op is ops.WHERE
            and any(values[arg].op is ops.CONST for arg in value.args[1:])
        )

    def _index(self, scope: Scope, terms: Terms, point: Point, start: Expr, type: Type) -> Expr:
        return Op("ramp", type, (add(start, *self._position(scope, terms, point)), self._lane_stride(terms)))

    def _choose(self, scope: Scope, value: Value, point: Point, options: list[Expr]) -> Expr:
        if self.kernel.unrolled.issuperset(dict(value.terms)):
            number: int = value.literal + sum(int(value.stride(axis)) * step for axis, step in point)
            return options[number]
        which, chosen = self._index(scope, value.terms, point, value.literal, self.mask), options[0]
        for number, option in enumerate(options[1:], 1):
            is_it = Op("equal", self.mask, (which, Op("splat", self.mask, (number,))))
            chosen = self.select(is_it, self.type_of(value.dtype), option, chosen)
        return chosen

    def _address(self, scope: Scope, value: Value, point: Point, access: str, offsets: list[Expr]) -> Expr:
        first_lanes = [Op("first_lane", self._offsets_type(value), (offset,)) for offset in offsets]
        return add(self._argument(value, access), *self._position(scope, value.terms, point), *first_lanes)

    def _offsets_type(self, access: Value) -> Type:
        return self.type_of(self.kernel.values[access.args[-1]].dtype)

    def _load(self, scope: Scope, value: Value, point: Point, offsets: list[Expr]) -> Expr:
        type, stride = Type(stored_element(value.dtype), self.width), self._lane_stride(value.terms)
        active = scope.active(point) or self.lanes
        if offsets and self.free[value.args[0]] & self.vector:
            positions, is_narrow = self._spread(value, offsets[0], stride), self._offsets_type(value).element == "i32"
            loaded = Op(
                "narrow_gather" if is_narrow else "gather",
                type,
                (self._address(scope, value, point, "read", []), positions, active),
            )
        else:
            loaded = self._access(
                "load", type, (self._address(scope, value, point, "read", offsets),), stride, scope.active(point)
            )
        return self._from_memory(loaded, value.dtype)

    def stored_before(self, scope: Scope, store: Value, point: Point) -> Expr:
        """Loads what a store is about to replace."""
        self._argument(store, "write")
        return self._load(scope, store, point, [])

    def _from_memory(self, loaded: Op, dtype: DType) -> Expr:
        if dtype != BOOL:
            return loaded
        return Op("not_equal", self.mask, (_convert(loaded, loaded.type, self.mask), Op("splat", self.mask, (0,))))

    def store(self, scope: Scope, position: int) -> None:
        value, axes = self.kernel.values[position], self.free[position]
        type, stride = Type(stored_element(value.dtype), self.width), self._lane_stride(value.terms)
        if self.kernel.in_order:
            return self._scatter(scope, value)
        if value.fold:
            for point in scope.points(axes):
                given = self._address(scope, value, point, "write", []), self.operand(scope, value.args[0], point)
                scope.statements.append(Op("raise_cell", type, (*given, scope.active(point) or self.lanes)))
            return None
        if (old := self.kernel.kept_by(value)) is not None:
            return self._store_changed(scope, position, old)
        # Channels that lie side by side in memory are stored together.
        channel = next(
            (a for a in axes & self.kernel.unrolled if (value.stride(a), int(self.kernel.extents[a])) == (1, stride)),
            None,
        )
        for point in scope.points(axes - {channel}):
            address = self._address(scope, value, point, "write", [])
            if channel is None:
                data = self._to_memory(self.operand(scope, value.args[0], point), value.dtype)
                if position in self.streamed:
                    active = scope.active(point) or self.lanes
                    scope.statements.append(Op("stream", type, (address, data, active, self._misaligned())))
                else:
                    scope.statements.append(self._access("store", type, (address, data), stride, scope.active(point)))
            else:
                points = (tuple(sorted(point + own)) for own in scope.points(frozenset({channel})))
                parts = [self._to_memory(self.operand(scope, value.args[0], at), value.dtype) for at in points]
                scope.statements.append(
                    Op(f"store_zipped{stride}", type, (address, *parts, scope.active(point) or self.lanes))
                )

    def _store_changed(self, scope: Scope, position: int, old: int) -> None:
        """Emits a store that leaves alone the elements that a mask leaves out, which another thread may be writing."""
        store = self.kernel.values[position]
        type, stride = Type(stored_element(store.dtype), self.width), self._lane_stride(store.terms)
        for point in scope.points(self.free[position]):
            address, active = self._address(scope, store, point, "write", []), scope.active(point) or self.lanes
            data = [self._to_memory(self.operand(scope, x, point), store.dtype) for x in (store.args[0], old)]
            if stride == 1:
                scope.statements.append(Op("store_changed", type, (address, *data, active)))
            else:
                scope.statements.append(
                    Op("store_changed_strided", type, (address, *data, stride, active if stride else 1))
                )

    def _scatter(self, scope: Scope, store: Value) -> None:
        """Emits a scatter. Lanes may collide, so they go one by one, unless they are a row that moves as a whole."""
        type, stride = Type(stored_element(store.dtype), self.width), self._lane_stride(store.terms)
        data, offsets = (self.operand(scope, arg, ()) for arg in store.args)
        data, active = self._to_memory(data, store.dtype), scope.active(())
        if stride == 1 and not self.free[store.args[1]] & self.vector:
            address = self._address(scope, store, (), "write", [offsets])
            data = (
                Op(store.fold.name, type, (self._access("load", type, (address,), 1, active), data))
                if store.fold
                else data
            )
            scope.statements.append(self._access("store", type, (address, data), 1, active))
        else:
            arguments = (
                self._address(scope, store, (), "write", []),
                self._spread(store, offsets, stride),
                data,
                active or 1,
            )
            scope.statements.append(Op(f"scatter_{store.fold or 'last'}", type, arguments))

    def _spread(self, access: Value, offsets: Expr, stride: Expr) -> Expr:
        """Gives each lane's distance from the first lane's address."""
        steps = Op("ramp", self._offsets_type(access), (0, stride))
        return Op("add", steps.type, (offsets, steps)) if stride else offsets

    def _misaligned(self) -> str:
        return self.parameters.setdefault(MISALIGNED, Parameter(MISALIGNED, INDEX, measure=lambda *_: -1)).name

    def prefetch(self, scope: Scope, prefetch: Prefetch) -> None:
        value = self.kernel.values[prefetch.access]
        ahead = multiply(prefetch.steps, self._stride(value.terms, prefetch.axis))
        for point in scope.points(self.free[prefetch.access]):
            if any(
                axis in self.vector and copy * self.lanes * value.dtype.itemsize % CACHE_LINE for axis, copy in point
            ):
                continue
            address = self._address(scope, value, point, "read" if value.op is ops.LOAD else "write", [])
            type = Type(stored_element(value.dtype), self.width)
            if prefetch.access in self.streamed:
                scope.statements.append(Op("prefetch_unless_streamed", type, (address, ahead, self._misaligned())))
            else:
                scope.statements.append(Op("prefetch", type, (address, ahead)))

    def _to_memory(self, data: Expr, dtype: DType) -> Expr:
        type = Type(stored_element(dtype), self.width)
        return _convert(Op("negative", self.mask, (data,)), self.mask, type) if dtype == BOOL else data

    def _access(self, kind: str, type: Type, args: tuple[Expr, ...], stride: Expr, active: Expr | None) -> Op:
        if stride == 0:
            return Op(f"{kind}_one", type, args)
        if stride == 1:
            return Op(f"{kind}_part", type, (*args, active)) if active else Op(kind, type, args)
        if kind == "load" and stride in _SHUFFLED_LOADS:
            return Op(_SHUFFLED_LOADS[stride], type, (*args, active or self.lanes))
        return Op(f"{kind}_strided", type, (*args, stride, active or self.lanes))


def _mask_of(type: Type) -> Type:
    return Type(f"i{type.element[1:]}", type.lanes)


def _convert(value: Expr, source: Type, type: Type) -> Expr:
    return value if source == type else Op("cast", type, (value,), source)
