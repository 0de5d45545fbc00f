"""NumPy's functions as graph builders. Importing a module files its rules."""

from . import borrowed, creation, indexing, inquiry, joining, products, reductions, statistics, ufuncs, views
from .registry import find_rule

__all__ = [
    "borrowed",
    "creation",
    "find_rule",
    "indexing",
    "inquiry",
    "joining",
    "products",
    "reductions",
    "statistics",
    "ufuncs",
    "views",
]
