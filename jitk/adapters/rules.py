"""Holds a library's rules, and gives each call to a rule, to a stage of the replay, or to Python."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np

from ..capture.invocation import Invocation
from ..errors import Fault, UnsupportedError, Untraceable
from ..trace.memory import Lost
from ..trace.trace import Trace
from ..tracebacks import is_from_signal_handler
from . import library_calls
from .objects import require, takes_objects

Rule = TypeVar("Rule", bound=Callable[..., Any])


def called(rule: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls the rule, unless its signature does not declare these arguments."""
    try:
        inspect.signature(rule).bind(*args, **kwargs)
    except TypeError:
        raise Untraceable("jitk does not compile it with these arguments") from None
    return rule(*args, **kwargs)


class Rules:
    """Maps functions and methods to the rules that trace them.

    A rule takes the trace and then the call's own arguments. Its signature declares those that it handles, and it
    raises `Untraceable` for any other case. It must have had no effect by then.
    """

    def __init__(self, classes: tuple[type, ...], overhead: float) -> None:
        """Takes the classes whose methods get rules, and the microseconds that the library spends on a call."""
        self.classes, self._overhead = classes, overhead
        self._rules: dict[int, Callable[..., Any]] = {}  # by the id of the function

    def add(self, function: Any, rule: Callable[..., Any]) -> None:
        self._rules[id(function)] = rule

    def functions(self, targets: Iterable[Any]) -> list[Any]:
        """Gives these functions, where text stands for the methods with the names that it lists."""
        functions: list[Any] = []
        for target in targets:
            if type(target) is str:
                methods = (getattr(kind, name, None) for name in target.split() for kind in self.classes)
                functions += filter(inspect.isfunction, methods)
            else:
                functions.append(target)
        return functions

    def __call__(self, *targets: Any) -> Callable[[Rule], Rule]:
        """Files a rule under these functions. The rule for `np.ufunc` gets each plain ufunc as its first argument."""

        def file(rule: Rule) -> Rule:
            for function in self.functions(targets):
                self.add(function, rule)
            return rule

        return file

    def apply(self, trace: Trace, call: Invocation) -> Any:
        function, args, kwargs = call
        if type(function) is np.ufunc:
            require(len(args) == function.nin and function.nout == 1 and not function.signature)
            function, args = np.ufunc, (function, *args)
        require(id(function) in self._rules)
        result = called(self._rules[id(function)], trace, *args, **kwargs)
        trace.ledger.numpy_overhead += self._overhead
        return result

    def traced(
        self, trace: Trace, call: Invocation, pure_names: Container[str], is_value: Callable[[Any], bool]
    ) -> Any:
        """Traces a call by its rule, or else as a stage if it has no effect. Otherwise it gives `NotImplemented`."""
        if not takes_objects(trace):
            return NotImplemented
        try:
            with suppress(Untraceable):
                return self.apply(trace, call)
            with suppress(Untraceable):
                if library_calls.has_no_effect(call, pure_names):
                    return library_calls.staged(trace, call, self.classes[0], is_value)
        except (UnsupportedError, Lost, Warning):
            raise
        except Exception as error:
            if error is trace.raised or is_from_signal_handler(error):
                raise
            trace.runner.report(Fault(error))
        return NotImplemented


@contextmanager
def users_own_errors(trace: Trace) -> Iterator[None]:
    """Marks the part of a rule that runs the user's code or other calls, whose exceptions are no faults of the rule."""
    try:
        yield
    except Exception as error:
        trace.raised = error
        raise
