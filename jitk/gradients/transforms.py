"""Defines `grad`, `value_and_grad`, `jacobian`, `hessian` and `jvp`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from .. import trees
from ..backend.host import Interpreter
from ..capture.proxy import unproxied
from ..capture.wrappers import Inlined, Intrinsic, Transform
from ..codegen.graph import ops
from ..codegen.graph.nodes import Node, viewed
from ..codegen.graph.sizes import hint
from ..codegen.graph.strided import Shape
from ..codegen.procedure.records import changes_of
from ..dispatch.traced import TracedCall
from ..function import Jitted, Options
from ..numpy_api.creation import iota
from ..numpy_api.operands import as_array, assign, copy_of, is_array, value_of
from ..numpy_api.order import inverse, kept_order
from ..numpy_api.registry import rule
from ..trace.called import Held
from ..trace.memory import component
from ..trace.number import is_scalar, pin_all
from ..trace.stages import Escaped
from ..trace.trace import Policy, Trace
from ..trace.values import new_array, parts
from .forward import Forward
from .reverse import Reverse
from .sweep import Differentiated, at_depth, taped

Argnums = int | tuple[int, ...]

# The columns of a Jacobian by so few separate numbers are swept one by one, which leaves out all that is zero.
_MOST_SEPARATE_COLUMNS, _MOST_SEPARATE_NODES = 16, 6000


class _Variable:
    """Holds a differentiated array, and the copy of it that the function is given."""

    def __init__(self, watch: Differentiated, given: Any, number: int) -> None:
        trace = watch.tape.trace
        self.given = as_array(trace, given) if is_array(given) or is_scalar(given) else None
        if self.given is None or self.given.dtype.kind != "f":
            kind = given.__class__.__name__ if self.given is None else self.given.dtype
            raise TypeError(f"only real floats can be differentiated, but argument {pin_all(number)} holds {kind}")
        array, self.order = self.given, kept_order(self.given)
        self.dtype, self.is_scalar = component(array.dtype), is_scalar(given) or array.is_scalar
        self.node = watch.variable(self.laid_out(array, self.dtype))
        self.copy = new_array(trace, self.node, self.dtype, array.layout.shape, self.order, self.is_scalar)
        self.copy.is_writeable = array.is_writeable

    def laid_out(self, array: Any, dtype: Any) -> Node:
        return parts(value_of(array.tracer, array, dtype, array.layout.shape, self.order))[0]

    def write_back(self) -> None:
        if self.copy.storage.is_written:
            assign(self.given, self.copy)

    def shaped(self, derivative: Any, before: Shape) -> Any:
        derivative = derivative.reshape(before + self.node.shape)
        if self.order:
            derivative = derivative.transpose(*range(len(before)), *(len(before) + a for a in inverse(self.order)))
        return copy_of(derivative, self.dtype, None if before else self.order, self.is_scalar and not before)


class _Call:
    """Stands for a call of a function, with variables for some of its arguments."""

    def __init__(self, watch: Differentiated, args: Sequence[Any], numbers: Sequence[int]) -> None:
        self.watch, self.trace, self.args = watch, watch.tape.trace, list(args)
        trees.leaves([args[number] for number in numbers])  # refuses a structure that contains itself
        self.trees = {
            n: trees.mapped(lambda leaf, n=n: None if leaf is None else _Variable(watch, leaf, n), args[n])  # type: ignore[misc]
            for n in dict.fromkeys(numbers)
        }
        self.variables: list[_Variable] = list(filter(None, trees.leaves(self.trees).values()))
        for number, tree in self.trees.items():
            self.args[number] = self.mapped(lambda variable: variable and variable.copy, tree)

    def mapped(self, function: Callable[[Any], Any], tree: Any) -> Any:
        return trees.mapped(function, tree, self.trace.capture.adopt)

    def run(self, function: Any, kwargs: dict[str, Any]) -> Any:
        """Calls the function, and gives its value and that value's structure with a `Held` for each array or number."""
        tape = self.watch.tape
        with tape.watching(self.watch):
            value = function(*self.args, **kwargs)
            if tape.failure:
                raise tape.failure
            for leaf in filter(is_array, trees.leaves(value).values()):
                leaf.storage  # noqa: B018 - works out a selection or a sorted array
            with at_depth(self.trace, 1):
                held = trees.mapped(
                    lambda x: Held(as_array(self.trace, x)) if is_array(x) or is_scalar(x) else x, value
                )
        for variable in self.variables:
            variable.write_back()
        return value, held


@contextmanager
def _differentiating(trace: Trace) -> Iterator[Differentiated]:
    trace.is_transformed = True
    with taped(trace) as tape:
        try:
            yield Differentiated(tape)
        except Escaped:
            raise MemoryError("unable to allocate what the derivative of a loop has to keep") from None


