"""Takes Numba's typed containers for Python's own, which is what they are while Numba is switched off."""

from __future__ import annotations

import inspect
import sys
from types import MethodType
from typing import Any

from ...replay.records import Attribute, Constant
from ..meanings import Tracer, means_any

_KINDS = {"List": list, "List.empty_list": list, "Dict": dict, "Dict.empty": dict}


def _makes_container(target: Any) -> bool:
    owner = target.__self__ if type(target) is MethodType else target
    if "numba.typed" not in sys.modules or not isinstance(owner, type):
        return False
    return owner.__module__.startswith("numba.typed.") and target.__qualname__ in _KINDS


@means_any(_makes_container)
def _typed(tracer: Tracer, target: Any, *args: Any, **kwargs: Any) -> Any:
    config, kind = sys.modules["numba.core.config"], _KINDS[target.__qualname__]
    is_class = isinstance(target, type)
    if not config.DISABLE_JIT or (is_class and (kwargs or (args and kind is dict))):
        return NotImplemented
    trace = tracer.region.trace
    trace.script.require_equal(Attribute(Constant(config), "DISABLE_JIT"), config.DISABLE_JIT)
    if is_class:
        return tracer.call(trace.capture.enter_fixed(list), list(args), {}) if args else tracer.made(kind())
    try:
        inspect.signature(target).bind(*args, **kwargs)
    except TypeError:
        return NotImplemented
    return tracer.made(kind())
