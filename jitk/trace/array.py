"""Defines the stand-in for an array or NumPy scalar, which knows where its elements are and hands work to its trace."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import BuiltinMethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.graph.dtypes import DType
from ..codegen.graph.strided import Shape, Strided
from ..replay.printer import ARITHMETIC, COMPARISONS
from ..replay.records import Attribute
from .memory import Real, Storage
from .unmodelled import BoundMethod, Part, real_for, stop_tracing

if TYPE_CHECKING:
    from .trace import Trace

# These reach an array's memory, or change who may write to it.
_OF_THE_REAL_ARRAY = ("data", "ctypes", "setflags")
_FLAGS = type(np.empty(0).flags)


@cache
def method(name: str) -> Callable[..., Any]:
    """Gives a function that calls this method of its argument, or reads this attribute. Rules are filed under it."""
    is_callable = any(callable(getattr(kind, name, None)) for kind in (np.ndarray, np.float64, np.int64, int))
    if not is_callable and not hasattr(np.ndarray, name) and not hasattr(np.int64, name):
        raise AttributeError(name)

    def call(array: Any, *args: Any, **kwargs: Any) -> Any:
        found = getattr(array, name)
        return found(*args, **kwargs) if is_callable else found

    call.__name__, call.__module__ = name, "numpy.ndarray"
    return call


class Array:
    __slots__ = (
        "__weakref__",
        "actual",
        "dtype",
        "is_owner",
        "is_scalar",
        "is_writeable",
        "layout",
        "storage",
        "tracer",
    )

    def __init__(
        self,
        trace: Trace,
        storage: Storage,
        layout: Strided,
        dtype: DType,
        is_scalar: bool = False,
        is_owner: bool = False,
        is_writeable: bool = True,
    ) -> None:
        self.tracer = trace
        self.storage = storage
        self.layout = layout
        self.dtype = dtype
        self.is_scalar = is_scalar
        self.is_owner = is_owner  # it is the storage's memory itself, and no view of it
        self.is_writeable = is_writeable
        self.actual: Any = None  # the real array, once one was needed

    def viewed(self, layout: Strided, dtype: DType | None = None, is_writeable: bool = True) -> Array:
        dtype = self.dtype if dtype is None else dtype
        return Array(self.tracer, self.storage, layout, dtype, is_writeable=is_writeable and self.is_writeable)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.dtype.type if self.is_scalar else np.ndarray

    @property
    def shape(self) -> Shape:
        return self.tracer.sizes.shown(self.layout.shape)

    @shape.setter
    def shape(self, shape: Any) -> None:
        is_ours_alone = self.tracer.is_recording and self.actual is None and not self.is_scalar
        if is_ours_alone and (self.storage.memory is None or not self.is_owner):
            if (reshaped := self.reshape(shape)).storage is not self.storage:
                raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()` to make a copy.")
            self.layout, self.is_owner = reshaped.layout, False
            return
        _assign(self, "shape", shape)

    @property
    def numpy_layout(self) -> Strided:
        """Gives the layout that NumPy would have. That differs from `layout` if only a part of its base is stored."""
        return self.layout

    @property
    def ndim(self) -> int:
        return len(self.layout.shape)

    @property
    def size(self) -> int:
        return self.tracer.sizes.shown(self.layout.size)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> Shape:
        window = self.storage.owner if self.is_owner else self.storage.window(self.numpy_layout, self.dtype)
        return self.tracer.sizes.shown(window.strides)

    @strides.setter
    def strides(self, strides: Any) -> None:
        _assign(self, "strides", strides)

    @property
    def flat(self) -> Any:
        return real_for(self.tracer, self, "flat").flat

    @flat.setter
    def flat(self, values: Any) -> None:
        _assign(self, "flat", values)

    @property
    def device(self) -> str:
        return str(specimen(self).device)

    @property
    def flags(self) -> Any:
        return Flags(self) if self.tracer.is_recording else self.tracer.arrays.real(self).flags

    def is_contiguous(self, order: str) -> bool:
        layout = self.numpy_layout if order == "C" else self.numpy_layout.take_axes(reversed(range(self.ndim)))
        step = self.dtype.itemsize // self.storage.dtype.itemsize
        return self.layout.size == 0 or layout.collapsed().strides in ((), (step,))

    def __getattr__(self, name: str) -> Any:
        # NumPy's C asks for `__array_interface__` and its kin, and is to use `__array__` instead.
        found = None if name.startswith("__array") else getattr(self.__class__, name, None)
        if found is None and (name.startswith("_") or not is_memory_mapped(self)):
            kind = self.__class__
            raise AttributeError(f"'{kind.__module__}.{kind.__name__}' object has no attribute {name!r}")
        if name == "base":
            return _base_of(self)
        if name == "resize":
            return BoundMethod(self.tracer, self, name, BuiltinMethodType, partial(_resize, self))
        if found is None or name in _OF_THE_REAL_ARRAY:
            return getattr(real_for(self.tracer, self, name), name)
        if not callable(found):
            return self.tracer.call(method(name), (self,), {})

        def run(*args: Any, **kwargs: Any) -> Any:
            return self.tracer.call(method(name), (self, *args), kwargs)

        return BoundMethod(self.tracer, self, name, BuiltinMethodType, run)

    def __array_wrap__(self, *args: Any) -> Any:
        return self.tracer.call(method("__array_wrap__"), (self, *args), {})

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *args: Any, **kwargs: Any) -> Any:
        return self.tracer.call(ufunc if how == "__call__" else getattr(ufunc, how), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.tracer.call(function, args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return self.tracer.capture.enter_fixed(np.empty(0).__array_namespace__(api_version=api_version))  # type: ignore[arg-type]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Real:
        self.tracer.give_up("code that jitk cannot see into asked for an array's memory", "call it by its own name")
        return np.array(self.tracer.arrays.real(self), dtype, copy=None if self.is_scalar else copy)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return int(self.layout.shape[0])

    def __iter__(self) -> Iterator[Any]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        return iter(_Elements(self))  # type: ignore[no-any-return]

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int and not self.tracer.is_recording:  # the scalar loop that made the trace give up goes on
            return self.tracer.arrays.real(self)[key]
        return self.tracer.call(operator.getitem, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        self.tracer.call(operator.setitem, (self, key, value), {})

    def __delitem__(self, key: Any) -> None:
        del specimen(self)[key]

    def __contains__(self, item: Any) -> bool:
        return bool((self == item).any())

    def __copy__(self) -> Any:
        return self.copy(order="K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy(order="K")

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.tracer.arrays.value_of(self).__reduce_ex__(protocol)

    def __bool__(self) -> bool:
        return self.tracer.truth_of(self)

    def __round__(self, digits: Any = None) -> Any:
        return self.round(digits) if self.is_scalar and digits is not None else round(_look_at(self), digits)

    if TYPE_CHECKING:

        def _operator(self, other: Any = None) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _operator
        __floordiv__ = __mod__ = __pow__ = __and__ = __or__ = __xor__ = __neg__ = __invert__ = __abs__ = _operator
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __matmul__ = _operator


class Weak(Array):
    """Stands for a Python number that comes from an array. As in NEP 50, it takes on the precision of what it meets."""

    __slots__ = ()

    @classmethod
    def of(cls, scalar: Any) -> Weak:
        return cls(scalar.tracer, scalar.storage, scalar.layout, scalar.dtype, True, scalar.is_owner)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.dtype.type().item())


class _Elements(Part):
    """Gives Python's own iterator an array's elements, so that it can count them or move to the real array."""

    __slots__ = ("_length",)

    def __init__(self, array: Array) -> None:
        super().__init__(array.tracer, array, lambda real: real, np.ndarray)
        self._length = len(array)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, position: int) -> Any:
        if position >= self._length:
            raise IndexError(position)
        return self._trace.arrays.element(self._owner, position)


class Flags(Part):
    """Stands for an array's flags. Those that follow from the layout are known; the real array answers all else."""

    __slots__ = ()

    def __init__(self, array: Array) -> None:
        super().__init__(array.tracer, array, operator.attrgetter("flags"), _FLAGS)

    def __getattr__(self, name: str) -> Any:
        array = self._owner
        if name in ("c_contiguous", "contiguous", "f_contiguous", "fortran", "fnc", "forc"):
            c, f = array.is_contiguous("C"), array.is_contiguous("F")
            return {"c_contiguous": c, "contiguous": c, "fnc": f and not c, "forc": f or c}.get(name, f)
        storage = array.storage
        if name == "writeable" and (storage.is_private or (storage.source and isinstance(storage.memory, np.ndarray))):
            if storage.source:
                flag = Attribute(Attribute(storage.source, "flags"), name)
                array.tracer.script.require_same(flag, storage.memory is None or storage.memory.flags.writeable)
            return array.is_writeable and not array.is_scalar
        if name in ("writeable", "aligned"):
            return getattr(array.tracer.arrays.value_of(array, may_fold=False).flags, name)
        return super().__getattr__(name) if hasattr(_FLAGS, name) else getattr(specimen(array).flags, name)

    def __getitem__(self, key: str) -> Any:
        if name := _FLAG_KEYS.get(key):
            return getattr(self, name)
        return real_for(self._trace, self, "__getitem__")[key]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Part.__slots__:
            return super().__setattr__(name, value)
        return setattr(real_for(self._trace, self, name), name, self._trace.capture.leave(value))

    def __setitem__(self, key: str, value: Any) -> None:
        real_for(self._trace, self, "__setitem__")[key] = self._trace.capture.leave(value)


