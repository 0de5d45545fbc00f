"""Defines a replay's records: where a value comes from (`Source`), what must hold of it (`Guard`), and each `Step`."""

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

MISS = object()  # what a replay returns if a guard fails

Replay = Callable[[tuple[Any, ...], dict[str, Any]], Any]


class Source:
    """Says where a value comes from. Chains may be thousands long, so each is made once and compared by identity."""

    __slots__ = ("operands",)
    operands: tuple["Source", ...]


class Arguments(Source):
    """Stands for the call's `args` or `kwargs`."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name, self.operands = name, ()


class Constant(Source):
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value, self.operands = value, ()


class Item(Source):
    """Reads an item. An argument is an item of `ARGS` or `KWARGS`, and a global is one of a constant dictionary."""

    __slots__ = ()

    def __init__(self, container: Source, key: Source) -> None:
        self.operands = container, key


class Attribute(Source):
    __slots__ = ("name",)

    def __init__(self, owner: Source, name: str) -> None:
        self.name, self.operands = name, (owner,)


class Computed(Source):
    __slots__ = ("function",)

    def __init__(self, function: Callable[..., Any], *args: Source) -> None:
        self.function, self.operands = function, args


class Display(Source):
    """Makes a new tuple, list or set of these items, or a dict in which keys and values take turns."""

    __slots__ = ("kind",)

    def __init__(self, kind: type, *items: Source) -> None:
        self.kind, self.operands = kind, items


ARGS, KWARGS = Arguments("args"), Arguments("kwargs")


def is_argument(source: Source) -> bool:
    return type(source) is Item and type(source.operands[0]) is Arguments


def is_item_of_container(source: Source) -> bool:
    """Says whether it is an item of a list, a tuple or a dict of the user's, and no argument, global or extent."""
    if type(source) is not Item or type(container := source.operands[0]) in (Arguments, Constant):
        return False
    return type(container) is not Attribute or container.name not in ("shape", "strides", "__closure__", "__dict__")


def is_static(source: Source) -> bool:
    """Says whether it is read from a constant, through items and attributes alone."""
    while type(source) in (Item, Attribute):
        source = source.operands[0]
    return type(source) is Constant


class Test(Enum):
    """Lists the tests. Each value is Python that is true if it fails, from what was found and what was expected."""

    TYPE = "type({0}) is not {1}"
    SAME = "{0} is not {1}"
    EQUAL = "{0} != {1}"
    LENGTH = "len({0}) != {1}"
    UNEQUAL = "{0} == {1}"
    AT_LEAST = "{0} < {1}"
    AT_MOST = "{0} > {1}"
    LACKS_KEY = "{1} in {0}"
    LACKS_ATTRIBUTE = "hasattr({0}, {1})"


class Guard(NamedTuple):
    test: Test
    source: Source
    expected: Source


class Bind(NamedTuple):
    """Evaluates a source now, and once. Any other is evaluated wherever it is used."""

    source: Source


class Run(NamedTuple):
    """Runs a program. If its status is not zero, the replay returns what `on_failure` makes of that and the symbols."""

    status: Source
    on_failure: Callable[..., Any]
    symbols: tuple[Source, ...]


class Commit:
    """Marks the first effect that others can see. After it the replay cannot miss, and its errors are the call's."""


class Store(NamedTuple):
    place: Item | Attribute
    value: Source


class Increment(NamedTuple):
    """Adds one to a counter of ours."""

    place: Attribute


class Return(NamedTuple):
    value: Source


class Delegate(NamedTuple):
    """Returns what the plain function does with the call's arguments."""

    function: Callable[..., Any]


Step = Bind | Run | Store | Increment | Return | Delegate
Check = Bind | Guard | Run | Commit  # before a commit, an exception other than a run's is a miss
