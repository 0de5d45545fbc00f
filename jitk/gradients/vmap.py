"""Defines `vmap`. It traces the function on the first example, and a sweep then does the same to all of them at once.

Where that could differ from a loop over them, because Python has looked at a value or has had an effect, the other
examples follow the first one by one.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np

from .. import trees
from ..capture.direct import free_axis_of
from ..capture.invocation import leaves, mapped
from ..capture.wrappers import Transform
from ..codegen.graph import ops
from ..codegen.graph.batching import Operand
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import hint
from ..errors import Cause, UnsupportedError
from ..function import Jitted
from ..numpy_api.checks import require_none
from ..numpy_api.operands import as_array, assign, copy_of, is_array
from ..numpy_api.registry import LEFT_TO_NUMPY, left_to_numpy, rule
from ..trace.called import Called, Held
from ..trace.memory import SERIALS, Storage
from ..trace.number import is_scalar, pin_all
from ..trace.procedures import Looped
from ..trace.stages import Escaped
from ..trace.tape import Step, Tape, Watch
from ..trace.trace import Trace
from . import loops
from .forward import Carrying
from .rules import broadcasting, on_stacks, rule_for
from .sweep import at_depth, taped
from .transforms import innermost, options_of

_MOST_UNROLLED = 32  # examples that go one by one, before Python takes them
_ONE_BY_ONE = "vmap takes its examples one by one, since {}"
_MAY_HANDLE = "a handler may catch an error that only some of them raise"


class _Leaf(NamedTuple):
    value: Any
    axis: int | None
    name: str


def _with_axes(tree: Any, axes: Any, name: str, what: str) -> Iterator[_Leaf]:
    """Yields each leaf with its axis. `axes` has the tree's structure, down to where one entry serves all below it."""
    mismatch = ValueError(f"{what} does not have the structure of {name}")
    for above, part, axis in trees.side_by_side(tree, axes, mismatch):
        if axis is not None and not isinstance(axis, int):
            raise mismatch
        for path, leaf in trees.leaves(part, above).items():
            yield _Leaf(leaf, pin_all(axis), name + trees.spelled(path))


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | int | float | complex)


class _Arguments:
    """Holds a call's arguments with the axes to map over. It works on real arrays and on stand-ins alike."""

    def __init__(self, function: Any, args: tuple[Any, ...], in_axes: Any) -> None:
        if type(in_axes) is tuple and len(in_axes) != len(args):
            raise ValueError(f"in_axes has {len(in_axes)} entries, for {len(args)} positional arguments")
        self.args, self.axes = args, in_axes if type(in_axes) is tuple else (in_axes,) * len(args)
        inner = innermost(function)
        code = getattr(inner, "__code__", None)
        names = dict(enumerate(code.co_varnames[inspect.ismethod(inner) : code.co_argcount] if code else ()))
        self.leaves = [
            self._checked(leaf)
            for n, (arg, axes) in enumerate(zip(args, self.axes, strict=True))
            for leaf in _with_axes(arg, axes, f"argument {n}" + f", {names.get(n)}" * (n in names), "in_axes")
        ]
        self.mapped = [leaf for leaf in self.leaves if leaf.axis is not None]
        if not self.mapped:
            raise ValueError("vmap needs an array to map over, and in_axes names none")
        first, *others = self.mapped
        self.count = first.value.shape[first.axis]
        for leaf in others:
            if (count := leaf.value.shape[leaf.axis]) != self.count:
                raise ValueError(
                    f"vmap got unequal lengths: {hint(count)} for {leaf.name}, but {hint(self.count)} for {first.name}"
                )

    def _checked(self, leaf: _Leaf) -> _Leaf:
        if leaf.axis is None or not (_is_numeric(leaf.value) or hasattr(leaf.value, "shape")):
            return leaf._replace(axis=None)
        if not -(ndim := len(getattr(leaf.value, "shape", ()))) <= leaf.axis < ndim:
            raise ValueError(f"vmap cannot map {leaf.name}, since it has no axis {leaf.axis}; give it None in in_axes")
        return leaf._replace(axis=leaf.axis % ndim)

    def rebuilt(self, replacement: Callable[[_Leaf], Any], adopt: Callable[[Any], Any]) -> list[Any]:
        """Gives the arguments with their leaves replaced. One with nothing to replace is passed as it is."""
        made, own = [], iter(self.leaves)
        for arg in self.args:
            pairs = [(leaf.value, replacement(leaf)) for _, leaf in zip(trees.leaves(arg), own, strict=False)]
            new = iter(new for _, new in pairs)
            made.append(arg if all(a is b for a, b in pairs) else trees.mapped(lambda _: next(new), arg, adopt))  # noqa: B023
        return made

    def one_by_one(self, function: Any, kwargs: dict[str, Any], first: int, adopt: Callable[[Any], Any]) -> list[Any]:
        shared = [leaf for leaf in self.leaves if leaf.axis is None and isinstance(leaf.value, np.ndarray)]
        locked = {id(leaf.value): _read_only(leaf.value) for leaf in shared}

        def at(number: int, leaf: _Leaf) -> Any:
            if leaf.axis is None:
                return locked.get(id(leaf.value), leaf.value)
            return leaf.value[(*[slice(None)] * leaf.axis, number)]

        try:
            return [function(*self.rebuilt(partial(at, n), adopt), **kwargs) for n in range(first, self.count)]
        except ValueError as error:
            if "read-only" not in str(error) or not shared:
                raise
            raise _shared_write(" or ".join(leaf.name for leaf in shared)) from error