_FLAG_KEYS = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}
_FLAG_KEYS |= {name.upper(): name for name in (*_FLAG_KEYS.values(), "contiguous", "fortran", "fnc", "forc", "aligned")}


def specimen(array: Array) -> Any:
    """Makes a real object of the same type, dtype and number of axes, to which Python can put questions."""
    return array.__class__(0) if array.is_scalar else np.zeros((1,) * array.ndim, array.dtype)


def is_memory_mapped(value: Any) -> bool:
    return type(value) is Array and not value.is_scalar and type(value.storage.memory) is np.memmap


def _base_of(array: Array) -> Any:
    """Gives `.base` if the call cannot start again. The real view's would be one that jitk made to lay it out."""
    real, memory = real_for(array.tracer, array, "base"), array.storage.memory
    if array.is_owner or array.is_scalar or array.storage.is_on_device:
        return real.base
    return memory.base if type(memory.base) is type(memory) else array.tracer.arrays.whole_of(array.storage)


def _resize(array: Array, *args: Any, **kwargs: Any) -> None:
    real = real_for(array.tracer, array, "resize")
    if array.is_owner and array.storage.is_private and not array.is_scalar:
        # NumPy refuses an array that others refer to, as the trace does to this one.
        real = array.actual = real.copy(order="A")
        kwargs["refcheck"] = False
    real.resize(*args, **kwargs)
    array.tracer.arrays.follow(array)


