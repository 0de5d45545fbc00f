from collections.abc import Callable


class UnsupportedError(Exception):
    """Under `strict=True`, some array work could only be done by NumPy. The message gives the line and a remedy."""


class Untraceable(Exception):
    """A rule cannot express this call as a graph, so NumPy is to run it. Users never see this."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy


class ValuePending(Untraceable):
    """A rule needs a value that is not computed yet. It is tried again after `obtain`, or else after a flush."""

    def __init__(self, reason: str, obtain: Callable[[], object] | None = None) -> None:
        super().__init__(reason)
        self.obtain = obtain