def _read_only(array: Any) -> Any:
    return array.viewed(array.layout, is_writeable=False) if is_array(array) else np.broadcast_to(array, array.shape)


def _shared_write(name: str) -> ValueError:
    return ValueError(f"the function writes to {name}, which vmap does not map, so all examples share it")


def _stacked(results: list[Any], out_axes: Any, adopt: Callable[[Any], Any]) -> Any:
    if not results:
        raise ValueError("vmap has no example to run the function on")
    columns = iter(zip(*(_with_axes(result, out_axes, "the result", "out_axes") for result in results), strict=True))

    def stack(_: Any) -> Any:
        column = next(columns)
        is_mapped = column[0].axis is not None and _is_numeric(column[0].value)
        return np.stack([leaf.value for leaf in column], column[0].axis) if is_mapped else column[0].value

    return trees.mapped(stack, results[0], adopt)


class _Varying(Watch):
    def __init__(self, tape: Tape, arguments: _Arguments) -> None:
        super().__init__(tape)
        self.obstacle: Cause | None = None  # to doing all examples at once
        self._since = next(SERIALS)
        self._shared = {x.value.storage: x.name for x in arguments.leaves if x.axis is None and is_array(x.value)}

    def object_to(self, reason: str) -> None:
        self.obstacle = self.obstacle or self.tape.trace.cause(_ONE_BY_ONE.format(reason))

    def note_step(self, step: Step) -> None:
        super().note_step(step)
        if isinstance(step, Called) and free_axis_of(step.function) is not None:
            self.object_to(f"the length of what {step.name} gives depends on the example")
        if isinstance(step, Called) and self.tape.differentiates and not _batched_call(step.function):
            self.object_to(f"{step.name} takes no batch")

    def note_escape(self, is_looking: bool) -> None:
        self.tape.trace.capture.note_branch()  # in a region, examples can go different ways
        self.object_to("Python takes a value that differs between them")

    def note_effect(self, name: str) -> None:
        self.object_to(f"it calls {name}")

    def note_write(self, storage: Storage) -> None:
        if storage in self._shared:
            self.tape.trace.raised = _shared_write(self._shared[storage])
            raise self.tape.trace.raised
        if storage.serial < self._since or not storage.is_private:
            self.object_to("it writes to an array that they share")


@cache
def _for_each(function: Any) -> Callable[..., Any]:
    def each(marks: tuple[bool, ...], names: tuple[str, ...], *args: Any) -> Any:
        """Calls the function along the first axis of the marked arguments. The last arguments go by these names."""
        count, results = next(len(x) for x, is_mapped in zip(leaves(args), marks, strict=True) if is_mapped), []
        for number in range(count):
            own = iter(marks)
            given = mapped(lambda x: x[number] if next(own) else x, args)  # noqa: B023
            split = len(given) - len(names)
            results.append(function(*given[:split], **dict(zip(names, given[split:], strict=True))))
        return _stacked(results, 0, lambda made: made)

    return left_to_numpy(each, f"{getattr(function, '__name__', 'call')} for each example")


def _batched_call(function: Any) -> Callable[..., Any] | None:
    if type(function) is np.ufunc and not function.signature:
        return broadcasting
    if inspect.isfunction(function) and function in LEFT_TO_NUMPY and function.__name__.endswith(("sort", "partition")):
        return on_stacks
    return found.batched if (found := rule_for(function)) else None


