"""Tells someone who comes from Numba why `jit` takes neither its options nor a signature."""

from collections.abc import Iterable
from typing import Any

_WHY_NOT = {
    "cache": "compiled code is always cached on disk",
    "parallel": "independent iterations get threads by themselves, and `prange` counts as `range`",
    "nogil": "compiled code always releases the GIL",
    "nopython": "all that can be compiled is; with strict=True, a loop over elements that is left to Python raises",
    "forceobj": "whatever cannot be compiled runs in Python by itself",
    "looplift": "loops are compiled even where the code around them needs Python",
    "boundscheck": "indices are always checked",
    "error_model": "a division by zero does what it does without @jit",
    "inline": "helpers are inlined by themselves, and need no decorator",
    "locals": "each variable has the type that Python would give it",
}


def refuse_options(names: Iterable[str]) -> None:
    reasons = []
    for name in names:
        if name not in _WHY_NOT:
            raise TypeError(f"jit() got an unexpected keyword argument {name!r}")
        reasons.append(f"jit needs no `{name}=`, since {_WHY_NOT[name]}.")
    if reasons:
        raise TypeError(f"{' '.join(reasons)} Leave {'them' if reasons[1:] else 'it'} out.")


def refuse_signature(given: Any) -> None:
    first = given[0] if type(given) in (list, tuple) and given else given
    if type(first) is str or type(first).__module__.startswith(("numba.core.types", "numba.core.typing")):
        raise TypeError(
            "jit needs no signature, since it compiles for the types of each call. Leave it out; "
            "to compile ahead of the first call, use `f.warmup(jitk.Spec(shape, dtype))`."
        )
