"""What a run prints: the bill, its progress and its summary."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from spa_ray.collection.campaign import Campaign
from spa_ray.runs.folder import Run
from spa_ray.settings import Settings

LINE_SECONDS = 10
"""The time between lines of progress, when they do not go to a terminal."""
_ENDINGS = {
    "env_steps": "all steps are taken",
    "budget": "the budget ran out",
    "max_env_steps": "max_env_steps is reached",
}


class Display:
    def __init__(self, quiet: bool = False) -> None:
        # Without markup, brackets in users' paths and names stay as they are.
        self._console = Console(quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def say(self, text: str) -> None:
        self._console.print(text)

    def table(self, rows: dict[str, str]) -> None:
        self.say("\n".join(f"{label:<12} {text}" for label, text in rows.items()))

    def bill(self, campaign: Campaign, out: str, resumes: bool = False) -> None:
        """Announce the most that the rest of the run will take."""
        task, limits, collect, steps = campaign.task, campaign.limits, campaign.settings.collect, campaign.steps_left
        rows = {"Data": f"{task.data.origin.name}: {len(task.data):,} rows in {len(task.data.ends):,} episodes"}
        if resumes:
            rows["Resuming"] = f"after {campaign.progress.updates:,} updates and {campaign.ledger.env_steps:,} steps"
        elif campaign.progress.updates:
            rows["From"] = f"{campaign.settings.start.run}, after its {campaign.progress.updates:,} updates"
        rows["Pre-training"] = f"{campaign.pretraining_left:,} updates"
        if task.site and limits:
            evaluation_steps = campaign.evaluations_left * limits.evaluation_steps
            billed = f", billed up to {evaluation_steps * limits.eval_step_cost:,.6g}" if limits.eval_step_cost else ""
            rows["Collection"] = f"up to {steps:,} steps in {task.site.blueprint.spec.id}, starts by {collect.strategy}"
            rows["Evaluation"] = (
                f"up to {evaluation_steps:,} steps ({campaign.evaluations_left} × {limits.episodes} episodes "
                f"× {limits.episode_steps:,} steps){billed}"
            )
            rows["Env steps"] = f"up to {steps + evaluation_steps:,} in all"
            rows["Env steps"] += f", after {task.replay_steps:,} that checked the log" * bool(task.replay_steps)
            rows["Budget"] = "none" if collect.budget is None else f"{collect.budget:,.6g}"
            rows["Budget"] += f" ({collect.cost} travel, and {collect.step_cost:g} a step)"
        self.table(rows | {"Folder": out})

    @contextmanager
    def progress(
        self, campaign: Campaign, settings: Settings, device: str
    ) -> Iterator[Callable[[dict[str, Any]], None]]:
        """Yield a function that shows an iteration's metrics: on a bar in a terminal, otherwise as plain lines."""
        mode = "compiled" if settings.learner.compile else "uncompiled"
        self.table(
            {"Learner": f"{device}, {settings.learner.precision}, {mode}; workers: {settings.resources.workers}"}
        )
        columns = BarColumn(bar_width=12), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
        bar = Progress(*columns, console=self._console, disable=not self._console.is_interactive, refresh_per_second=2)
        item = bar.add_task("starting", total=None)
        recent = deque([(time.monotonic(), campaign.progress.updates)], maxlen=8)
        printed = (-math.inf, 0)

        def show(metrics: dict[str, Any]) -> None:
            nonlocal printed
            now, evaluations = time.monotonic(), len(campaign.scoreboard.history)
            recent.append((now, metrics["updates"]))
            line = _describe(campaign, metrics, rate=(recent[-1][1] - recent[0][1]) / (now - recent[0][0]))
            total = metrics["updates"] + campaign.updates_left
            bar.update(item, description=line, completed=metrics["updates"], total=total)
            if bar.disable and (now - printed[0] >= LINE_SECONDS or evaluations != printed[1]):
                self.say(f"{metrics['updates'] / max(total, 1):4.0%} {line}")
                printed = now, evaluations

        with bar:
            yield show

    def summary(self, run: Run) -> None:
        summary, rows = run.summary, {}
        for name, form in (("return", ",.5g"), ("score", ".1f"), ("success", ".0%")):
            before, after = summary.get(f"offline_{name}"), summary.get(f"final_{name}")
            if before is not None and after is not None:
                rows[name.capitalize()] = f"{before:{form}} offline -> {after:{form}} final"
        if "Score" in rows:
            rows["Score"] += _scale(summary["score_references"])
        if "constrained_offline" in summary:
            rows["Constrained"] = (
                "{constrained_offline:.0%} of offline and {constrained_online:.0%} of online rows".format(**summary)
            )
            rows["Constrained"] += (
                f", with η = {summary['eta']:.2g}" if run.settings.finetune.method == "spa" and "eta" in summary else ""
            )
        if summary.get("divergences"):
            rows["Diverged"] = f"{summary['divergences']} × while pre-training, and went on with new critics"
        rows["Steps"] = "{env_steps:,} collected, {eval_steps:,} evaluating; {updates:,} updates".format(**summary)
        rows["Cost"] = _cost(summary["cost_spent"], summary["budget"])
        if summary["cost_lost"]:
            rows["Cost"] += f"; up to {summary['cost_lost']:,.6g} lost in crashes"
        self.table(rows | {"Ended": _ENDINGS[summary["stopped_by"]], "Run": str(run)})

    def sweep(self, rows: dict[str, dict[str, Any]], failures: dict[str, str], out: str) -> None:
        """Print the means for each point of the grid."""
        lines = [["Setting", "Seeds", "Last return (95% interval)", "Last score", "Final return", "Cost"]]
        for name, row in rows.items():
            others = "".join(f", {row[status]} {status}" for status in ("stopped", "failed") if row[status])
            last = _mean(row["last_return"], row["last_return_interval"], "") if "last_return" in row else ""
            means = (f"{row[key]:,.5g}" if key in row else "" for key in ("last_score", "final_return", "cost_spent"))
            lines.append([name, f"{row['finished']}{others}", last, *means])
        columns = [(max(map(len, cells)), cells) for cells in zip(*lines, strict=True) if any(cells[1:])]
        for i in range(len(lines)):
            self.say("   ".join(cells[i].ljust(width) for width, cells in columns).rstrip())
        for name, error in failures.items():
            self.table({"Failed": f"{name}: {error}"})
        self.table({"Sweep": out})

    def evaluation(self, result: dict[str, Any]) -> None:
        rows = {"Episodes": str(result["episodes"]), "Mean return": _mean(result["mean_return"], result["interval"])}
        rows["Worst return"] = "{worst_return:,.5g}, from seed {worst_seed}".format(**result)
        for name, form in (("score", ".1f"), ("success", ".0%")):
            if result[name] is not None:
                rows[name.capitalize()] = format(result[name], form)
        if "Score" in rows:
            rows["Score"] += _scale(result["score_references"])
        if baseline := result.get("baseline"):
            rows["Baseline"] = _mean(baseline["mean_return"], baseline["interval"])
            rows["Baseline"] += f"; worst {baseline['worst_return']:,.5g}"
            rows["Gain"] = _mean(result["gain"], result["gain_interval"])
            rows["Gain"] += "; better on {wins} of {episodes} paired episodes".format(**result)
        self.table(rows)


def _scale(references: dict[str, Any]) -> str:
    return " (0 and 100 are returns of {low:,.5g} and {high:,.5g}, by {source})".format(**references)


def _mean(mean: float, interval: tuple[float, float] | None, name: str = "95% interval: ") -> str:
    return f"{mean:,.5g}" + (f" ({name}{interval[0]:,.5g} to {interval[1]:,.5g})" if interval else "")


def _describe(campaign: Campaign, metrics: dict[str, Any], rate: float) -> str:
    parts = [metrics["phase"], f"{rate:,.0f} updates/s"]
    if not math.isnan(metrics["return"]):
        parts.append(f"return {metrics['return']:,.5g}")
    if not math.isnan(metrics["success"]):
        parts.append(f"success {metrics['success']:.0%}")
    if campaign.settings.collect.budget is not None:
        parts.append(f"budget {metrics['cost_spent'] / (campaign.settings.collect.budget or 1):.0%} used")
    if rate:
        parts.append(f"{timedelta(seconds=round(campaign.updates_left / rate))} left")
    return ", ".join(parts)


def _cost(spent: float, budget: float | None) -> str:
    return f"{spent:,.6g}" + (", with no budget" if budget is None else f" of {budget:,.6g}")
