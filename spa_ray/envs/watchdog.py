"""Turning a hang into an error, without moving the env off the main thread, which many simulators need."""

import faulthandler
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from spa_ray.errors import EnvError

_SIGNAL = signal.SIGVTALRM
"""One that neither Ray nor a simulator is likely to use."""
LOOKS = 10
"""How often in one timeout the pulse is taken."""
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

    def arm() -> None:
        if expendable:
            faulthandler.dump_traceback_later(LAST_RESORT * seconds, exit=True, file=sys.__stderr__ or 2)

    def watch() -> None:
        last, silent = object(), 0
        while not done.wait(seconds / LOOKS):  # Looks are counted, since a clock runs on while the process is stopped.
            beat = pulse()
            last, silent = beat, silent + 1 if beat == last else 0
            if silent and silent % LOOKS == 0:
                signal.pthread_kill(main, _SIGNAL)
            elif not silent:
                arm()

    with ExitStack() as stack:
        stack.callback(signal.signal, _SIGNAL, signal.signal(_SIGNAL, interrupt))
        if expendable:
            stack.callback(faulthandler.cancel_dump_traceback_later)
        arm()
        (thread := threading.Thread(target=watch, daemon=True)).start()
        stack.callback(thread.join)
        stack.callback(done.set)
        yield
