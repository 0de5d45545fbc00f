"""Finds the variables of a loop that its function could read after an error has ended the loop.

A region that raises gives back no variables. If it has had an effect by then, Python cannot repeat it to get them.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from ..errors import Uncapturable
from .liveness import Names, assigned_in, read_in, statements_in
from .managers import lets_errors_pass, manager_name
from .syntax import Site


def refuse_exposed(site: Site, is_repeatable: bool, real_value_of: Callable[[str], Any]) -> None:
    """Leaves the statement to Python if what catches its errors would miss variables that it assigns."""
    exposed = Names()
    for outer, names in site.function.liveness.after_error.items():
        final = getattr(outer, "finalbody", [])
        if site.parts[0] not in statements_in([outer])[1:] or site.parts[0] in statements_in(final):
            continue
        if isinstance(outer, ast.With):
            managers = (real_value_of(manager_name(item)) for item in outer.items)
            catches = not (is_repeatable or all(map(lets_errors_pass, managers)))
        else:
            # Whoever catches Ctrl-C by name wants to see how far the loop has got.
            catches = not is_repeatable or "KeyboardInterrupt" in read_in(x.type for x in outer.handlers if x.type)
        exposed |= names if catches else Names()
    if lost := sorted(exposed & assigned_in([site.statement])):
        reason = f"the function may read `{lost[0]}` after an error or Ctrl-C has ended the loop"
        raise Uncapturable(reason, "keep that in an attribute or an array")
