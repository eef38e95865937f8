"""Taking turns, and reporting medians with their spread."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).parent.parent
Samples = dict[str, list[float]]


class Contestant:
    """A module of `benchmarks.contestants`, kept alive in a process on pinned cores."""

    def __init__(self, arguments: str, python: Path | str = sys.executable, cores: int = 1) -> None:
        pinned = sorted(os.sched_getaffinity(0))[-cores:]
        self._process = subprocess.Popen(
            [python, "-m", *f"benchmarks.contestants.{arguments}".split()],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, pinned),
        )
        self.rate(100)  # Compiling and warming up are not timed.
        self._updates = 100 * max(round(self.rate(100) / 100), 1)

    def rate(self, updates: int) -> float:
        print(updates, file=self._process.stdin, flush=True)
        return next(float(line.split()[1]) for line in self._process.stdout if line.startswith("rate "))

    def __call__(self) -> float:
        """Return the updates a second over about a second."""
        return self.rate(self._updates)


def timed(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def command(*arguments: object) -> tuple[float, int]:
    """Run Python, and return its seconds and the peak memory of its largest process in bytes."""
    # Through a small process in between, since a child's peak memory starts from its parent's.
    script = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    seconds, peak = subprocess.check_output(
        [sys.executable, "-c", script, sys.executable, *map(str, arguments)], cwd=ROOT
    ).split()
    return float(seconds), int(peak) * 1024


def interleave(measures: dict[str, Callable[[], float]], rounds: int) -> Samples:
    """Take one sample of each in turn, so that a change in the machine's speed hits all alike."""
    samples: Samples = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            samples[name].append(measure())
    return samples


def spread(values: Iterable[float], form: str = ",.0f") -> str:
    values = list(values)
    return f"{statistics.median(values):{form}} ({min(values):{form}}–{max(values):{form}})"


def ratio(above: list[float], below: list[float]) -> str:
    return spread((a / b for a, b in zip(above, below, strict=True)), ".2f")


def table_lines(header: list[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    for row in chain([header, ["---"] * len(header)], rows):
        yield f"| {' | '.join(row)} |\n"


def print_table(header: list[str], rows: Iterable[Iterable[str]]) -> None:
    """Show each row as soon as it is measured."""
    for line in table_lines(header, rows):
        print(line, end="", flush=True)
    print()
