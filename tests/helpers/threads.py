"""A second thread, for tests of what must not be lost."""

import contextlib
import threading


@contextlib.contextmanager
def meanwhile(step):
    """Another thread takes this step again and again."""
    stop = threading.Event()

    def repeat():
        while not stop.wait(0.0002):
            step()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
