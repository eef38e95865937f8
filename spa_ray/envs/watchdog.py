"""Turning a hang into an error, without moving the env off the main thread, which many simulators need."""

import faulthandler
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from spa_ray.errors import EnvError

_SIGNAL = signal.SIGVTALRM
"""One that neither Ray nor a simulator is likely to use."""
LAST_RESORT = 3
"""How many timeouts an expendable process is given. Native code may hang where no signal handler runs."""


@contextmanager
def watchdog(pulse: Callable[[], object], seconds: float, message: str, expendable: bool) -> Iterator[None]:
    """Raise an EnvError in the main thread whenever `pulse` has stayed the same for `seconds`."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    done, main = threading.Event(), threading.get_ident()

    def interrupt(*_: object) -> None:
        if not done.is_set():
            raise EnvError(message)

    def watch() -> None:
        last: object = None
        while not done.is_set():
            if (beat := pulse()) != last:
                last, since = beat, time.monotonic()
                if expendable:
                    faulthandler.dump_traceback_later(LAST_RESORT * seconds, exit=True, file=sys.__stderr__ or 2)
            elif time.monotonic() - since > seconds:
                since = time.monotonic()
                signal.pthread_kill(main, _SIGNAL)
            done.wait(seconds / 10)
        if expendable:
            faulthandler.cancel_dump_traceback_later()

    with ExitStack() as stack:
        stack.callback(signal.signal, _SIGNAL, signal.signal(_SIGNAL, interrupt))
        (thread := threading.Thread(target=watch, daemon=True)).start()
        stack.callback(thread.join)
        stack.callback(done.set)
        yield
