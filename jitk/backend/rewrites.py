"""Keeps SymPy's answers in the disk cache, so that a warm start does not import it."""

import json
from functools import lru_cache

from ..codegen.algebra.formula import Formula
from ..runtime.build import cache as disk

# Raise it when the algebra finds more. An older answer is never wrong, only less good.
_EDITION = "1"


@lru_cache(maxsize=1024)
def cheaper(formula: Formula) -> Formula | None:
    key = disk.key_of("algebra", _EDITION, repr(formula))
    if (note := disk.recall(key)) is None:
        from ..codegen.algebra import search as algebra

        answer = algebra.cheaper(formula)
        note = json.dumps(answer.steps if answer else ())
        disk.keep(key, note)
    steps = tuple(map(tuple, json.loads(note)))
    return formula._replace(steps=steps) if steps else None
