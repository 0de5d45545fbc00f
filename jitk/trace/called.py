"""Records a call of a pure function as a step of a tape."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from ..codegen.graph.dtypes import DType
from ..codegen.graph.nodes import Node, Origin
from ..codegen.graph.strided import Shape
from .array import Array, Weak
from .values import Complex, new_array, parts, read

if TYPE_CHECKING:
    from .trace import Trace


class Held:
    """Holds an array as it was at one time: a node, or two if it is complex."""

    def __init__(self, array: Array) -> None:
        self.nodes = parts(read(array))
        self.dtype: DType = array.dtype.newbyteorder("=")
        self.shape: Shape = array.layout.shape
        self.is_scalar, self.is_weak = array.is_scalar, type(array) is Weak

    def like(self, trace: Trace, nodes: Iterable[Node], batch: Shape = ()) -> Any:
        """Makes a stand-in like this array for other values, perhaps for a batch of them."""
        assert trace.tape
        first, *rest = (trace.graph.cast(trace.tape.recalled(x), self.nodes[0].dtype) for x in nodes)
        value = Complex(first, *rest) if rest else first
        return new_array(trace, value, self.dtype, batch + self.shape, is_scalar=self.is_scalar and not batch)

    def array(self, trace: Trace) -> Any:
        return self.like(trace, self.nodes)


class Called(NamedTuple):
    function: Any
    name: str
    args: tuple[Any, ...]  # with a `Held` for each array, as in the keywords and the result
    kwargs: dict[str, Any]
    result: Any
    given: list[Held]
    made: list[Held]
    origin: Origin | None

    @property
    def operands(self) -> list[Node]:
        return [node for held in self.given for node in held.nodes]

    @property
    def results(self) -> list[Node]:
        return [node for held in self.made for node in held.nodes]

    def moved_by(self, moving: set[Node]) -> Iterable[Node]:
        return (node for node in self.results if node.dtype.kind == "f")
