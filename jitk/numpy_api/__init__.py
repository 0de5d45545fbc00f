"""NumPy's functions as graph builders. Importing a module files its rules."""

from . import borrowed, creation, einsum, indexing, inquiry, joining, products, reductions  # noqa: F401
from . import signals, sorting, statistics, ufuncs, views  # noqa: F401
from .registry import find_rule

__all__ = ["find_rule"]
