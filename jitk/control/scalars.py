"""Models a number within a region: a constant, a scalar of one type, or one whose type depends on the path."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..codegen.flow.values import HIGHEST, LOWEST
from ..codegen.graph.dtypes import BOOL, FLOAT64, INT64, DType
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import Size, bounds
from ..codegen.graph.strided import Strided
from ..errors import Uncapturable
from ..numpy_api.operands import is_array
from ..trace.array import Weak
from ..trace.memory import Storage, component
from ..trace.number import Number, is_scalar, plain
from ..trace.region import Region
from ..trace.values import Complex, new_array, parts, scalar

PYTHON_DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: np.dtype(complex)}
UNBOUND = object()
WORD = 2**64


class Variant(NamedTuple):
    """Stands for a value whose type depends on the path. At run time it is the option that its tag numbers."""

    tag: Node
    options: list[Any]


class Exit(Exception):
    """Signals that this path cannot be compiled, and that Python is to do the work if it is ever taken."""


# What an operation raises on a path that is to be left to Python.
EXITS = (Exit, ArithmeticError, LookupError, TypeError, ValueError, NameError)


class Wide(Weak):
    """Stands for a Python int that may need more than 63 bits. Its lowest 64, all that a mask needs, are at hand.

    Any other use of it asks for its storage, and Python takes over there unless it fits.
    """

    __slots__ = ("bits", "fits", "made_by", "span")

    def __init__(self, region: Region, bits: Node, fits: Node, span: tuple[float, float]) -> None:
        self.tracer, self.bits, self.fits, self.span = region.trace, bits, fits, span
        self.made_by: tuple[Any, ...] = ()  # an operator and its operands, from which Python gets all the bits
        self.layout, self.dtype, self.actual = Strided.dense(()), INT64, None
        self.is_scalar, self.is_owner, self.is_writeable = True, False, True

    @classmethod
    def unsigned(cls, region: Region, bits: Node, high: float = WORD - 1) -> Wide:
        return cls(region, bits, region.op("less_equal", 0, bits), (0, high))

    @property
    def is_unsigned(self) -> bool:
        return self.span[0] >= 0 and self.span[1] < WORD

    @property
    def storage(self) -> Storage:  # type: ignore[override]
        region = self.tracer.region
        assert region
        region.require(self.fits)
        return region.scalar(self.bits, True).storage


def options_of(value: Any) -> list[Any]:
    return value.options if type(value) is Variant else [value]


def kind_of(value: Any) -> type | None:
    """Gives the type of a number or of a stand-in for one, and None for any other value."""
    return value.__class__ if is_scalar(value) or (is_array(value) and value.is_scalar) else None


def dtype_of(kind: type) -> DType:
    return PYTHON_DTYPES[kind] if kind in PYTHON_DTYPES else np.dtype(kind)


def is_run_time(value: Any) -> bool:
    return type(value) is Variant or (is_array(value) and value.is_scalar)


def is_integer(value: Any) -> bool:
    return (kind := kind_of(value)) is not None and dtype_of(kind).kind in "iu"


def nodes_of(region: Region, value: Any) -> list[Node]:
    """Gives the node of a number, or two for a complex one."""
    if is_array(value):
        return region.parts_of(value)
    if value.__class__ is int:
        return [region.node_of(size_of(region, value))]
    return [region.element(part) for part in parts(scalar(region.trace, value, dtype_of(value.__class__)))]


def size_of(region: Region, value: Any) -> int:
    """Gives any integer as a size, with the range that it is known to have."""
    if not is_array(value):
        if not LOWEST <= plain(value) <= HIGHEST:
            raise Exit
        if type(value) is Number:
            return region.trace.sizes.always_symbolic(value)
        return value if type(value) is Size else int(value)
    (node,) = region.parts_of(value)
    if type(value) is Wide:
        return region.size_of(node, max(value.span[0], LOWEST), min(value.span[1], HIGHEST), afresh=True)
    if node.dtype == INT64 and (type(value) is Weak or node.op.is_given):
        return region.size_of(node)
    low, high = (0, 1) if node.dtype == BOOL else (np.iinfo(node.dtype).min, np.iinfo(node.dtype).max)
    if high > HIGHEST:
        region.require(region.op("less_equal", node, HIGHEST))
    return region.size_of(region.cast(node, INT64), low, high)


def range_of(region: Region, value: Any) -> tuple[float, float]:
    if type(value) is Wide:
        return value.span
    return (value, value) if type(value) is int else bounds(size_of(region, value))


def bits_of(region: Region, value: Any) -> Node:
    """Gives the lowest 64 bits of a Python int."""
    if type(value) is int:
        return region.node_of((value - LOWEST) % WORD + LOWEST)
    return value.bits if type(value) is Wide else region.node_of(size_of(region, value))


def made_of(region: Region, kind: type, nodes: Sequence[Node]) -> Any:
    dtype = dtype_of(kind)
    assert all(node.dtype == component(dtype) for node in nodes)
    if all(node.value is not None for node in nodes):
        return kind(complex(*(node.value for node in nodes)) if len(nodes) == 2 else nodes[0].value)
    array = new_array(region.trace, Complex(*nodes) if len(nodes) == 2 else nodes[0], dtype, (), is_scalar=True)
    return Weak.of(array) if kind in PYTHON_DTYPES else array


def refuse(what: str, remedy: str = "") -> Uncapturable:
    return Uncapturable(f"jitk does not compile {what} within a loop", remedy)
