"""Lowers the kernels whose inner loops are routines of the C library: GEMM, TopK, transposition and the like."""

from collections.abc import Callable

from ..fuse.kernel import Kernel
from ..graph import ops
from ..graph.nodes import Ranking
from ..schedule.gemm import Product
from ..schedule.general import Schedule
from ..schedule.topk import group_depth, ranking_of, scratch_entries
from .ir import INDEX, Expr, Function, Loop, Measure, Op, Type, add, minimum, multiply, subtract
from .lower import Lowering
from .scope import Scope
from .values import stored_element


def lower(kernel: Kernel, schedule: Schedule) -> Function:
    if schedule.routine:
        return _RoutineLowering(kernel, schedule).function()
    if schedule.transposition:
        return _TransposingLowering(kernel, schedule).function()
    kind = _ProductLowering if schedule.product else _TopKLowering if ranking_of(kernel) else Lowering
    return kind(kernel, schedule).function()


def _of_product(measure: Callable[[Product], int]) -> Measure:
    return lambda _, schedule: measure(schedule.product) if schedule.product else 0


class _ProductLowering(Lowering):
    """Lowers a product. The routine works out each block of sums, which goes through the epilogue while in cache."""

    def __init__(self, kernel: Kernel, schedule: Schedule) -> None:
        super().__init__(kernel, schedule)
        assert schedule.product
        self.product = schedule.product
        self.dtype = kernel.values[self.product.position].dtype
        self.block: dict[int, tuple[str, str]] = {}  # the bounds of the present block, by axis
        self.packed = self._scratch("packed")
        self.sums = "" if self.product.is_direct else self._scratch("sums")

    def _scratch(self, name: str) -> str:
        itemsize = self.dtype.itemsize
        return self.scratch(
            name, Type(stored_element(self.dtype)), _of_product(lambda p: p.scratch_elements() * itemsize)
        )

    def nest(self, scope: Scope, axes: list[int]) -> None:
        if axes != [self.product.row, self.product.column]:
            return super().nest(scope, axes)
        for axis, length in (
            (self.product.column, _of_product(lambda product: product.block_columns)),
            (self.product.row, _of_product(lambda product: product.block_rows)),
        ):
            (start, stop), step = super().bounds(scope, axis), self.values.number(("block", axis), "n", length)
            first, block = self.values.fresh_name("block"), Scope(scope.copies, scope)
            scope.statements.append(Loop(first, start, stop, step, block.statements))
            self.block[axis] = first, self.values.let(block, "stop", INDEX, minimum(stop, add(first, step)))
            scope = block
        scope.statements.append(self._call())
        if not self.product.is_direct:
            super().nest(scope, axes)

    def _call(self) -> Op:
        product, values = self.product, self.values
        corner: dict[int, Expr] = {product.inner: 0, **{axis: first for axis, (first, _) in self.block.items()}}
        if product.is_direct:
            target = values.matrix(self.stores[0], corner, product.row)
        else:
            target = [self.sums, self._sums_row()]
        left = values.matrix(product.left, corner, product.row, product.inner)
        right = values.matrix(product.right, corner, product.inner, product.column)
        sizes = [subtract(self.block[axis][1], self.block[axis][0]) for axis in (product.row, product.column)]
        sizes += [
            values.extent(product.inner),
            values.number("depth", "n", _of_product(lambda product: product.block_depth)),
        ]
        reach = [0, 0] if product.reach is None else values.matrix(product.reach, corner, product.row)
        start = [0] * 3 if product.start is None else values.matrix(product.start, corner, product.row, product.column)
        in_order = int(self.kernel.values[product.position].is_ordered)
        return Op(
            f"gemm{product.tile_vectors}",
            Type(stored_element(self.dtype), self.schedule.routine_lanes),
            (in_order, *target, *left, *right, *sizes, *reach, corner[product.column], *start, self.packed),
        )

    def _sums_row(self) -> str:
        return self.values.number("sums", "s", _of_product(Product.sums_row))

    def bounds(self, scope: Scope, axis: int) -> tuple[Expr, Expr]:
        return self.block.get(axis) or super().bounds(scope, axis)

    def reduce(self, scope: Scope, reductions: list[int]) -> None:
        type = self.values.type_of(self.dtype)
        for point in scope.points(self.free[self.product.position]):
            row, column = (
                subtract(self.values.coordinate(scope, axis, point), self.block[axis][0])
                for axis in (self.product.row, self.product.column)
            )
            address, active = add(self.sums, multiply(row, self._sums_row()), column), scope.active(point)
            loaded = Op("load_part", type, (address, active)) if active else Op("load", type, (address,))
            scope.names[self.product.position, point] = self.values.let(scope, "v", type, loaded)

    def is_given(self, position: int) -> bool:
        return position == self.product.position


