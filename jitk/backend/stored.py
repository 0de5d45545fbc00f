"""Keeps a graph's plans in the disk cache, so that a warm start runs none of the passes."""

import json
import os
from functools import cache

from .. import codegen, runtime
from ..runtime.build import cache as disk
from ..runtime.native.program import Variant


@cache
def _edition() -> str:
    """Gives a key that changes with any file of the passes or the executor, as a plan is no safer than their code."""
    folders = [entry.path for entry in os.scandir(codegen.__path__[0]) if entry.is_dir() and entry.name[0] != "_"]
    folders += [
        *codegen.__path__,
        os.path.join(*codegen.__path__, "c", "include"),
        os.path.join(*runtime.__path__, "native"),
    ]
    files = [(entry.name, entry.stat()) for folder in folders for entry in os.scandir(folder) if entry.is_file()]
    return repr(sorted((name, status.st_size, status.st_mtime_ns) for name, status in files))


def plans_key(*facts: str) -> str:
    return disk.key_of("plans", _edition(), *facts)


def read_plans(key: str) -> list[Variant]:
    return [Variant(*fields) for fields in json.loads(disk.recall(key) or "[]")]


def write_plans(key: str, variants: list[Variant]) -> None:
    disk.keep(key, json.dumps(variants, separators=(",", ":")))