def _without_compiler(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs a call without the compiler: the graph is made as ever, and NumPy runs it."""
    return TracedCall(function, args, kwargs, Interpreter(), Policy()).run()


class Derivative(Transform):
    """Stands for a derivative of a function. Its settings are its kind and `argnums`."""

    def untraced(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return _without_compiler(self, args, kwargs)

    def traced(self, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kind, argnums = self.settings
        numbers = [argnums] if type(argnums) is int else argnums
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise TypeError(f"argnums={argnums} is out of range for {len(args)} positional arguments")
        with _differentiating(trace) as watch:
            call = _Call(watch, args, numbers := [number % len(args) for number in numbers])
            value, held = call.run(self.__wrapped__, kwargs)
            outputs = self._checked(value, held)
            with at_depth(trace, 1):
                columns = sum(hint(variable.node.size) for variable in call.variables)
                is_tall = kind == "jacobian" and 0 < columns <= sum(hint(x.nodes[0].size) for x in outputs)
                blocks = (_by_columns if is_tall else _by_rows)(call, outputs)
                watch.vouch_for(blocks.values())
            variables = call.trees[numbers[0]] if type(argnums) is int else tuple(map(call.trees.get, numbers))
            derivative = call.mapped(lambda y: call.mapped(lambda x: x and blocks[y, x], variables), held)
        return (value, derivative) if kind == "value_and_grad" else derivative

    def _checked(self, value: Any, held: Any) -> list[Held]:
        kind, outputs = self.settings[0], list(trees.leaves(held).values())
        if kind != "jacobian" and not (type(held) is Held and not held.shape):
            found = f"an array of shape {value.shape}" if is_array(value) else f"a {value.__class__.__name__}"
            raise TypeError(f"{kind} needs a function that returns a scalar, not {found}; sum it, or use jacobian")
        for output in outputs:
            if type(output) is not Held or output.dtype.kind != "f":
                found = str(output.dtype) if type(output) is Held else output.__class__.__name__
                raise TypeError(f"{kind} needs a function that returns real floats, not {found}")
        return outputs


def _by_rows(call: _Call, outputs: list[Held]) -> dict[tuple[Held, _Variable], Any]:
    blocks: dict[tuple[Held, _Variable], Any] = {}
    for output in outputs:
        (end,), batch = output.nodes, (output.nodes[0].size,) if output.shape else ()
        rows, sweep = iota(call.trace, end.size), Reverse(call.watch, output.nodes, batch)
        sweep.add(end, lambda: (rows[:, None] == rows).reshape(batch + end.shape) if batch else 1.0)  # noqa: B023
        sweep.run()
        blocks |= {(output, x): x.shaped(sweep.of(x.node), output.shape) for x in call.variables}
    return blocks


def _by_columns(call: _Call, outputs: list[Held]) -> dict[tuple[Held, _Variable], Any]:
    trace, ends = call.trace, [output.nodes[0] for output in outputs]
    *starts, count = accumulate((variable.node.size for variable in call.variables), initial=0)
    if _are_separate(call, sweep := Forward(call.watch, ends, (count,)), count):
        sweeps = [_one_column(call, ends, x, at) for x in call.variables for at in range(x.node.size)]
        whole = [np.stack([own.value(own.of(end)) for own in sweeps], -1) for end in ends]
    else:
        seeds = {}
        for start, x in zip(starts, call.variables, strict=True):
            ones = iota(trace, count)[:, None] == iota(trace, x.node.size) + start
            seeds[x.node] = Held(ones.astype(changes_of(x.dtype)).reshape((count, *x.node.shape))).nodes[0]
        sweep.run(seeds)
        whole = [np.moveaxis(sweep.value(sweep.of(end)), 0, -1) for end in ends]
    return {
        (output, x): x.shaped(columns[..., start : start + x.node.size], output.shape)
        for output, columns in zip(outputs, whole, strict=True)
        for start, x in zip(starts, call.variables, strict=True)
    }


def _are_separate(call: _Call, sweep: Forward, count: int) -> bool:
    """Says whether the function takes its variables apart into numbers, and is all in one graph."""
    nodes = [entry for entry in sweep.entries if isinstance(entry, Node)]
    if (
        len(nodes) < len(sweep.entries)
        or hint(count) * len(nodes) > _MOST_SEPARATE_NODES
        or count > _MOST_SEPARATE_COLUMNS
    ):
        return False
    vectors = {variable.node for variable in call.variables if variable.node.size != 1}
    readers = [node for node in nodes if not vectors.isdisjoint(node.operands)]
    return all(node.op is ops.VIEW and not any(viewed(node)[1].strides) for node in readers)


def _one_column(call: _Call, ends: list[Node], variable: _Variable, position: int) -> Forward:
    graph, node = call.trace.graph, variable.node
    seed = graph.stack([graph.const(at == position, changes_of(node.dtype)) for at in range(node.size)], 0)
    (sweep := Forward(call.watch, ends, ())).run({node: graph.reshape(seed, node.shape)})
    return sweep


def _derivative(kind: str, function: Any, argnums: Any, owner: Trace | None = None) -> Derivative:
    numbers = argnums if isinstance(argnums, tuple | list) else (argnums,)
    if not callable(function) or not all(type(number) is int for number in numbers):
        raise TypeError(f"{kind} takes a function, and an int or a tuple of ints as argnums")
    if kind == "hessian":
        kind, function = "jacobian", _derivative("jacobian", function, argnums, owner)
    return Derivative(function, (kind, argnums if type(argnums) is int else tuple(argnums)), owner)


def options_of(function: Any) -> Options:
    return function.options if isinstance(getattr(function, "options", None), Options) else Options()


def innermost(function: Any) -> Any:
    """Gives the user's own function, under any proxies, transforms and decorators."""
    while hasattr(function := unproxied(function), "__wrapped__"):
        function = function.__wrapped__
    return function


def grad(f: Callable[..., Any], argnums: Argnums = 0) -> Jitted[..., Any]:
    """Makes a function that gives the gradient of the scalar `f`, in the structure of the arguments at `argnums`."""
    return Jitted(_derivative("grad", f, argnums), options_of(f))


def value_and_grad(f: Callable[..., Any], argnums: Argnums = 0) -> Jitted[..., Any]:
    """Makes a function that gives both `f` and its gradient, from one pass."""
    return Jitted(_derivative("value_and_grad", f, argnums), options_of(f))


def jacobian(f: Callable[..., Any], argnums: Argnums = 0) -> Jitted[..., Any]:
    """Makes a function that gives each result's derivative by each argument, with the result's axes first."""
    return Jitted(_derivative("jacobian", f, argnums), options_of(f))


def hessian(f: Callable[..., Any], argnums: Argnums = 0) -> Jitted[..., Any]:
    """Makes a function that gives the Hessian of `f`, which is the Jacobian of its Jacobian."""
    return Jitted(_derivative("hessian", f, argnums), options_of(f))


@rule(grad, value_and_grad, jacobian, hessian, makes_arrays=True, takes_function=True)
def _within_a_trace(transform: Any, trace: Trace, f: Any, argnums: Any = 0) -> Derivative:
    return _derivative(transform.__name__, f, pin_all(argnums), trace)


class _Pushforward(Intrinsic):
    __name__ = "jvp"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _without_compiler(self, args, kwargs)

    def traced(self, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function, primals, tangents = inspect.signature(jvp.__call__).bind(*args, **kwargs).args
        if not all(isinstance(x, tuple | list) for x in (primals, tangents)) or len(primals) != len(tangents):
            raise TypeError("jvp takes two tuples, of primals and of tangents, with one item for each argument")
        with _differentiating(trace) as watch:
            call = _Call(watch, primals, [number for number, tangent in enumerate(tangents) if tangent is not None])
            with at_depth(trace, 1):
                seeds = dict(seed for number in call.trees for seed in self._seeds(call, number, tangents[number]))
            value, held = call.run(function, {})
            ends = [node for output in trees.leaves(held).values() if type(output) is Held for node in output.nodes]
            with at_depth(trace, 1):
                (sweep := Forward(watch, ends, ())).run(seeds)
                tangents = call.mapped(lambda y: self._tangent(sweep, y) if type(y) is Held else None, held)
                watch.vouch_for(filter(is_array, trees.leaves(tangents).values()))
                return value, tangents

    def _seeds(self, call: _Call, number: int, tangents: Any) -> Iterator[tuple[Node, Node]]:
        mismatch = TypeError(f"the tangent of argument {number} does not have that argument's structure")
        for path, variable, given in trees.side_by_side(call.trees[number], tangents, mismatch):
            if variable is None or given is None:
                continue
            if type(variable) is not _Variable:
                raise mismatch
            tangent, place = as_array(call.trace, given), f"argument {number}{trees.spelled(path)}"
            if tangent.dtype.kind == "c":
                raise TypeError(f"the tangent of {place} is complex")
            if tangent.shape != variable.copy.shape:
                shapes = [tuple(map(hint, x.shape)) for x in (variable.copy, tangent)]
                raise ValueError(f"{place} has the shape {shapes[0]}, but its tangent has {shapes[1]}")
            yield variable.node, call.watch.tape.marked(variable.laid_out(tangent, changes_of(variable.dtype)))

    def _tangent(self, sweep: Forward, output: Held) -> Any:
        tangent = output.like(sweep.trace, map(sweep.of, output.nodes))
        return copy_of(tangent, is_scalar=not output.shape)


@lru_cache(maxsize=256)
def _pushforward_of(code: Any, options: Options) -> Jitted[..., Any]:
    """Gives one jitted `jvp` per code object, so that a lambda made anew for each call still finds its replays."""
    return Jitted(_Pushforward(), options)


class _Jvp(Inlined):
    """Gives the value of `f` at the primals and its derivative along the tangents, as `jvp(f, primals, tangents)`."""

    __name__ = "jvp"

    def __init__(self) -> None:
        self.__wrapped__ = _Pushforward()

    def __call__(self, f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
        inner = innermost(getattr(f, "func", f))
        return _pushforward_of(getattr(inner, "__code__", None), options_of(f))(f, primals, tangents)  # type: ignore[no-any-return]

    def __reduce__(self) -> str:
        return "jvp"


jvp = _Jvp()