class _TopKLowering(Lowering):
    def nest(self, scope: Scope, axes: list[int]) -> None:
        if axes:
            for inner in self.loops(scope, axes[0], *self.bounds(scope, axes[0])):
                self.nest(inner, axes[1:])
            return
        kernel, values, lanes = self.kernel, self.values, self.schedule.routine_lanes
        topk = kernel.values[position := kernel.positions(ops.TOPK)[0]]
        (axis,) = topk.axes
        _, count = self.bounds(scope, axis)
        targets, sources = ([values.matrix(p, {axis: 0})[0] for p in group] for group in (self.stores, topk.args))
        if kernel.ragged:
            name, origin = "shortlist", multiply(values.variable(kernel.ragged.chunks), values.extent(axis))
        else:
            name, origin = "top_k", sources[1] if len(sources) > 1 else 0

        def of_row(measure: Callable[[int, Ranking, int], int]) -> Measure:
            return lambda kernel, _: measure(kernel.extents[axis], kernel.values[position].literal, lanes)

        settings = [
            minimum(count, values.number("k", "k", of_row(lambda _, ranking, lanes: ranking.k))),
            values.number("order", "order", of_row(lambda _, ranking, lanes: _order_bits(ranking))),
        ]
        if self.schedule.team == 1:  # a team works in the result itself
            settings += [
                values.number("depth", "n", of_row(group_depth)),
                values.number("room", "n", of_row(scratch_entries)),
                self.scratch("candidates", INDEX, of_row(lambda *row: 3 * 8 * scratch_entries(*row))),
            ]
        type = Type(stored_element(kernel.values[topk.args[0]].dtype), lanes)
        scope.statements.append(Op(name, type, (*targets, sources[0], origin, count, *settings)))


class _TransposingLowering(Lowering):
    def nest(self, scope: Scope, axes: list[int]) -> None:
        assert self.schedule.transposition
        row, column = own = self.schedule.transposition
        if others := [axis for axis in axes if axis not in own]:
            for inner in self.loops(scope, others[0], *self.bounds(scope, others[0])):
                self.nest(inner, others[1:])
            return
        bounds = {axis: self.bounds(scope, axis) for axis in own}
        corner = {axis: start for axis, (start, _) in bounds.items()}
        target, source = self.values.matrix(1, corner, row), self.values.matrix(0, corner, column)
        type = Type(stored_element(self.kernel.values[0].dtype), self.schedule.routine_lanes)
        sizes = (subtract(stop, start) for start, stop in bounds.values())
        scope.statements.append(Op("copy_transposed", type, (*target, *source, *sizes)))


class _RoutineLowering(Lowering):
    def nest(self, scope: Scope, axes: list[int]) -> None:
        kernel, values = self.kernel, self.values
        pointers = [values.matrix(position, {})[0] for position in range(len(kernel.values))]
        extents = map(values.extent, range(1, len(kernel.extents)))
        type = Type(stored_element(kernel.values[0].dtype), 1)
        scope.statements.append(Op(self.schedule.routine, type, (*pointers, *self.bounds(scope, 0), *extents)))


def _order_bits(ranking: Ranking) -> int:
    flags = (ranking.smallest_first, ranking.nan_first, ranking.later_ties_first, ranking.is_sorted)
    return sum(flag << bit for bit, flag in enumerate(flags))