class _Batch(Carrying):
    def _operand(self, node: Node) -> Operand:
        return Operand(self.of(node)) if node in self.values else Operand(self.tape.recalled(node), False)

    def through_node(self, node: Node) -> None:
        if node.op is ops.CHECK:
            require_none(self.trace, self.value(self.values[node.operands[0]]), self.tape.failures[node])
        else:
            self.give(node, self.batcher.applied(node, list(map(self._operand, node.operands))))

    def is_mapped(self, held: Any) -> bool:
        return type(held) is Held and any(node in self.values for node in held.nodes)

    def array(self, held: Held) -> Any:
        nodes = [self.batcher.spread(self._operand(node), held.shape) for node in held.nodes]
        return held.like(self.trace, nodes, self.batch)

    def through_call(self, call: Called) -> None:
        given = (*call.args, *call.kwargs.values())
        batched = _batched_call(call.function)
        if any(
            type(x) is list or (type(x) is not Held and Held in map(type, leaves(x))) or type(x) is np.ndarray
            for x in given
        ):
            batched = None

        def array(held: Any) -> Any:
            if type(held) is not Held:
                return held
            return self.array(held) if self.is_mapped(held) else held.array(self.trace)[(None,) * bool(batched)]

        arrays = mapped(array, given)
        with at_depth(self.trace, 0):
            if batched:
                named = dict(zip(call.kwargs, arrays[len(call.args) :], strict=True))
                result = batched(partial(_called, self.trace, call.function), *arrays[: len(call.args)], **named)
            else:
                marks = tuple(map(self.is_mapped, leaves(given)))
                result = self.trace.call(_for_each(call.function), (marks, tuple(call.kwargs), *arrays), {})
        for held, own in zip(trees.leaves(call.result).values(), trees.leaves(result).values(), strict=True):
            if type(held) is Held:
                whole = np.broadcast_to(own, self.batch + held.shape).astype(held.dtype)
                for node, value in zip(held.nodes, Held(as_array(self.trace, whole)).nodes, strict=True):
                    self.give(node, value)

    def through_loop(self, loop: Looped) -> None:
        contents = {memory: self.values.get(node, node) for memory, node in loop.before.items()}
        batched = {memory for memory, node in loop.before.items() if node in self.values}
        for memory, node in loops.run(self, loop, loop.procedure, contents, batched, loop.after.keys()).items():
            self.give(loop.after[memory], node)