def _assign(array: Array, name: str, value: Any) -> None:
    stop_tracing(array.tracer, f"it assigns to `.{name}` of an array", "use reshape, view or indexing")
    array.tracer.call(setattr, (array, name, value), {})
    array.tracer.arrays.follow(array)


def _look_at(array: Array) -> Any:
    with array.tracer.looking():
        return array.tracer.arrays.value_of(array)


def _in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(self: Array, other: Any) -> Any:
        if self.is_scalar:
            return NotImplemented
        self.tracer.call(function, (self, other), {})
        return self

    return apply


def _unless_it_repeats(multiply: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a multiplication so that a NumPy scalar leaves `[0.5] * n` to the list."""
    return lambda self, other: (
        NotImplemented if self.is_scalar and type(other) in (list, tuple, str, bytes) else multiply(self, other)
    )


def _part(name: str) -> property:
    def assign(self: Array, value: Any) -> None:
        if self.is_scalar or (name == "imag" and self.dtype.kind != "c"):
            setattr(specimen(self), name, 0)  # raises NumPy's error
        getattr(self, name)[...] = value

    return property(lambda self: self.tracer.call(method(name), (self,), {}), assign)


def _install() -> None:
    for name in [*ARITHMETIC, *COMPARISONS, "matmul", "divmod"]:
        function = getattr(operator, f"__{name}__", divmod)
        setattr(Array, f"__{name}__", lambda self, other, f=function: self.tracer.call(f, (self, other), {}))
        if name not in COMPARISONS:
            setattr(Array, f"__r{name}__", lambda self, other, f=function: self.tracer.call(f, (other, self), {}))
        if name in ARITHMETIC or name == "matmul":
            setattr(Array, f"__i{name}__", _in_place(getattr(operator, f"__i{name}__")))
    for name in ("__mul__", "__rmul__"):
        setattr(Array, name, _unless_it_repeats(getattr(Array, name)))
    for name in ("neg", "pos", "abs", "invert"):
        function = getattr(operator, name)
        setattr(Array, f"__{name}__", lambda self, f=function: self.tracer.call(f, (self,), {}))
    for function in (float, complex):
        setattr(Array, f"__{function.__name__}__", lambda self, f=function: f(self.tracer.arrays.value_of(self)))
    discrete: list[Any] = [int, operator.index, hash, str, repr, bytes, format, math.trunc]
    for function in discrete:
        setattr(Array, f"__{function.__name__}__", lambda self, *args, f=function: f(_look_at(self), *args))
    for name in ("real", "imag"):
        setattr(Array, name, _part(name))


_install()
