"""Ctrl-C, and the SIGTERM that schedulers and `ray job stop` send."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


@contextmanager
def handling(handler: Callable[..., None], *numbers: int) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def sigterm_as_ctrl_c() -> AbstractContextManager[None]:
    """Ray sets a handler of its own when it starts, so this is needed again after that."""
    return handling(lambda *_: signal.raise_signal(signal.SIGINT), signal.SIGTERM)


@contextmanager
def winding_down(prepare: Callable[[], None]) -> Iterator[None]:
    """At a first signal, run `prepare` beside the main thread and then interrupt that. A second interrupts at once."""
    is_asked, is_over, main = threading.Event(), threading.Event(), threading.get_ident()

    def wind_down() -> None:
        try:
            prepare()
        finally:
            if not is_over.is_set():
                signal.pthread_kill(main, signal.SIGINT)

    def handle(*_: object) -> None:
        if is_asked.is_set():
            raise KeyboardInterrupt
        is_asked.set()
        threading.Thread(target=wind_down, daemon=True).start()

    with handling(handle, signal.SIGINT, signal.SIGTERM):
        try:
            yield
        finally:
            is_over.set()
