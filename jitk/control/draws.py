"""Traces single draws from a `Generator`, through the C functions that its own methods call."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..codegen.flow.ir import Call
from ..codegen.flow.values import HIGHEST
from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL, FLOAT64, INT64, DType
from ..codegen.graph.nodes import Node
from ..replay.records import Source
from ..runtime import internals
from ..trace.number import Number
from ..trace.region import Region
from .numbers import as_float
from .scalars import is_integer, kind_of, made_of, refuse, size_of


class Draws:
    def __init__(self, region: Region, generator: Any, source: Source | None) -> None:
        self.region, script = region, region.trace.script
        generator = region.trace.drawn_from(generator)
        region.generators[generator] = source
        # One that the call has made is as good as the caller's, once the call cannot begin again.
        self._is_seen = source not in script.private or not region.trace.can_restart()
        address = internals.generator_address(generator)
        self._state = self._address(address, source and script.computed(internals.generator_address, source))

    def _address(self, address: int, source: Source | None) -> Node:
        number = Number(self.region.trace, address, source or self.region.trace.script.constant(address))
        return self.region.param(number, np.int64(address))

    def _call(self, name: str, dtype: DType, *arguments: Node, fills: bool = False) -> Node:
        if not (address := internals.distribution(name)):
            raise refuse("a draw with this NumPy")
        target = self.region.local(dtype, "draw")
        self.region.block.append(
            Call(target, self._address(address, None), (self._state, *arguments), fills, self._is_seen)
        )
        self.region.note_change()
        return target

    def _real(self, name: str, *args: Any, least: float | None = None) -> Any:
        """Draws a float. Python takes over unless the last argument is above `least`."""
        nodes = [as_float(self.region, arg) for arg in args]
        if least is not None:
            self.region.require(self.region.op(ops.LESS, least, nodes[-1]))
        return made_of(self.region, float, [self._call(name, FLOAT64, *nodes)])

    def random(self) -> Any:
        return self._real("random_standard_uniform")

    def standard_normal(self) -> Any:
        return self._real("random_standard_normal")

    def standard_exponential(self) -> Any:
        return self._real("random_standard_exponential")

    def normal(self, loc: Any = 0.0, scale: Any = 1.0) -> Any:
        return self._real("random_normal", loc, scale, least=0)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0) -> Any:
        return self._real("random_lognormal", mean, sigma, least=0)

    def exponential(self, scale: Any = 1.0) -> Any:
        return self._real("random_exponential", scale, least=0)

    def gamma(self, shape: Any, scale: Any = 1.0) -> Any:
        self.region.require(self.region.op(ops.LESS, 0, as_float(self.region, shape)))
        return self._real("random_gamma", shape, scale, least=0)

    def uniform(self, low: Any = 0.0, high: Any = 1.0) -> Any:
        region = self.region
        width = region.op(ops.SUBTRACT, as_float(region, high), as_float(region, low))
        region.require(region.op(ops.LESS, width, np.inf))
        return self._real("random_uniform", low, region.scalar(width, True), least=0)

    def poisson(self, lam: Any = 1.0) -> Any:
        region, node = self.region, as_float(self.region, lam)
        region.require(region.op(ops.BITWISE_AND, region.op(ops.LESS_EQUAL, 0, node), region.op(ops.LESS, node, 1e18)))
        return region.integer(region.size_of(self._call("random_poisson", INT64, node), 0, HIGHEST))

    def integers(self, low: Any, high: Any = None, *, endpoint: bool = False) -> Any:
        region, ends = self.region, (0, low) if high is None else (low, high)
        if not all(map(is_integer, ends)) or type(endpoint) is not bool:
            raise refuse("this draw")
        first, last = size_of(region, ends[0]), size_of(region, ends[1]) - (not endpoint)
        region.require(region.op(ops.LESS_EQUAL, region.node_of(first), region.node_of(last)))
        arguments = *map(region.node_of, (first, last - first, 1)), region.graph.const(False, BOOL)
        return made_of(region, np.int64, [self._call("random_bounded_uint64_fill", INT64, *arguments, fills=True)])


def draw(region: Region, generator: Any, source: Source | None, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    method: Callable[..., Any] | None = None if name[0] == "_" else vars(Draws).get(name)
    given = [*args, *(value for key, value in kwargs.items() if key != "endpoint")]
    fits = method and len(args) < method.__code__.co_argcount and set(kwargs) <= set(method.__code__.co_varnames[1:4])
    if not method or not fits or not all(map(kind_of, given)):
        raise refuse(f"this call of Generator.{name}", "draw one number at a time, or all before the loop")
    return method(Draws(region, generator, source), *args, **kwargs)


def is_generator(value: Any) -> bool:
    return "numpy.random" in sys.modules and type(value) is np.random.Generator  # which is slow to import
