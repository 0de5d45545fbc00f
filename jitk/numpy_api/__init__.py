"""Defines NumPy's functions as graph builders. Importing a module files its rules."""

from . import (  # noqa: F401
    borrowed,
    counting,
    creation,
    einsum,
    fourier,
    indexing,
    inquiry,
    joining,
    masks,
    matrices,
    products,
    quantiles,
    reductions,
    signals,
    sorting,
    special,
    statistics,
    ufuncs,
    views,
)
from .registry import find_rule

__all__ = ["find_rule"]
