"""`grad`, `value_and_grad` and `jacobian`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import trees
from ..backend.host import Interpreter
from ..capture.objects import Intrinsic
from ..codegen.graph import ops
from ..codegen.graph.nodes import Node
from ..dispatch.traced import TracedCall
from ..function import Jitted
from ..numpy_api.creation import iota
from ..numpy_api.operands import as_array, assign, copy_of, is_array, value_of
from ..numpy_api.order import inverse, kept_order
from ..numpy_api.registry import rule
from ..trace.memory import component
from ..trace.number import is_scalar, pin_all
from ..trace.tape import Tape
from ..trace.trace import Policy, Trace
from ..trace.values import new_array, parts
from .reverse import Sweep

Argnums = int | tuple[int, ...]


class _Variable:
    """A differentiated array, and the copy of it that the function is given."""

    def __init__(self, trace: Trace, given: Any, number: int) -> None:
        self.given = as_array(trace, given) if is_array(given) or is_scalar(given) else None
        if self.given is None or self.given.dtype.kind != "f":
            kind = given.__class__.__name__ if self.given is None else self.given.dtype
            raise TypeError(f"only real floats can be differentiated, but argument {pin_all(number)} holds {kind}")
        array, self.order = self.given, kept_order(self.given)
        self.dtype, self.is_scalar = component(array.dtype), is_scalar(given) or array.is_scalar
        (value,) = parts(value_of(trace, array, self.dtype, array.layout.shape, self.order))
        self.node = trace.graph.add(
            ops.VARIABLE, (value,), (trace.ledger.flushes, len(trace.graph.nodes)), self.dtype, value.shape
        )
        self.copy = new_array(trace, self.node, self.dtype, array.layout.shape, self.order, self.is_scalar)
        self.copy.is_writeable = array.is_writeable

    def write_back(self) -> None:
        if self.copy.storage.is_written:
            assign(self.given, self.copy)

    def shaped(self, gradient: Any, batch: tuple[int, ...]) -> Any:
        gradient = gradient.reshape(batch + self.node.shape)
        if self.order:
            gradient = gradient.transpose(*range(len(batch)), *(len(batch) + axis for axis in inverse(self.order)))
        return copy_of(gradient, self.dtype, None if batch else self.order, self.is_scalar and not batch)


class Derivative(Intrinsic):
    __wrapped__: Callable[..., Any]

    def __init__(self, kind: str, function: Callable[..., Any], argnums: Argnums, owner: Trace | None = None) -> None:
        numbers = argnums if isinstance(argnums, tuple | list) else (argnums,)
        if not callable(function) or not all(type(number) is int for number in numbers):
            raise TypeError(f"{kind} takes a function, and an int or a tuple of ints as argnums")
        self.kind, self.argnums, self.numbers = kind, argnums, numbers
        self.owner = owner  # the trace within which it was made, whose stand-in the function then is
        if owner is None:
            functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Without the compiler: the graph is made as ever, and NumPy runs it."""
        if self.owner and self.owner.is_recording:
            return self.traced(self.owner, args, kwargs)
        if self.owner:
            args, function = self.owner.capture.leave((args, self.__wrapped__))
            return Derivative(self.kind, function, self.argnums)(*args, **kwargs)
        return TracedCall(self, args, kwargs, Interpreter(), Policy()).run()

    def traced(self, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function = self.__wrapped__ if self.owner is trace else trace.capture.enter_fixed(self.__wrapped__)
        outer, tape = trace.tape, trace.tape or Tape(trace)
        trace.tape, trace.has_gradients = tape, True
        try:
            arguments, variables = self._with_variables(trace, args)
            value = function(*arguments.values(), **kwargs)
            if tape.failure:
                raise tape.failure
            derivative = _mapped(trace, lambda output: self._of(trace, tape, output, variables), self._checked(value))
            for variable in trees.leaves(variables).values():
                if variable is not None:
                    variable.write_back()
        finally:
            trace.tape = outer
        return (value, derivative) if self.kind == "value_and_grad" else derivative

    def _with_variables(self, trace: Trace, args: tuple[Any, ...]) -> tuple[dict[int, Any], Any]:
        if not all(-len(args) <= number < len(args) for number in self.numbers):
            raise TypeError(f"argnums={self.argnums} is out of range for {len(args)} positional arguments")
        trees.leaves([args[number] for number in self.numbers])  # refuses a structure that contains itself
        chosen = {
            n: trees.mapped(lambda leaf, n=n: None if leaf is None else _Variable(trace, leaf, n), args[n])  # type: ignore[misc]
            for n in dict.fromkeys(number % len(args) for number in self.numbers)
        }
        copies = {
            number: _mapped(trace, lambda variable: variable and variable.copy, tree) for number, tree in chosen.items()
        }
        variables = tuple(chosen[number % len(args)] for number in self.numbers)
        return dict(enumerate(args)) | copies, variables[0] if type(self.argnums) is int else variables

    def _checked(self, value: Any) -> Any:
        if self.kind != "jacobian" and not (is_scalar(value) or (is_array(value) and not value.shape)):
            found = f"an array of shape {value.shape}" if is_array(value) else f"a {value.__class__.__name__}"
            raise TypeError(f"{self.kind} needs a function that returns a scalar, not {found}; sum it, or use jacobian")
        return value

    def _of(self, trace: Trace, tape: Tape, output: Any, variables: Any) -> Any:
        """The derivative of one result, in the structure of the variables."""
        result = as_array(trace, output)
        if result.dtype.kind != "f":
            raise TypeError(f"{self.kind} needs a function that returns real floats, not {result.dtype}")
        listed = [variable for variable in dict.fromkeys(trees.leaves(variables).values()) if variable]
        wanted: list[Node] = [*parts(value_of(trace, result, component(result.dtype), result.layout.shape))]
        origin, (end, *starts) = trace.graph.origin, tape.joined(wanted + [variable.node for variable in listed])
        batch = (result.layout.size,) if result.ndim else ()
        trace.depth += 1
        try:
            rows = iota(trace, result.size)
            seed = (rows[:, None] == rows).reshape(batch + end.shape) if batch else 1.0
            found = dict(zip(listed, Sweep(trace, starts, batch).run(end, seed), strict=True))
            trace.graph.origin = origin
            return _mapped(
                trace, lambda variable: variable and variable.shaped(found[variable], result.shape), variables
            )
        finally:
            trace.depth -= 1


def _mapped(trace: Trace, function: Callable[[Any], Any], tree: Any) -> Any:
    return trees.mapped(function, tree, trace.capture.adopt)


def _jitted(kind: str, function: Callable[..., Any], argnums: Argnums) -> Jitted[..., Any]:
    derivative = Derivative(kind, function, argnums)
    return Jitted(derivative, function.options) if isinstance(function, Jitted) else Jitted(derivative)


def grad(f: Callable[..., Any], argnums: Argnums = 0) -> Jitted[..., Any]:
    """The gradient of a scalar function, in the structure of the arguments at `argnums`."""
    return _jitted("grad", f, argnums)


def value_and_grad(f: Callable[..., Any], argnums: Argnums = 0) -> Jitted[..., Any]:
    """A function that gives both `f` and its gradient, from one pass."""
    return _jitted("value_and_grad", f, argnums)


def jacobian(f: Callable[..., Any], argnums: Argnums = 0) -> Jitted[..., Any]:
    """The derivative of each result by each argument, with the result's axes before the argument's."""
    return _jitted("jacobian", f, argnums)


@rule(grad, value_and_grad, jacobian, makes_arrays=True, takes_function=True)
def _within_a_trace(transform: Any, trace: Trace, f: Any, argnums: Any = 0) -> Derivative:
    return Derivative(transform.__name__, f, pin_all(argnums), trace)
