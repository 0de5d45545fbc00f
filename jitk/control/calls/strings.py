"""Gives the operators and the methods of `str` and `bytes` their meanings, where Python cannot work them out now."""

from __future__ import annotations

import operator
from functools import partial
from types import FunctionType
from typing import Any

from ...lib import machine, strings
from ...numpy_api.c_calls import add_call, first_address
from ...runtime import internals
from ..composites import Composite, class_of
from ..meanings import Tracer, means
from ..operators import varies
from ..scalars import Exit, is_integer, is_run_time, refuse
from ..strings import as_text, character_at, is_long_argument, is_text, text_of
from ..subscripts import position_of

_LONGEST_SPELLED = 16  # characters of a constant, each of which gets a comparison of its own
_MIRRORED = {operator.lt: operator.gt, operator.le: operator.ge, operator.gt: operator.lt, operator.ge: operator.le}


def _needs_a_region(tracer: Tracer, *args: Any) -> bool:
    sources = (tracer.region.trace.capture.target_of(arg)[1] for arg in args)
    is_given = is_text(args[0]) and is_long_argument(tracer.region, args[0])
    return is_given or (is_text(args[0]) and (varies(args) or any(sources)))


def _method(function: Any, tracer: Tracer, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not _needs_a_region(tracer, owner, *args):
        return NotImplemented
    if function in (strings.Text.startswith, strings.Text.endswith) and not all(map(is_text, args)):
        raise refuse("a test for several prefixes")
    return tracer.call(function, [as_text(tracer.region, owner), *args], kwargs)


for _name, _function in vars(strings.Text).items():
    if type(_function) is FunctionType and _name not in ("hash_of", "__eq__"):
        _targets = (
            [getattr(operator, _name)] if _name.startswith("__") else [getattr(str, _name), getattr(bytes, _name)]
        )
        means(*_targets, *[operator.iadd] * (_name == "__add__"))(partial(_method, _function))


def _equals(is_negated: bool, tracer: Tracer, first: Any, second: Any) -> Any:
    text, other = (first, second) if is_text(first) and type(first) not in (str, bytes) else (second, first)
    if not is_text(text) or type(text) in (str, bytes):
        return NotImplemented
    text = as_text(tracer.region, text)
    if isinstance(other, str | bytes) and type(other) is text.kind and len(other) <= _LONGEST_SPELLED:
        found = tracer.call(strings.equals_codes, [text, tuple(machine.codes_of(other).tolist())], {})
    else:
        found = tracer.call(strings.Text.__eq__, [text, other], {})
    return tracer.operate(operator.xor, found, is_negated)


means(operator.eq)(partial(_equals, False))
means(operator.ne)(partial(_equals, True))


@means(operator.getitem)
def _item(tracer: Tracer, owner: Any, key: Any) -> Any:
    if not _needs_a_region(tracer, owner, key):
        return NotImplemented
    region, text = tracer.region, as_text(tracer.region, owner)
    if type(key) is slice:
        return text_of(region, text.kind, tracer.get_item(text.parts[0], key))
    if not is_integer(key):
        raise Exit
    message = "string index out of range" if text.kind is str else "index out of range"
    return character_at(region, text, position_of(region, key, text.parts[0].layout.size, lambda *_: message)[0])


@means(len)
def _length(tracer: Tracer, text: Any, /) -> Any:
    if not _needs_a_region(tracer, text):
        return NotImplemented
    return tracer.region.integer(as_text(tracer.region, text).parts[0].layout.size)


@means(ord)
def _code(tracer: Tracer, text: Any, /) -> Any:
    if type(text) in (str, bytes):
        return ord(text)
    return tracer.call(strings.code_of, [text], {}) if is_text(text) else NotImplemented


@means(chr)
def _character(tracer: Tracer, number: Any, /) -> Any:
    return tracer.call(strings.character, [number], {}) if is_run_time(number) else NotImplemented


@means(machine.codes_of)
def _codes(tracer: Tracer, text: Any) -> Any:
    return as_text(tracer.region, text).parts[0]


@means(machine.text_like)
def _text(tracer: Tracer, other: Any, codes: Any) -> Composite:
    return text_of(tracer.region, class_of(other), codes)  # type: ignore[no-any-return]


@means(machine.hash_of_bytes)
def _hash(tracer: Tracer, array: Any) -> Any:
    region, function = tracer.region, internals.hash_function()
    arguments = first_address(region, array), region.node_of(array.layout.size * array.dtype.itemsize)
    code = add_call(region, function, arguments, [region.memory_of(array.storage)], [], 0)
    return region.integer(region.size_of(code))
