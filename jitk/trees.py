"""Walks arrays nested in tuples, lists, dictionaries and dataclasses, or in a trace's stand-ins for those."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

Path = tuple[Any, ...]

_DEEPEST = 32


def _children(tree: Any) -> dict[Any, Any] | None:
    if isinstance(tree, dict):
        return dict(tree.items())
    if isinstance(tree, (tuple, list)):
        return dict(enumerate(tree))
    fields = getattr(tree.__class__, "__dataclass_fields__", None)
    return None if fields is None else {name: getattr(tree, name) for name in fields}


def leaves(tree: Any, path: Path = ()) -> dict[Path, Any]:
    inner = _children(tree)
    if inner is None:
        return {path: tree}
    if len(path) > _DEEPEST:
        raise ValueError(f"a structure of arrays contains itself, or is over {_DEEPEST} levels deep")
    return {below: leaf for key, child in inner.items() for below, leaf in leaves(child, (*path, key)).items()}


def mapped(function: Callable[[Any], Any], tree: Any, adopt: Callable[[Any], Any] = lambda made: made) -> Any:
    """Gives the same structure with `function` of each leaf. Each new object of a user's class goes through `adopt`."""
    inner, kind = _children(tree), tree.__class__
    if inner is None:
        return function(tree)
    new = {key: mapped(function, child, adopt) for key, child in inner.items()}
    if issubclass(kind, dict):
        return OrderedDict(new) if kind is OrderedDict else new
    if kind is tuple or issubclass(kind, list):
        return kind(new.values())
    if issubclass(kind, tuple):
        return adopt(tuple.__new__(kind, new.values()))
    instance = object.__new__(kind)
    for name, child in new.items():
        object.__setattr__(instance, name, child)
    return adopt(instance)


def side_by_side(first: Any, second: Any, mismatch: Exception, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """Yields the parts of two structures, down to where either has a leaf."""
    ours, theirs = _children(first), _children(second)
    if ours is None or theirs is None:
        yield path, first, second
        return
    if ours.keys() != theirs.keys():
        raise mismatch
    for key, child in ours.items():
        yield from side_by_side(child, theirs[key], mismatch, (*path, key))


def spelled(path: Path) -> str:
    return "".join(f"[{key!r}]" for key in path)
