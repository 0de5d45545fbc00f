"""Defines the proxy, which traced code holds in place of a module, a function, a class or an instance."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Protocol

from ..replay.printer import ARITHMETIC, COMPARISONS
from ..replay.records import Source
from ..trace.number import pin_all
from ..trace.trace import Trace
from .effects import effect_of

_OPERATORS = [f"{prefix}{name}" for name in (*ARITHMETIC, "matmul", "divmod") for prefix in ("", "r", "i")]
_PROTOCOLS = (
    "call len iter next reversed contains getitem setitem delitem enter exit hash bool int float complex index round "
    "neg pos abs invert str repr format fspath instancecheck subclasscheck delattr bytes length_hint floor ceil trunc "
    "aiter anext await aenter aexit"
)
SPECIAL_METHODS = [f"__{name}__" for name in (*_OPERATORS, *COMPARISONS, *_PROTOCOLS.split())]


class AttributeHandler(Protocol):
    def get(self, proxy: Proxy, name: str) -> Any: ...
    def set(self, proxy: Proxy, name: str, value: Any) -> None: ...


class MethodHandler(Protocol):
    def special(self, proxy: Proxy, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...


Handlers = tuple[AttributeHandler, MethodHandler]  # a proxy passes on to these all that is done to it


class Proxied:
    __slots__ = ("attributes", "effect", "is_local", "methods", "source", "target", "trace")

    def __init__(self, trace: Trace, handlers: Handlers, target: Any, source: Source | None, is_local: bool) -> None:
        self.trace, self.target, self.source = trace, target, source
        self.attributes, self.methods = handlers
        self.effect = effect_of(target)
        self.is_local = is_local  # made during this call, so it holds stand-ins and needs no guards


class Proxy:
    __slots__ = ("__weakref__", "_state")

    def __getattribute__(self, name: str) -> Any:
        state = state_of(self)
        if name == "__class__":
            return type(state.target)
        if name == "__mro_entries__":
            return lambda bases: (state.target,)
        return state.attributes.get(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        state_of(self).attributes.set(self, name, value)


def state_of(proxy: Proxy) -> Proxied:
    state: Proxied = object.__getattribute__(proxy, "_state")
    return state


def is_proxy(value: Any) -> bool:
    return issubclass(type(value), Proxy)


def make_proxy(state: Proxied) -> Proxy:
    kind: type = type(state.target)
    proxy = _proxy_class(kind, isinstance(state.target, type))()
    object.__setattr__(proxy, "_state", state)
    return proxy


def _forwarder(name: str) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: state_of(self).methods.special(self, name, args, kwargs)


@lru_cache(maxsize=1024)
def _proxy_class(kind: type, is_class: bool) -> type[Proxy]:
    """Makes a class with just the special methods that this type has, since Python looks those up on the type."""
    has = {name for base in kind.__mro__ for name in list(vars(base))} | ({"__getitem__"} if is_class else set())
    methods = {name: _forwarder(name) for name in SPECIAL_METHODS if name in has}
    if issubclass(kind, list | tuple | str):  # `[1] + proxy` would ask for a real list
        methods.setdefault("__radd__", _forwarder("__radd__"))
    made = type(kind.__name__, (Proxy,), {"__slots__": (), **methods})
    if issubclass(kind, Sequence) and not issubclass(kind, str | bytes | bytearray):
        Sequence.register(made)  # `match` goes by this mark
    return made


def unproxied(value: Any) -> Any:
    return state_of(value).target if is_proxy(value) else value


def pinned_object(value: Any) -> Any:
    """Gives the real object or number, and guards that a replay has the very same."""
    if is_proxy(value):
        state = state_of(value)
        state.trace.script.require_same(state.source, state.target)
    return pin_all(unproxied(value))
