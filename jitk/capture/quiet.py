"""Calls a function so that a warning is raised and not shown, on this thread alone.

A replay may still miss after a pure call, and the call is then made again. So one that would warn ends the replay at
once, and the warning comes when Python makes the call. `warnings.catch_warnings` would affect other threads too.
"""

import threading
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from ..runtime.internals import warning_filters


class _Thread(threading.local):
    is_quiet = False


_thread = _Thread()
# Python asks a filter's pattern to `match` the message. This one goes by the thread, and runs no Python code.
_FILTER = ("error", SimpleNamespace(match=partial(getattr, _thread, "is_quiet")), Warning, None, 0)


def without_warnings(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    filters = warning_filters()
    filters.insert(0, _FILTER)
    _thread.is_quiet = True
    try:
        return function(*args, **kwargs)
    finally:
        _thread.is_quiet = False
        try:  # noqa: SIM105 - `suppress` would take as long as all the rest
            filters.remove(_FILTER)
        except ValueError:  # another thread has reset them
            pass
