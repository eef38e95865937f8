"""Ends a raylet's agents with it. After a SIGKILL, the agents would call a dead head for minutes."""

import sys
import time
from contextlib import suppress

import psutil

if __name__ == "__main__":
    children = []
    with suppress(psutil.NoSuchProcess):
        raylet = psutil.Process(int(sys.argv[1]))
        children = raylet.children()
        while raylet.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
