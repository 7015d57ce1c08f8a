"""Keeping Ctrl-C out of callbacks, such as LLVM's and those of a fork, which would swallow it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C, and a command's SIGTERM, until the block ends."""
    numbers, caught = (signal.SIGINT, signal.SIGTERM), list[int]()
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is signal.default_int_handler:
                signal.signal(number, lambda received, _: caught.append(received))
                stack.callback(signal.signal, number, signal.default_int_handler)
        yield
    if caught:
        raise KeyboardInterrupt
