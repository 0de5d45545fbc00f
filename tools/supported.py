"""Prints docs/functions.md from the tables of rules."""

import textwrap
from collections import defaultdict

import numpy as np

from jitk.numpy_api import complex_formulas, real_formulas
from jitk.numpy_api.registry import FAMILIES, RULES, SCIPY_RULES

TITLES = {
    "creation": "Making and converting arrays",
    "views": "Views",
    "joining": "Joining",
    "indexing": "Indexing and assignment",
    "ufuncs": "Other element-wise functions",
    "reductions": "Reductions and scans",
    "statistics": "Statistics",
    "products": "Products",
    "einsum": "Products",
    "matrices": "Linear algebra, on matrices up to 4x4 and stacks of them",
    "masks": "Masks and bins",
    "counting": "Masks and bins",
    "fourier": "Fourier transforms, for lengths made of 2, 3 and 5",
    "sorting": "Sorting, where only an end is taken",
    "signals": "Convolution, search and interpolation",
    "inquiry": "Questions about arrays",
    "borrowed": "Traced through NumPy's own Python source",
}

SERIES = f"NumPy {np.__version__.rpartition('.')[0]}"
INTRODUCTION = f"""# Supported functions

`make docs` generates this page from the code, here with {SERIES}.

All of these become jitk's own code and fuse, as do Python's operators and indexing. A name with a dot before it is a
method or an attribute. Any other function, and any of these with arguments that its rule does not cover, is
[called](calls.md); [`explain`](explain.md) says when that happens."""


def page() -> str:
    groups = defaultdict(set)
    for rule in RULES.values():
        module = getattr(rule.build, "func", rule.build).__module__.rpartition(".")[2]
        if module in TITLES and rule.name:
            groups[TITLES[module]].add(rule.name)
    ufuncs = {name for name in real_formulas.FORMULAS if isinstance(getattr(np, name, None), np.ufunc)}
    rows = {
        "Ufuncs": ufuncs,
        "Those that also take complex numbers": ufuncs & set(complex_formulas.FORMULAS),
        "Methods of ufuncs": {f".{name}" for name in FAMILIES if hasattr(np.add, name) and name[0] != "_"},
        "From `scipy.special`": {*real_formulas.FROM_SCIPY, *SCIPY_RULES},
        **{title: groups[title] for title in TITLES.values()},
    }
    lists = (
        ", ".join(f"`{name}`" for name in sorted(names, key=lambda name: (name.lstrip("."), name)))
        for names in rows.values()
    )
    sections = [f"## {title}\n\n{textwrap.fill(text, 120)}" for title, text in zip(rows, lists, strict=True)]
    return "\n\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    print(page())
