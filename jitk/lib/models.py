"""Says which class of this package stands for each of Python's containers."""

from typing import Any

from . import deques, dicts, lists, sets

_ALL: tuple[Any, ...] = (lists.List, dicts.Dict, dicts.DefaultDict, dicts.Counter, dicts.OrderedDict)
MODELS: dict[type, Any] = {model.stands_for: model for model in (*_ALL, sets.Set, deques.Deque)}
