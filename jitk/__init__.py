"""Put `@jit` on a NumPy function, change nothing else, and it gives NumPy's answer, faster."""

import os as _os

# In a checkout, `codegen` and `runtime` lie beside this package; once installed, they lie inside it.
if not _os.path.isdir(_os.path.join(__path__[0], "codegen")):
    __path__.append(_os.path.dirname(__path__[0]))

from . import nn
from .errors import UnsupportedError
from .function import jit
from .primitives import gemm, top_k
from .spec import Spec

__all__ = ["Spec", "UnsupportedError", "gemm", "jit", "nn", "top_k"]
__version__ = "0.1.0"
