"""Reads the arguments that SciPy's image filters share. What is refused here, SciPy does or reports itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...codegen.graph.dtypes import INT64, DType
from ...codegen.graph.strided import Shape
from ...errors import Untraceable
from ...numpy_api.operands import as_array, as_axes, as_integer, assign, is_array, is_required_shape, option, writable
from ...numpy_api.stencils import Border, Margin
from ...trace.number import as_size, is_scalar, plain
from ...trace.trace import Trace

_MODES = {mode: mode for mode in ("reflect", "mirror", "nearest", "wrap", "constant")} | {"grid-mirror": "reflect"}


def _checked(dtype: Any, kinds: str) -> DType:
    found: DType = np.dtype(dtype)
    if found.kind not in kinds or found.char in "eg":
        raise Untraceable(f"jitk does not compile it for {found}")
    return found


def image_of(trace: Trace, given: Any) -> Any:
    image = as_array(trace, given)
    if not (image.ndim and image.size):
        raise Untraceable("jitk compiles it for arrays that are not empty")
    for extent in image.shape if trace.region else ():
        trace.region.assume_within(extent, 1, 2**62)  # type: ignore[union-attr]
    return image.astype(_checked(image.dtype.name, "biuf"), copy=False)


class Output:
    """Stands for the `output` argument, which is an array to fill, a dtype, or None for that of the image."""

    def __init__(self, image: Any, output: Any, kinds: str = "iuf", may_be_image: bool = True) -> None:
        self.target: Any = writable(output) if is_array(output) else None
        if self.target is not None:
            is_shared = output.storage is image.storage or image.tracer.arrays.is_shared(output.storage)
            if (is_shared and not (may_be_image and output is image)) or not is_required_shape(output, image.shape):
                raise Untraceable("jitk compiles it for an output of the input's shape, that does not overlap it")
            output = output.dtype
        elif not (output is None or isinstance(output, type | np.dtype)):
            raise Untraceable("jitk compiles it for an output that is an array or a dtype")
        self.dtype = _checked(image.dtype if output is None else output, kinds)

    def rounded(self, values: Any) -> Any:
        """Casts as C does after each of SciPy's passes. An integer that is too large for a narrow dtype wraps."""
        if values.dtype.kind == "f" and self.dtype.kind in "iu" and self.dtype.itemsize < INT64.itemsize:
            values = values.astype(np.int32 if self.dtype.itemsize < 4 else INT64)
        return values.astype(self.dtype, copy=False)

    def filled(self, values: Any) -> Any:
        """Gives the function's result."""
        if self.target is None:
            return self.rounded(values).astype(self.dtype, order="C")
        assign(self.target, self.rounded(values))
        return self.target


def axes_of(axes: Any, image: Any) -> tuple[int, ...]:
    return as_axes(axes, image.ndim)


def for_each(axes: Sequence[int], setting: Any) -> list[Any]:
    """Gives one value for each axis, from a sequence of them or from one for all."""
    is_sequence = type(setting) in (tuple, list, range) or (is_array(setting) and setting.ndim)
    if is_sequence and len(setting) != len(axes):
        raise ValueError("there must be one for each axis")
    return list(setting) if is_sequence else [setting] * len(axes)


def border_of(mode: Any, cval: Any) -> Border:
    is_number = is_scalar(cval) or (is_array(cval) and cval.is_scalar)
    if not is_number or np.dtype(cval.dtype if is_array(cval) else type(plain(cval))).kind == "c":
        raise TypeError("`cval` must be a real number")
    return Border(option(_MODES, mode), cval)


def size_of(size: Any) -> int:
    """Gives the length of a window. One that has varied from call to call is a symbol."""
    found = size.tracer.region.extent_from(size) if is_array(size) and size.tracer.region else as_size(size)
    if found < 1:
        raise ValueError("a window has at least one element")
    return found if found > 1 else 1


def margin_of(size: int, origin: Any, is_flipped: bool = False) -> Margin:
    """Gives how far a window reaches to both sides. Convolutions and dilations flip theirs."""
    before = size // 2 + as_integer(origin)
    if not 0 <= before < size:
        raise ValueError("the origin lies outside the window")
    return (size - 1 - before, before) if is_flipped else (before, size - 1 - before)


def placed(window: Any, image: Any, axes: Any, origin: Any, is_flipped: bool) -> tuple[Any, list[Margin]]:
    """Gives weights or a footprint with one axis for each of the image's, and the margins that they need."""
    own = axes_of(axes, image)
    if window.ndim != len(own) or not window.size or list(own) != sorted(own):
        raise Untraceable("jitk compiles it for a window with the given axes, in their order")
    origins = dict(zip(own, for_each(own, origin), strict=True))
    window = window[tuple(slice(None, None, 1 - 2 * is_flipped) if x in own else None for x in range(image.ndim))]
    sizes: Shape = window.shape
    return window, [margin_of(size, origins.get(axis, 0), is_flipped) for axis, size in enumerate(sizes)]
