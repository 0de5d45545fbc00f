"""Gives the derivatives of Fourier transforms. Each is linear, and is a sequence of transforms along one axis."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..numpy_api.creation import iota
from ..trace.number import pin_all
from .rules import Through, rule

_OPPOSITE: dict[Any, Any] = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


class _Transform(NamedTuple):
    kind: str
    axis: int  # from the end
    length: Any  # NumPy's `n`
    norm: Any

    def apply(self, x: Any) -> Any:
        return getattr(np.fft, self.kind)(x, self.length, self.axis, self.norm)

    def adjoint(self, g: Any, given: int) -> Any:
        """Applies the adjoint transform to `g`, for an input that was `given` long and was then cut or padded."""
        axis, norm, is_hermitian = self.axis, _OPPOSITE[self.norm], "h" in self.kind
        if self.kind in ("irfft", "hfft"):
            half: Any = np.fft.rfft(g, None, axis, self.norm if is_hermitian else norm)
            at = iota(g.tracer, half.layout.shape[axis])[(..., *[None] * (-1 - axis))]
            half = np.where((at == 0) | (2 * at == g.shape[axis]), half, 2 * half)  # the others stand for two
            return _resized(half.conj() if is_hermitian else half, given, axis)
        length = given if self.length is None else self.length
        if is_hermitian:
            return _resized(np.fft.ifft(g.conj(), length, axis, self.norm).real, given, axis)
        return _resized((np.fft.fft if self.kind == "ifft" else np.fft.ifft)(g, length, axis, norm), given, axis)


def _resized(x: Any, length: int, axis: int) -> Any:
    x = np.moveaxis(x, axis, -1)
    if x.shape[-1] < length:
        x = np.concatenate([x, np.zeros_like(x, shape=(*x.shape[:-1], length - x.shape[-1]))], -1)
    return np.moveaxis(x[..., :length], -1, axis)


def _along_one(kind: str, ndim: int, n: Any = None, axis: Any = -1, norm: Any = None, *_: Any, **__: Any) -> Any:
    return [_Transform(kind, int(axis) % ndim - ndim, n, norm)]


def _along_some(name: str, ndim: int, s: Any = None, axes: Any = None, norm: Any = None, *_: Any, **__: Any) -> Any:
    if axes is None:
        axes = range(-2 if name.endswith("2") else -ndim if s is None else -len(s), 0)
    kind, lengths = name[:-1], [None] * len(axes) if s is None else [None if n == -1 else n for n in s]
    pairs = zip(pin_all(list(axes)), lengths, strict=True)
    *others, last = [_Transform(kind.replace("r", ""), int(axis) % ndim - ndim, n, norm) for axis, n in pairs]
    return [*others, last._replace(kind=kind)] if kind == "irfft" else [last._replace(kind=kind), *others[::-1]]


def _in_turn(transforms: list[_Transform], x: Any) -> Any:
    for transform in transforms:
        x = transform.apply(x)
    return x


def _split(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, tuple[Any, ...]]:
    return (args[0], args[1:]) if args else (kwargs.get("a", kwargs.get("x")), ())


def _derivative(plan: Callable[..., list[_Transform]], d: Any, y: Any, *args: Any, **kwargs: Any) -> Through:
    x, options = _split(args, kwargs)
    transforms, shape = plan(x.ndim, *options, **kwargs), x.shape
    if len({transform.axis for transform in transforms}) < len(transforms):
        raise NotImplementedError("for an axis that is given twice")

    def adjoint(g: Any) -> Any:
        for transform in reversed(transforms):
            g = transform.adjoint(g, shape[transform.axis])
        return g

    return Through(d(x), partial(_in_turn, transforms), adjoint)


def _batched(plan: Callable[..., list[_Transform]], function: Any, *args: Any, **kwargs: Any) -> Any:
    x, options = _split(args, kwargs)
    return _in_turn(plan(x.ndim - 1, *options, **kwargs), x)


_PLANS = {kind: partial(_along_one, kind) for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")}
_PLANS |= {kind + n: partial(_along_some, kind + n) for kind in ("fft", "ifft", "rfft", "irfft") for n in "2n"}
for _name, _plan in _PLANS.items():
    for _module in ("numpy.fft", "scipy.fft"):
        rule(_module, _name, partial(_batched, _plan))(partial(_derivative, _plan))
