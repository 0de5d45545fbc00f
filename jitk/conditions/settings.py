"""Works out what `np.errstate` and the warnings filters ask for when an operation meets a floating-point condition."""

from __future__ import annotations

import io
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextvars import Context
from functools import cached_property, lru_cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..runtime import internals
from ..tracebacks import Line, relay
from .kinds import DIVIDE, INVALID, OVERFLOW, UNDERFLOW

_KEYS = {DIVIDE: "divide", OVERFLOW: "over", UNDERFLOW: "under", INVALID: "invalid"}
_TEXTS = {DIVIDE: "divide by zero", OVERFLOW: "overflow", UNDERFLOW: "underflow", INVALID: "invalid value"}

# For bindings.c: where the error state and the filters are, and the last of each that `traps` found harmless.
HARMLESS: list[Any] = [internals.ERROR_STATE, vars(warnings), "filters", None, None]
_last_filters: tuple[list[Any], frozenset[str]] = [], frozenset({"default"})


class Modes(NamedTuple):
    """Holds NumPy's error state, which is a mode for each kind of condition."""

    divide: str
    over: str
    under: str
    invalid: str

    def of(self, kind: int) -> str:
        mode: str = getattr(self, _KEYS[kind])
        return mode

    def kinds_with(self, *modes: str) -> int:
        return sum(kind for kind in _KEYS if self.of(kind) in modes)


_DEFAULT_MODES = Modes("warn", "warn", "ignore", "warn")
# A statistic of too few values counts as an invalid operation, but no error state has a say in its warning.
STATISTICS_MODES = Modes("ignore", "ignore", "ignore", "warn")


class Site(NamedTuple):
    """Stands for an operation of the user's, as a warning names it."""

    name: str | None  # None for a step of jitk's own formula, which may meet what NumPy's does not
    place: Place
    modes: Modes | None  # if the function has set its own; otherwise the caller's hold
    checks_before: int  # it does not run if one of these fails
    is_statistic: bool = False  # the name is then the whole text of the warning


class Place:
    """Holds a line of the user's and its module's globals, which say whether a warning has been shown there before."""

    def __init__(self, line: Line | None, names: dict[str, Any]) -> None:
        self.line, self.names = line, names

    @cached_property
    def call(self) -> Callable[[Any, Sequence[Any], dict[str, Any]], Any]:
        """Gives a function that calls another as if from this line."""
        return relay(self.line, self.names) if self.line else lambda function, args, kwargs: function(*args, **kwargs)


def error_state() -> object:
    """Gives an object that is replaced whenever the error state is set."""
    return internals.ERROR_STATE.get()


def current_modes() -> Modes:
    return _modes_in(error_state())


@lru_cache(maxsize=4)
def _modes_in(state: object) -> Modes:
    return Modes(**np.geterr())


@lru_cache(maxsize=64)
def _heeded(modes: Modes, actions: frozenset[str]) -> tuple[int, int]:
    warned = 0 if actions == {"ignore"} else modes.kinds_with("warn")
    # No flag is read for underflow, so even a warning of it needs the care that an error does.
    return warned, modes.kinds_with("raise", "call", "log", "print") | warned & (
        -1 if "error" in actions else UNDERFLOW
    )


def heeded(modes: Modes) -> tuple[int, int]:
    """Gives the kinds that may give a warning, and the kinds that trap: they may raise, call, log or print."""
    return _heeded(modes, _filter_actions())


def _filter_actions() -> frozenset[str]:
    """Gives what the filters may do with a RuntimeWarning. The last answer is kept, since they seldom change."""
    global _last_filters
    filters, (known, actions) = internals.warning_filters(), _last_filters
    if filters != known:
        known = list(filters)
        _last_filters = known, (actions := frozenset(_possible_actions(known)))
    return actions


def _possible_actions(filters: list[Any]) -> Iterator[str]:
    for action, message, category, module, line in filters:
        # Another thread may be making a direct call, under a filter whose pattern matches only on that thread.
        if issubclass(RuntimeWarning, category) and type(message) is not SimpleNamespace:
            yield action
            if message is None and module is None and not line:
                return
    yield "default"


def traps() -> tuple[Modes, bool] | None:
    """Gives the error state, and whether a filter makes warnings errors; None if neither can trap anything."""
    modes, filters = current_modes(), list(internals.warning_filters())
    raises_warnings = bool(heeded(_DEFAULT_MODES)[1])  # the function may set a kind to "warn"
    if raises_warnings or heeded(modes)[1]:
        return modes, raises_warnings
    if not getattr(sys.flags, "context_aware_warnings", False):  # or the module's own list says nothing
        HARMLESS[3:] = error_state(), filters
    return None


def heeds_special_errors() -> bool:
    """Says whether `scipy.special.errstate` asks, on this thread, for any error to be reported."""
    special = sys.modules.get("scipy.special")
    actions = special.geterr() if special else {}
    return any(action != "ignore" for error, action in actions.items() if error != "memory")  # that one always raises


def _raising_context() -> Context:
    context = Context()
    context.run(np.seterr, all="raise")
    return context


RAISING = _raising_context()  # a call in a copy of it costs a tenth of one in `np.errstate`


def met_by(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Any, list[tuple[str, int]]]:
    """Makes the call in silence. Gives its result, and the operation and the kind of each condition that it met."""
    with np.errstate(all="log", call=(log := io.StringIO())):
        result = function(*args, **kwargs)
    lines = (line.removeprefix("Warning: ").partition(" encountered in ") for line in log.getvalue().splitlines())
    return result, [(name, kind) for text, _, name in lines for kind in _TEXTS if _TEXTS[kind] == text]


def _message(site: Site, kind: int) -> str:
    return f"{site.name}" if site.is_statistic else f"{_TEXTS[kind]} encountered in {site.name}"


def reporter(site: Site, kind: int) -> Callable[[], Any]:
    """Gives a function that does what `report` does, made ready for many calls under the present error state."""
    if (site.modes or current_modes()).of(kind) == "warn":
        return partial(site.place.call, warnings.warn, (_message(site, kind), RuntimeWarning), {})
    return partial(report, site, kind)


def report(site: Site, kind: int) -> None:
    """Does what NumPy does after an operation has met the condition."""
    mode, message = (site.modes or current_modes()).of(kind), _message(site, kind)
    handler: Any = np.geterrcall() if mode in ("call", "log") else None
    call = site.place.call
    if mode == "warn":
        call(warnings.warn, (message, RuntimeWarning), {})
    elif mode == "raise":
        raise FloatingPointError(message)
    elif mode == "call":
        call(handler, (_TEXTS[kind], kind), {})
    elif mode == "log":
        call(handler.write, (f"Warning: {message}\n",), {})
    elif mode == "print":
        print(f"Warning: {message}", file=sys.stderr)
