"""Holds the methods of `str` and `bytes`, as loops over the codes of their characters.

Text never changes, so a slice or a character is a view of the same codes. What needs Unicode's tables is Python's.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .machine import codes_of, hash_of_bytes, text_like

IS_BRIEF = True
_LAST_ASCII = 127
_LONGEST_COPIED = 4096  # Python extends a longer text in place, where this would take quadratic time


def _alike(text: Any, other: Any) -> Any:
    if not isinstance(other, str if isinstance(text, str) else bytes):
        raise
    return codes_of(other)


def _matches(codes: Any, start: int, part: Any) -> bool:
    position = start
    for code in part:
        if codes[position] != code:
            return False
        position += 1
    return True


def _difference(text: Any, other: Any) -> int:
    """Gives a number that is negative if the text comes before the other, and zero if they are equal."""
    ours, theirs = codes_of(text), _alike(text, other)
    for position in range(min(len(ours), len(theirs))):
        if ours[position] != theirs[position]:
            return int(ours[position]) - int(theirs[position])
    return len(ours) - len(theirs)


def _search(text: Any, part: Any, start: int) -> int:
    codes, wanted = codes_of(text), _alike(text, part)
    for position in range(start, len(codes) - len(wanted) + 1):
        if _matches(codes, position, wanted):
            return position
    return -1


def _is_space(text: Any, code: Any) -> Any:
    if code > _LAST_ASCII and isinstance(text, str):
        raise
    return code == 32 or 9 <= code <= 13 or (28 <= code <= 31 and isinstance(text, str))


def _all_within(text: Any, spans: tuple[str, ...]) -> bool:
    for code in codes_of(text):
        if code > _LAST_ASCII and isinstance(text, str):
            raise
        if not any(ord(span[0]) <= code <= ord(span[1]) for span in spans):
            return False
    return len(text) > 0


def _shifted(text: Any, span: str, distance: int) -> Any:
    codes = codes_of(text).copy()
    for position in range(len(codes)):
        code = int(codes[position])
        if code > _LAST_ASCII and isinstance(text, str):
            raise
        codes[position] = code + distance if ord(span[0]) <= code <= ord(span[1]) else code
    return text_like(text, codes)


def equals_codes(text: Any, codes: tuple[int, ...]) -> bool:
    return len(text) == len(codes) and _matches(codes_of(text), 0, codes)


def character(number: Any) -> Any:
    if not 0 <= operator.index(number) < 0x110000:
        raise
    return text_like("", np.full(1, number, np.uint32))


def code_of(text: Any) -> int:
    if len(text) != 1:
        raise
    return int(codes_of(text)[0])


class Text:
    """Holds functions whose first argument is a `str` or a `bytes`."""

    def hash_of(self: Any) -> Any:
        """Gives Python's own hash, which goes by the narrowest form that holds every character."""
        codes, bits = codes_of(self), 0
        for code in codes:
            bits |= int(code)
        if bits < 256:
            return hash_of_bytes(codes.astype(np.uint8))
        return hash_of_bytes(codes.astype(np.uint16)) if bits < 65536 else hash_of_bytes(codes.copy())

    def __eq__(self: Any, other: Any) -> bool:
        if not isinstance(other, str if isinstance(self, str) else bytes):
            return False
        return len(self) == len(other) and _matches(codes_of(self), 0, codes_of(other))

    def __lt__(self: Any, other: Any) -> bool:
        return _difference(self, other) < 0

    def __le__(self: Any, other: Any) -> bool:
        return _difference(self, other) <= 0

    def __gt__(self: Any, other: Any) -> bool:
        return _difference(self, other) > 0

    def __ge__(self: Any, other: Any) -> bool:
        return _difference(self, other) >= 0

    def __contains__(self: Any, part: Any) -> bool:
        if isinstance(self, str) or isinstance(part, bytes):
            return _search(self, part, 0) >= 0
        if not 0 <= operator.index(part) < 256:
            raise
        return any(code == part for code in codes_of(self))

    def __add__(self: Any, other: Any) -> Any:
        ours, theirs = codes_of(self), _alike(self, other)
        if len(ours) > _LONGEST_COPIED:
            raise
        codes = np.empty(len(ours) + len(theirs), ours.dtype)
        codes[: len(ours)] = ours
        for position in range(len(theirs)):
            codes[len(ours) + position] = theirs[position]
        return text_like(self, codes)

    def join(self: Any, parts: Any, /) -> Any:
        between, pieces, length = codes_of(self), list(parts), 0
        for piece in pieces:
            length += len(between) + len(_alike(self, piece))
        codes, position = np.empty(length, between.dtype), 0
        for piece in pieces:
            for source in (codes_of(piece), between):
                for code in source:
                    codes[position] = code
                    position += 1
        return text_like(self, codes[: max(length - len(between), 0)])

    def startswith(self: Any, prefix: Any, /) -> bool:
        return len(_alike(self, prefix)) <= len(self) and _matches(codes_of(self), 0, codes_of(prefix))

    def endswith(self: Any, suffix: Any, /) -> bool:
        start = len(self) - len(_alike(self, suffix))
        return start >= 0 and _matches(codes_of(self), start, codes_of(suffix))

    def find(self: Any, part: Any, start: Any = 0, /) -> int:
        first = operator.index(start)
        return _search(self, part, max(first + len(self), 0) if first < 0 else first)

    def index(self: Any, part: Any, start: Any = 0, /) -> int:
        position = Text.find(self, part, start)
        if position < 0:
            raise
        return position

    def count(self: Any, part: Any, /) -> int:
        found, position = 0, _search(self, part, 0)
        while position >= 0:
            found, position = found + 1, _search(self, part, position + max(len(part), 1))
        return found

    def split(self: Any, sep: Any = None) -> Any:
        codes, parts, start = codes_of(self), [], 0
        if sep is None:
            for position in range(len(codes) + 1):
                if position == len(codes) or _is_space(self, codes[position]):
                    if position > start:
                        parts.append(self[start:position])
                    start = position + 1
            return parts
        if not len(sep):
            raise
        while start <= len(codes):
            stop = _search(self, sep, start)
            stop = len(codes) if stop < 0 else stop
            parts.append(self[start:stop])
            start = stop + len(sep)
        return parts

    def strip(self: Any) -> Any:
        codes, start, stop = codes_of(self), 0, len(self)
        while start < stop and _is_space(self, codes[start]):
            start += 1
        while start < stop and _is_space(self, codes[stop - 1]):
            stop -= 1
        return self[start:stop]

    def lower(self: Any) -> Any:
        return _shifted(self, "AZ", 32)

    def upper(self: Any) -> Any:
        return _shifted(self, "az", -32)

    def isdigit(self: Any) -> bool:
        return _all_within(self, ("09",))

    def isalpha(self: Any) -> bool:
        return _all_within(self, ("az", "AZ"))

    def isalnum(self: Any) -> bool:
        return _all_within(self, ("az", "AZ", "09"))

    def isspace(self: Any) -> bool:
        return len(self) > 0 and all(_is_space(self, code) for code in codes_of(self))
