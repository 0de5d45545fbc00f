"""Puts the calls that no rule takes on the tape, while a function is being transformed."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import trees
from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL, FLOAT64
from ..numpy_api.checks import require_none
from ..numpy_api.operands import as_array, copy_of, is_array
from ..numpy_api.order import kept_order
from ..numpy_api.selection import positions_in
from ..scoped import temporarily
from ..trace.array import Weak, method
from ..trace.called import Called, Held
from ..trace.number import is_scalar
from ..trace.tape import Tape
from ..trace.trace import Trace
from ..trace.values import Complex, new_array, parts, read
from .direct import has_plain_arguments, written_by
from .effects import Effect, effect_on_arrays
from .invocation import Invocation
from .provenance import name_of

_FOR_PYTHON = (method("item"), method("tolist"))
_SAME_NAMES = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh hypot copysign fabs"
_UFUNCS: dict[Any, Any] = {getattr(math, name): getattr(np, name) for name in _SAME_NAMES.split()}
_UFUNCS |= {
    getattr(math, f"a{x}"): getattr(np, f"arc{x}") for x in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
}
_UFUNCS |= {math.pow: np.power, math.degrees: np.degrees, math.radians: np.radians}
_PRIMITIVES: dict[Any, Any] = {math.erf: ops.ERF, math.erfc: ops.ERFC, math.lgamma: ops.GAMMALN}
_OVERFLOWING = (math.exp, math.exp2, math.expm1, math.sinh, math.cosh, math.pow, math.hypot)
_OVERFLOW = 2


def is_watched(tape: Tape, call: Invocation) -> bool:
    return any(tape.is_watched(x) for x in call.leaves() if is_array(x))


def substitute_for(trace: Trace, call: Invocation) -> Any:
    """Gives a differentiable version of the callee, if there is one and the call needs it."""
    if not (tape := trace.tape) or trace.region or trace.depth or not trace.is_recording:
        return None
    found = tape.substitute_for(trace, call.function)
    return found if found and is_watched(tape, call) else None


def with_positions(call: Invocation) -> Invocation | None:
    """Replaces the masks in an index by positions, since a gather can be differentiated."""
    function, args, _ = call
    if function is not operator.getitem and function is not operator.setitem:
        return None
    entries = args[1] if type(args[1]) is tuple else (args[1],)
    are_masks = [is_array(entry) and entry.dtype == BOOL and entry.ndim > 0 for entry in entries]
    pairs = zip(entries, are_masks, strict=True)
    key = tuple(x for entry, is_mask in pairs for x in (positions_in(entry) if is_mask else [entry]))
    return call._replace(args=(args[0], key, *args[2:])) if any(are_masks) else None


def by_formula(trace: Trace, call: Invocation) -> Any:
    """Traces a function of `math` as nodes, which every transform knows. Gives None for any other call."""
    function, args, kwargs = call
    is_known = type(function) is type(math.exp) and (function in _UFUNCS or function in _PRIMITIVES)
    count = is_known and (_UFUNCS[function].nin if function in _UFUNCS else 1)
    if not count or kwargs or len(args) != count or not all(map(_is_real_scalar, args)):
        return None

    def failure(witness: int, _: object) -> Exception:
        return OverflowError("math range error") if witness == _OVERFLOW else ValueError("math domain error")

    with trace.within_rule():
        given: list[Any] = [copy_of(as_array(trace, x), FLOAT64) for x in args]
        if function in _UFUNCS:
            result = _UFUNCS[function](*given)
        else:
            node = trace.graph.apply(_PRIMITIVES[function], *parts(read(given[0])))
            result = new_array(trace, node, FLOAT64, (), is_scalar=True)
        is_bad = np.where(np.isnan(result), 1, np.isinf(result) * (_OVERFLOW if function in _OVERFLOWING else 1))
        for x in given:
            is_bad = np.where(np.isnan(x) | (np.isinf(x) & np.isinf(result)), 0, is_bad)
        require_none(trace, is_bad, failure)
    return Weak.of(result)


def _is_real_scalar(value: Any) -> bool:
    if is_array(value):
        return not value.ndim and value.dtype.kind != "c"
    return is_scalar(value) and value.__class__ in (int, float, np.float64)


def can_be_recorded(call: Invocation) -> bool:
    is_pure = effect_on_arrays(call.function) is Effect.PURE and not any(call.function is x for x in _FOR_PYTHON)
    return is_pure and has_plain_arguments(call.given) and not written_by(call)


def recorded(trace: Trace, call: Invocation, run: Callable[[], Any]) -> Any:
    """Makes the call by means of `run`, and records it as a step of the tape."""
    tape, name, given, made = trace.tape, name_of(call.function), list[Held](), list[tuple[Held, Any]]()
    assert tape
    call = call.mapped(lambda value: value)  # running it puts real values into the lists that it is given
    arrays = list(filter(is_array, call.leaves()))
    with temporarily(tape, "is_lending", True):
        result = run()
    if not trace.is_recording:
        return result

    def hold_argument(value: Any) -> Any:
        if not is_array(value):
            return value
        given.append(Held(value))
        return given[-1]

    def hold_result(value: Any) -> Any:
        is_view = is_array(value) and (trace.arrays.is_shared(value.storage) or any(value is x for x in arrays))
        if is_view or not (is_array(value) or is_scalar(value) or value is None):
            with tape.looking() as differentiated:
                for array in arrays:
                    tape.note_escape(array.storage)
            return judged(tape, name, value) if differentiated else value
        if value is None or (_is_discrete(value) and not tape.maps):
            return value
        held = Held(as_array(trace, value))
        held.nodes, held.is_scalar = tuple(map(tape.marked, held.nodes)), not is_array(value) or value.is_scalar
        held.is_weak = value.__class__ in (bool, int, float, complex)
        made.append((held, value))
        return held

    def stand_in(held: Any) -> Any:
        if type(held) is not Held:
            return held
        old = next(value for other, value in made if other is held)
        order = kept_order(old) if is_array(old) else None
        first, *rest = (trace.graph.transpose(node, order) if order else node for node in held.nodes)
        value = Complex(first, *rest) if rest else first
        array = new_array(trace, value, held.dtype, held.shape, order, held.is_scalar)
        return Weak.of(array) if held.is_weak else array

    with trace.within_rule():
        function, args, kwargs = call.mapped(hold_argument)
        outline = trees.mapped(hold_result, result)
        tape.add(Called(function, name, args, kwargs, outline, given, [held for held, _ in made], trace.graph.origin))
        return trees.mapped(stand_in, outline, trace.capture.adopt)


def _is_discrete(value: Any) -> bool:
    return value.__class__ in (int, bool, str) or getattr(value, "dtype", FLOAT64).kind in "biu"


def judged(tape: Tape, name: str, result: Any) -> Any:
    """Raises unless foreign code that was given differentiated values has only shown or counted them."""
    items = result if type(result) in (tuple, list) else [result]
    if not all(map(_is_discrete, items)) and not name.startswith(("print", "logging.", "warnings.")):
        raise tape.error(f"{name} is left to NumPy", "write that step with functions that jitk compiles")
    return result
