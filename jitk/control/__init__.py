"""Compiles loops and branches: it interprets a function's source on stand-ins, into a region."""

from types import CodeType
from weakref import WeakKeyDictionary

# The global that hooked code calls before a statement that may become a region.
HOOK = "<jitk hook>"
ORIGINALS: WeakKeyDictionary[CodeType, CodeType] = WeakKeyDictionary()  # of hooked code


def unhooked(code: CodeType) -> CodeType:
    return ORIGINALS.get(code, code)
