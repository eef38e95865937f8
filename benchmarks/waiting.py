"""The share of finished runs that the learner spent waiting: python -m benchmarks.waiting RUN..."""

import sys
from collections.abc import Iterator

from benchmarks.timing import print_table
from spa_ray.runs.folder import Run


def rows(runs: list[str]) -> Iterator[list[str]]:
    for run in runs:
        rounds = [each for each in Run.open(run).metrics if each["phase"] == "finetune"]
        updating, waiting, scoring, planning = (
            [each[f"seconds_{part}"] for each in rounds] for part in ("updates", "waiting", "scoring", "planning")
        )
        # The first iteration holds a round that has no updates to hide behind.
        hidden = [0, *updating[1:]]
        late = [min(max(s + p - h, 0), w) for s, p, h, w in zip(scoring, planning, hidden, waiting, strict=True)]
        total = sum(updating) + sum(waiting)
        means = (f"{sum(part) / len(rounds):.2f} s" for part in (updating, scoring, planning))
        yield [run, *means, f"{sum(late) / total:.1%}", f"{sum(waiting) / total:.1%}"]


if __name__ == "__main__":
    print_table(["Run", "Updates", "Scoring", "Planning", "Waiting for plans", "All waiting"], rows(sys.argv[1:]))
