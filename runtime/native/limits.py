"""Lets threadpoolctl see and limit the pool."""

from collections.abc import Callable
from typing import Any

import threadpoolctl

from ..build.processor import thread_count
from ..internals import CFFI_FILE_PREFIX

_limit = [0]  # none
_appliers: list[Callable[[int], Any]] = []


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "jitk"
    # A limit may be set before the pool's own library is built, so this hangs on one that jitk always has loaded.
    filename_prefixes = (CFFI_FILE_PREFIX,)

    def get_num_threads(self) -> int:
        return min(_limit[0] or thread_count(), thread_count())

    def set_num_threads(self, num_threads: int) -> None:
        _limit[0] = num_threads if num_threads < thread_count() else 0
        for apply in _appliers:
            apply(_limit[0])

    def get_version(self) -> None:
        return None


def obey(apply: Callable[[int], Any]) -> None:
    _appliers.append(apply)
    apply(_limit[0])


threadpoolctl.register(_Controller)
