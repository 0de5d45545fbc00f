"""Warns just once about the machine's set-up, since such a warning would otherwise come with every function."""

import warnings
from collections.abc import Hashable

_given: set[Hashable] = set()


def warn_once(subject: Hashable, message: str) -> None:
    if subject not in _given:
        _given.add(subject)
        warnings.warn(message, RuntimeWarning, stacklevel=1)
