"""Ctrl-C and SIGTERM as a request to stop, so that no update is left half done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred(stop: threading.Event) -> Iterator[None]:
    """The first signal sets `stop`, and is raised when the block ends. A second is raised at once.

    Raising wherever the program happens to be can also lose the signal: a callback from C, as in
    Numba's loader, swallows exceptions.
    """
    heard = False

    def hear(*_: object) -> None:
        nonlocal heard
        if heard:
            raise KeyboardInterrupt
        heard = True
        stop.set()

    ours = threading.current_thread() is threading.main_thread()
    wanted = (signal.SIGINT, signal.SIGTERM) if ours else ()
    numbers = [each for each in wanted if signal.getsignal(each) is signal.default_int_handler]
    for number in numbers:
        signal.signal(number, hear)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
    if heard:
        raise KeyboardInterrupt
