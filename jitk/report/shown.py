"""Defines what `f.explain` returns: an explanation that prints in a terminal and renders in a notebook."""

from .explanation import Explanation
from .terminal import as_text


class ShownExplanation(Explanation):
    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        from .notebook import as_html  # which imports Pygments

        return as_html(self)
