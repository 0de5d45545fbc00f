"""Put `@jit` on a NumPy function, change nothing else, and it gives NumPy's answer, faster."""

import os as _os

# In a checkout, `codegen` and `runtime` lie beside this package; once installed, they lie inside it.
if not _os.path.isdir(_os.path.join(__path__[0], "codegen")):
    __path__.append(_os.path.dirname(__path__[0]))

from . import nn, optim
from .errors import UnsupportedError
from .formulas import lambdify
from .function import jit
from .gradients.check import check_grad
from .gradients.transforms import grad, jacobian, value_and_grad
from .primitives import gemm, top_k
from .spec import Spec

__all__ = [
    "Spec",
    "UnsupportedError",
    "check_grad",
    "gemm",
    "grad",
    "jacobian",
    "jit",
    "lambdify",
    "nn",
    "optim",
    "top_k",
    "value_and_grad",
]
__version__ = "0.1.0"
