"""The stand-in for any other object from outside: a module, a function, a class or an instance."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ..replay.printer import ARITHMETIC, COMPARISONS
from ..replay.records import Source
from .effects import effect_of

if TYPE_CHECKING:
    from .membrane import Membrane

_OPERATORS = [f"{prefix}{name}" for name in (*ARITHMETIC, "matmul", "divmod") for prefix in ("", "r", "i")]
_PROTOCOLS = (
    "call len iter next reversed contains getitem setitem delitem enter exit hash bool int float complex index round "
    "neg pos abs invert str repr format fspath instancecheck subclasscheck delattr bytes length_hint floor ceil trunc "
    "aiter anext await aenter aexit"
)
SPECIAL_METHODS = [f"__{name}__" for name in (*_OPERATORS, *COMPARISONS, *_PROTOCOLS.split())]


class Proxied:
    __slots__ = ("effect", "is_local", "membrane", "source", "target")

    def __init__(self, membrane: Membrane, target: Any, source: Source | None, is_local: bool) -> None:
        self.membrane = membrane
        self.target = target
        self.source = source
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
        return state.membrane.objects.get(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        state_of(self).membrane.objects.set(self, name, value)


def state_of(proxy: Proxy) -> Proxied:
    state: Proxied = object.__getattribute__(proxy, "_state")
    return state


def is_proxy(value: Any) -> bool:
    return issubclass(type(value), Proxy)


def make_proxy(membrane: Membrane, target: Any, source: Source | None, is_local: bool = False) -> Proxy:
    kind: type = type(target)
    proxy = _proxy_class(kind, isinstance(target, type))()
    object.__setattr__(proxy, "_state", Proxied(membrane, target, source, is_local))
    return proxy


def _forwarder(name: str) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: state_of(self).membrane.objects.special(self, name, args, kwargs)


@lru_cache(maxsize=1024)
def _proxy_class(kind: type, is_class: bool) -> type[Proxy]:
    """Python looks special methods up on the type, so each proxied type gets a class with just the ones that it has."""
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
