"""Takes an instance of a plain class apart into its attributes, and puts one together without running its code."""

import inspect
from typing import Any


def attributes_of(value: Any) -> dict[str, Any]:
    slots = (
        name
        for base in type(value).__mro__
        for name, member in vars(base).copy().items()
        if inspect.ismemberdescriptor(member)
    )
    return {
        name: getattr(value, name) for name in slots if not name.startswith("__") and hasattr(value, name)
    } | getattr(value, "__dict__", {})


def instance_with(kind: type, attributes: dict[str, Any]) -> Any:
    instance: Any = kind.__new__(kind)  # type: ignore[call-overload]
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance
