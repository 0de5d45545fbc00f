"""Put `@jit` on a NumPy function, change nothing else, and it gives NumPy's answer, faster."""

import os as _os
from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

# In a checkout, `codegen` and `runtime` lie beside this package; once installed, they lie inside it.
if not _os.path.isdir(_os.path.join(__path__[0], "codegen")):
    __path__.append(_os.path.dirname(__path__[0]))

from .errors import UnsupportedError
from .function import jit
from .primitives import gemm, top_k
from .spec import Buckets, Spec

if _TYPE_CHECKING:
    from . import nn, optim
    from .formulas import lambdify
    from .gradients.check import check_grad
    from .gradients.transforms import grad, hessian, jacobian, jvp, value_and_grad
    from .gradients.vmap import vmap

# A warm start pays for none of these until it uses them.
_LATER = {"nn": "nn", "optim": "optim", "lambdify": "formulas", "check_grad": "gradients.check"}
_LATER |= dict.fromkeys(["grad", "hessian", "jacobian", "jvp", "value_and_grad"], "gradients.transforms")
_LATER |= {"vmap": "gradients.vmap"}


def __getattr__(name: str) -> object:
    if name not in _LATER:
        raise AttributeError(f"module 'jitk' has no attribute {name!r}")
    module = _import_module(f"jitk.{_LATER[name]}")
    return globals().setdefault(name, module if _LATER[name] == name else getattr(module, name))


def __dir__() -> list[str]:
    return list(__all__)


__all__ = [
    "Buckets",
    "Spec",
    "UnsupportedError",
    "check_grad",
    "gemm",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "lambdify",
    "nn",
    "optim",
    "top_k",
    "value_and_grad",
    "vmap",
]
__version__ = "0.3.0"
