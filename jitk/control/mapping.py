"""Traces `np.vectorize`, `np.frompyfunc` and `np.apply_along_axis` as the loops that they stand for.

np.vectorize(f)(x, y)    =>     out = np.empty(shape, np.asarray(f(x.flat[0], y.flat[0])).dtype)
                                for index in np.ndindex(shape):
                                    out[index] = f(x[index].item(), y[index].item())

The function must change nothing outside itself. So no one can tell how often it is called, or on which thread.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..codegen.flow.ir import AGES, written_in
from ..codegen.graph.dtypes import BOOL, DType
from ..codegen.graph.strided import Shape
from ..errors import Uncapturable
from ..lib.mapping import for_each_index, once
from ..numpy_api.creation import empty
from ..numpy_api.operands import as_array, is_array
from ..numpy_api.order import Order, inverse, kept_order
from ..numpy_api.releases import vectorize_tries_objects
from ..scoped import temporarily
from ..trace.array import Array
from ..trace.memory import is_supported
from ..trace.number import pin_all
from ..trace.region import THROUGH_POINTER
from .composites import Modelled
from .forms import are_numbers
from .meanings import Tracer, means_any
from .scalars import PYTHON_DTYPES, Exit, Variant, dtype_of, kind_of
from .subscripts import as_item
from .variants import collapsed

Call = Callable[..., Any]  # traces the user's function on the operands that are mapped over


class Step(Modelled):
    """Stands for a function that a frame within the region calls, and that is traced by `run(tracer, *args)`."""

    kind = object

    def __init__(self, run: Callable[..., Any]) -> None:
        self.run = run


@means_any(lambda target: type(target) is Step)
def _take_step(tracer: Tracer, step: Step, /, *args: Any) -> Any:
    return step.run(tracer, *args)


def _unsupported(what: str) -> Uncapturable:
    return Uncapturable(f"jitk does not compile this for {what}", "write the loop out")


class Mapping:
    """Has a method for each way to map a function over arrays. `name` is what NumPy's warnings call that function."""

    def __init__(self, tracer: Tracer, call: Call, name: str) -> None:
        self._tracer, self._region, self._name = tracer, tracer.region, name
        self._call = partial(call, tracer)

    def traced(self, way: Callable[..., Any], *args: Any) -> Any:
        region = self._region
        region.settle()  # so that every array from before is older than this
        age, changes, start = next(AGES), len(region.changes), len(region.block)
        result = self._tracer.call(once, [Step(lambda _: way(self, *args))], {})
        ages = [changed for changed in region.changes[changes:] if changed != THROUGH_POINTER]
        ages += [memory.age if memory.slot is None else -1 for memory in written_in(region.block[start:])]
        if min(ages, default=age) < age:
            raise _unsupported("a function that draws, or changes anything outside itself")
        return result

    # NumPy's functions

    def vectorize(self, operands: Sequence[Any], otypes: Sequence[DType] | None) -> Any:
        arrays = list(map(self._array, operands))
        shape = self._broadcast([array.layout.shape for array in arrays])
        order = kept_order(*map(np.empty_like, arrays))  # NumPy goes over copies of them

        def fill(*dtypes: DType) -> Any:
            outputs = [self._empty(shape, dtype, order) for dtype in dtypes]
            self._over_objects(operands, shape, order, partial(self._store_all, outputs))
            return tuple(outputs) if outputs[1:] else outputs[0]

        def fill_like(results: Any) -> Any:
            return fill(*(self._array(x).dtype for x in (results if type(results) is tuple else [results])))

        if otypes is not None:
            return fill(*otypes)
        self._require_some(shape)
        firsts = [self._tracer.get_item(array, (0,) * array.ndim) for array in arrays]
        if vectorize_tries_objects():
            firsts = [x if kind_of(x) else self._as_python(own) for x, own in zip(operands, firsts, strict=True)]
        return self._for_each_type(fill_like, self._call(*firsts))

    def frompyfunc(self, operands: Sequence[Any], count: int) -> Any:
        """Gives arrays of numbers, each with the type of the objects that NumPy would put in their place."""
        arrays = list(map(self._array, operands))
        shape, order = self._broadcast([array.layout.shape for array in arrays]), kept_order(*arrays)
        if not shape:
            raise _unsupported("single numbers")
        self._require_some(shape)
        first = self._call(*(self._as_python(self._tracer.get_item(array, (0,) * array.ndim)) for array in arrays))
        kinds = list(map(kind_of, self._each_of(first, count)))
        if None in kinds:
            raise _unsupported("results that are not all numbers of one type")
        outputs = [self._empty(shape, dtype_of(kind), order) for kind in filter(None, kinds)]
        self._over_objects(arrays, shape, order, partial(self._store_all, outputs))
        return tuple(zip(outputs, [kind in PYTHON_DTYPES for kind in kinds], strict=True))

    def by_signature(self, operands: Sequence[Any], otypes: Sequence[DType] | None, signature: str) -> Any:
        taken, given = ([re.findall(r"\w+", x) for x in side.split(")")[:-1]] for side in signature.split("->"))
        arrays, extents = list(map(self._array, operands)), dict[str, int]()
        leading = [self._before_core(*pair, extents) for pair in zip(arrays, taken, strict=True)]
        self._require_some(shape := self._broadcast(leading))
        wide = [np.broadcast_to(x, shape + x.layout.shape[len(own) :]) for x, own in zip(arrays, leading, strict=True)]

        def at(*index: Any) -> Any:
            return self._call(*(self._tracer.get_item(array, index) for array in wide))

        def fill_like(results: Any) -> Any:
            outputs, known = [], dict(extents)
            dtypes: Sequence[DType | None] = otypes or [None] * len(given)
            for result, names, dtype in zip(self._each_of(results, len(given)), given, dtypes, strict=True):
                if not (is_array(result) or (kind_of(result) and not names)):
                    raise _unsupported("results that are neither arrays nor numbers")
                if self._before_core(model := self._array(result), names, known):
                    raise Exit
                outputs.append(self._stack_of(model, shape, dtype))
            self._over(shape, lambda *index: self._store_all(outputs, index, at(*index)))
            return tuple(outputs) if outputs[1:] else outputs[0]

        return self._for_each_type(fill_like, at(*[0] * len(shape)))

    def along_axis(self, axis: Any, operand: Any) -> Any:
        array = self._array(operand)
        axis = np.lib.array_utils.normalize_axis_index(pin_all(axis), array.ndim)
        rows = array.transpose(*range(axis), *range(axis + 1, array.ndim), axis)
        self._require_some(shape := rows.layout.shape[:-1])

        def at(*index: Any) -> Any:
            return self._call(self._tracer.get_item(rows, (*index, ...)))

        def fill_like(first: Any) -> Any:
            stack = self._stack_of(self._array(first, takes_lists=True), shape, None)

            def store(index: tuple[Any, ...], result: Any) -> None:
                made = self._array(result, takes_lists=True).astype(stack.dtype, copy=False)
                self._tracer.set_item(stack, index, made if made.ndim else self._tracer.get_item(made, ()))

            self._over(shape, lambda *index: self._for_each_type(partial(store, index), at(*index)))
            axes = range(stack.ndim)
            return stack.transpose(*axes[:axis], *axes[len(shape) :], *axes[axis : len(shape)])

        return self._for_each_type(fill_like, at(*[0] * len(shape)))

    # Arrays

    def _array(self, value: Any, takes_lists: bool = False) -> Array:
        if not (is_array(value) or kind_of(value) or (takes_lists and type(value) in (tuple, list))):
            raise _unsupported(f"a {value.__class__.__name__}")
        array = self._region.in_rule(as_array, self._region.trace, value)
        if not is_supported(array.dtype):
            raise _unsupported(f"arrays of {array.dtype}")
        return self._region.trace.call(np.asarray, (array,), {})  # type: ignore[no-any-return]

    def _empty(self, shape: Shape, dtype: DType, order: Order = None) -> Array:
        if not is_supported(dtype):
            raise _unsupported(f"results of {dtype}")
        return self._region.in_rule(empty, self._region.trace, shape, dtype, order)

    def _stack_of(self, model: Array, shape: Shape, dtype: DType | None) -> Array:
        if not shape and model.ndim > 1:  # NumPy would keep the order of its axes
            raise _unsupported("a single call that gives a matrix")
        return self._empty(shape + model.layout.shape, model.dtype if dtype is None else dtype)

    def _broadcast(self, shapes: list[Shape]) -> Shape:
        one = self._array(False)
        return np.broadcast_arrays(*(np.broadcast_to(one, shape) for shape in shapes))[0].layout.shape  # type: ignore[attr-defined,no-any-return]

    def _before_core(self, array: Array, names: list[str], extents: dict[str, int]) -> Shape:
        """Gives the extents of the axes before the named ones. Each name must stand for one extent."""
        if (count := array.ndim - len(names)) < 0:
            raise Exit
        for name, extent in zip(names, array.layout.shape[count:], strict=True):
            self._region.assume_within(extent - extents.setdefault(name, extent), 0, 0)
        return array.layout.shape[:count]

    def _require_some(self, shape: Shape) -> None:
        for extent in shape:
            self._region.assume_within(extent, 1, 2**62)

    # Loops

    def _over(self, shape: Shape, step: Callable[..., Any]) -> None:
        if shape:
            extents = tuple(map(self._region.integer, shape))
            self._tracer.call(for_each_index, [extents, Step(lambda _, *index: step(*index))], {})
        else:
            step()

    def _over_objects(self, operands: Sequence[Any], shape: Shape, order: Order, store: Callable[..., Any]) -> None:
        """Calls the function on each element as a Python number, in the order of memory, as a ufunc does."""
        region, marker, axes = self._region, self._region.trace.runner.marker, order or range(len(shape))
        wide = [x if kind_of(x) else np.broadcast_to(x, shape) for x in operands]

        def step(*counters: Any) -> None:
            index = tuple(counters[at] for at in inverse(axes))
            items = [x if kind_of(x) else self._as_python(self._tracer.get_item(x, index)) for x in wide]
            for item in items if marker.is_on and marker.trapped() else ():  # comparing a NaN may set off the trap
                if (is_number := self._tracer.truth(self._tracer.operate(operator.eq, item, item))) is not True:
                    region.require(is_number or region.graph.const(False, BOOL))
            with temporarily(region, "ufunc_name", f"{self._name} (vectorized)"):
                results = self._call(*items)
            store(index, results)

        self._over(tuple(shape[axis] for axis in axes), step)

    def _as_python(self, number: Any) -> Any:
        return self._tracer.call(self._tracer.get_attribute(number, "item"), [], {})

    # Results

    def _for_each_type(self, function: Callable[[Any], Any], results: Any) -> Any:
        """Traces the function once for each dtype that the results may have."""
        results = collapsed(results)
        if type(results) is Variant:
            return self._tracer.for_each_option(partial(self._for_each_type, function), [results], False)
        if type(results) in (tuple, list) and Variant in map(type, results):
            kind = type(results)
            return self._tracer.for_each_option(lambda *x: self._for_each_type(function, kind(x)), results, False)
        return function(results)

    def _each_of(self, results: Any, count: int) -> tuple[Any, ...]:
        items = results if type(results) is tuple else (results,)
        if len(items) != count or (count == 1 and type(results) is tuple):
            raise Exit
        return items

    def _store_all(self, outputs: list[Array], index: tuple[Any, ...], results: Any) -> None:
        if type(results) is Variant and tuple in map(type, results.options):
            return self._tracer.for_each_option(partial(self._store_all, outputs, index), [results], False)  # type: ignore[no-any-return]
        for output, result in zip(outputs, self._each_of(results, len(outputs)), strict=True):
            if type(result) is Variant and are_numbers(result):  # a selection suits lanes better than a branch
                result = self._tracer.for_each_option(partial(as_item, self._region, output), [result], True)
            self._tracer.set_item(output, index, result)
        return None
