"""Writes the Python function that replays a call: the guards first, then one run of the program."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import Cause

MISS = object()

Replay = Callable[[tuple[Any, ...], dict[str, Any]], Any]


class Script:
    """A source is the name of a variable in the script, which holds some value that the call read."""

    def __init__(self) -> None:
        self.obstacle: Cause | None = None  # the first reason why the call cannot be replayed
        self.guards: dict[str, None] = {}  # lines; an exception among them is a miss too
        self.constants: dict[str, Any] = {"MISS": MISS}
        self._variables: dict[str, str] = {}  # by expression
        self._constant_names: dict[int, str] = {}

    @property
    def is_replayable(self) -> bool:
        return self.obstacle is None

    def constant(self, value: Any) -> str:
        if value is None or (type(value) in (int, bool, str) and len(repr(value)[:99]) < 99):
            return f"({value!r})"
        if type(value) is float and np.isfinite(value):
            return f"({value!r})"
        if id(value) not in self._constant_names:
            name = self._constant_names[id(value)] = f"c{len(self.constants)}"
            self.constants[name] = value
        return self._constant_names[id(value)]

    def bind(self, expression: str) -> str:
        if expression not in self._variables:
            self._variables[expression] = f"v{len(self._variables)}"
            self.guards[f"{self._variables[expression]} = {expression}"] = None
        return self._variables[expression]

    def path(self, source: str) -> str:
        """One expression for a source, which needs none of the script's variables."""
        expressions = list(self._variables)
        return re.sub(
            r"""'[^']*'|"[^"]*"|\bv(\d+)\b""", lambda m: self.path(expressions[int(m[1])]) if m[1] else m[0], source
        )

    def is_argument(self, source: str) -> bool:
        return bool(re.fullmatch(r"(kw)?args\[[^]]*\]", self.path(source)))

    def miss_if(self, condition: str) -> None:
        self.guards[f"if {condition}: return MISS"] = None

    def require_type(self, source: str, kind: type) -> None:
        if source not in self.constants:
            self.miss_if(f"type({source}) is not {self.constant(kind)}")

    def require_same(self, source: str, value: Any) -> None:
        if source not in self.constants:
            self.guards.pop(f"if type({source}) is not {self.constant(type(value))}: return MISS", None)
            self.miss_if(f"{source} is not {value if value is None or type(value) is bool else self.constant(value)}")

    def require_equal(self, source: str, value: Any) -> None:
        """The type is guarded already. Equality alone would confuse 0.0 with -0.0, and miss NaN."""
        if isinstance(value, (float, complex, np.inexact)) and (
            value != value or not value.real or isinstance(value, complex | np.complexfloating)
        ):
            self.miss_if(f"repr({source}) != {repr(value)!r}")
        else:
            self.miss_if(f"{source} != {self.constant(value)}")

    def build(self, guards: list[str], body: list[str]) -> Replay:
        lines = ["def replay(args, kwargs):", "    try:", *(f"        {line}" for line in guards or ["pass"])]
        lines += ["    except Exception:", "        return MISS", *(f"    {line}" for line in body)]
        text = "\n".join(lines)
        namespace = {
            name: self.constants[name] for name in ["MISS", *re.findall(r"\bc\d+\b", text)] if name in self.constants
        }
        exec(compile(text, "<jitk replay>", "exec"), namespace)
        replay: Replay = namespace.pop("replay")
        return replay