def _called(trace: Trace, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return trace.call(function, args, kwargs)


class Mapped(Transform):
    """Stands for a function under `vmap`. Its settings are `in_axes` and `out_axes`."""

    @cached_property
    def _one(self) -> Any:
        return self.__wrapped__ if isinstance(self.__wrapped__, Jitted) else Jitted(self.__wrapped__)

    def untraced(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        results = _Arguments(self.__wrapped__, args, self.settings[0]).one_by_one(self._one, kwargs, 0, lambda x: x)
        return _stacked(results, self.settings[1], lambda x: x)

    def traced(self, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function, (in_axes, out_axes), adopt = self.__wrapped__, self.settings, trace.capture.adopt
        with at_depth(trace, 1):
            arguments = _Arguments(function, args, in_axes)
        with taped(trace) as tape:
            call = _Call(_Varying(tape, arguments), arguments)
            first = call.run(function, kwargs)
            if not (cause := call.watch.obstacle):
                try:
                    with at_depth(trace, 1):
                        return call.for_all(out_axes)
                except Escaped as escape:
                    cause = trace.cause(str(escape))
                except Exception as error:
                    if not trace.capture.may_catch or isinstance(error, UnsupportedError):
                        raise
                    trace.raised, cause = None, trace.cause(_ONE_BY_ONE.format(_MAY_HANDLE))
                    trace.stop_replay(cause.reason)
        call.write_back_first()
        if hint(arguments.count) > _MOST_UNROLLED and not (trace.tape or trace.must_compile):
            trace.give_up(cause.reason, cause.remedy)
        others = arguments.one_by_one(function, kwargs, 1, adopt)
        return _stacked([first, *others][: int(arguments.count)], out_axes, adopt)


class _Call:
    """Stands for a call of the function on a copy of the first example."""

    def __init__(self, watch: _Varying, arguments: _Arguments) -> None:
        self.watch, self.trace, self.arguments = watch, watch.tape.trace, arguments
        self.seeds: dict[Node, Node] = {}
        self.examples: list[tuple[_Leaf, Any]] = []
        self.finals: list[tuple[_Leaf, Held]] = []  # of those that the function wrote

    def _example(self, leaf: _Leaf) -> Any:
        if leaf.axis is None:
            return leaf.value
        trace, marked = self.trace, self.watch.tape.marked
        whole: Any = np.moveaxis(cast(Any, as_array(trace, leaf.value)), leaf.axis, 0)
        first = Held(whole[0] if self.arguments.count else whole.sum(0, whole.dtype))  # zeros, if there is no example
        first.nodes, first.is_scalar = tuple(map(marked, first.nodes)), not first.shape
        self.watch.nodes.update(first.nodes)
        self.seeds |= zip(first.nodes, map(marked, Held(whole).nodes), strict=True)
        self.examples.append((leaf, example := first.array(trace)))
        example.is_writeable = not is_array(leaf.value) or leaf.value.is_writeable
        return example

    def run(self, function: Any, kwargs: dict[str, Any]) -> Any:
        trace, watch = self.trace, self.watch
        with watch.tape.watching(watch):
            with at_depth(trace, 1):
                args = self.arguments.rebuilt(self._example, trace.capture.adopt)
            had_changes = trace.capture.stores.has_changes()
            self.result = result = function(*args, **kwargs)
            if trace.capture.stores.has_changes() and not had_changes:
                watch.object_to("it stores something outside itself")
            for leaf in filter(is_array, trees.leaves(result).values()):
                leaf.storage  # noqa: B018 - works out a selection or a sorted array
            for _, example in self.examples:
                trace.segment.contents(example.storage)  # the caller goes on to use it
            if trace.capture.may_catch and not trace.script.is_replayable:  # as after any error that was caught
                watch.object_to(_MAY_HANDLE)
            if not trace.is_recording:
                watch.object_to("NumPy has taken over")
            if not watch.obstacle:
                with at_depth(trace, 1):
                    self.held = trees.mapped(
                        lambda x: Held(as_array(trace, x)) if is_array(x) or is_scalar(x) else x, result
                    )
                    self.finals = [(leaf, Held(x)) for leaf, x in self.examples if x.storage.is_written]
        for leaf in (leaf for leaf, example in self.examples if example.storage.is_written):
            if any(
                x is not leaf and is_array(x.value) and x.value.storage is leaf.value.storage
                for x in self.arguments.leaves
            ):
                raise ValueError(f"the function writes to {leaf.name}, which shares memory with another argument")
        return result

    def write_back_first(self) -> None:
        for leaf, example in self.examples:
            if example.storage.is_written:
                leaf.value[(*[slice(None)] * (leaf.axis or 0), 0)] = example

    def for_all(self, out_axes: Any) -> Any:
        trace, watch, count = self.trace, self.watch, self.arguments.count
        outputs = list(_with_axes(self.held, out_axes, "the result", "out_axes"))
        held = [*(leaf.value for leaf in outputs if type(leaf.value) is Held), *(final for _, final in self.finals)]
        entries = watch.tape.history[watch.start :]
        may_raise = [x for x in entries if isinstance(x, Node) and x.op is ops.CHECK]
        may_raise += [node for x in entries if not isinstance(x, Node) for node in x.results]
        sweep = _Batch(watch, [*(node for own in held for node in own.nodes), *may_raise], (count,))
        sweep.run(self.seeds)
        results = iter(
            [self._placed(sweep, *pair) for pair in zip(outputs, trees.leaves(self.result).values(), strict=True)]
        )
        for leaf, final in [(leaf, sweep.array(final)) for leaf, final in self.finals]:
            assign(np.moveaxis(leaf.value, leaf.axis or 0, 0), final)
        trace.is_transformed = True
        return trees.mapped(lambda _: next(results), self.held, trace.capture.adopt)

    def _placed(self, sweep: _Batch, leaf: _Leaf, first: Any) -> Any:
        if leaf.axis is None and sweep.is_mapped(leaf.value):
            raise ValueError(f"out_axes is None for {leaf.name}, but that differs between the examples")
        if leaf.axis is None or type(leaf.value) is not Held:
            return first
        return copy_of(np.moveaxis(sweep.array(leaf.value), 0, leaf.axis))


def _mapped(function: Any, in_axes: Any, out_axes: Any, owner: Trace | None = None) -> Mapped:
    axes = trees.leaves((in_axes, out_axes)).values()
    if not callable(function) or not all(axis is None or axis.__class__ is int for axis in axes):
        raise TypeError("vmap takes a function, and for in_axes and out_axes an int, None, or a structure of those")
    return Mapped(function, (tuple(in_axes) if type(in_axes) is list else in_axes, out_axes), owner)


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Jitted[..., Any]:
    """Maps `f` over the examples along an axis of its arguments, and stacks the results. Keywords are not mapped."""
    return Jitted(_mapped(f, in_axes, out_axes), options_of(f))


@rule(vmap, makes_arrays=True)
def _within_a_trace(trace: Trace, f: Any, in_axes: Any = 0, out_axes: Any = 0) -> Mapped:
    return _mapped(f, pin_all(in_axes), pin_all(out_axes), trace)
