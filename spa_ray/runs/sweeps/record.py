"""A sweep's folder: a run folder for each trial, and a record of how each has ended."""

import json
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

from spa_ray.errors import UserError
from spa_ray.files import FORMAT, check_format, write_json
from spa_ray.reports.statistics import interval
from spa_ray.runs.folder import RECORD, SWEEP_RECORD
from spa_ray.runs.home import Home
from spa_ray.runs.starting import KEPT_UNLESS_GIVEN, listed
from spa_ray.runs.sweeps.grid import Trial, label
from spa_ray.settings import flatten
from spa_ray.settings.changes import is_extended, refused_changes
from spa_ray.settings.sources import Values, stored_settings
from spa_ray.storage import exists, fetch

_FIGURES = ("last_return", "last_score", "final_return", "worst_return", "final_success", "cost_spent")


class Sweep(Home):
    ENTRIES = (SWEEP_RECORD,)

    @cached_property
    def trials(self) -> dict[str, dict[str, Any]]:
        """By folder: the `point` of the grid, the `settings`, the `status`, and the `summary` or the `error`."""
        if not (path := self.path / SWEEP_RECORD).exists():
            return {}
        check_format(record := json.loads(path.read_bytes()), path)
        return record["trials"]

    @property
    def failures(self) -> dict[str, str]:
        return {name: entry["error"] for name, entry in self.trials.items() if entry["status"] == "failed"}

    @property
    def table(self) -> list[dict[str, Any]]:
        """For each point of the grid, the means over its finished seeds, with 95% intervals."""
        rows: dict[str, list[dict[str, Any]]] = {}
        for name, entry in self.trials.items():
            if not name.startswith("pretraining/"):
                rows.setdefault(label(entry["point"]), []).append(entry)
        return [_row(entries) for entries in rows.values()]

    def kept_settings(self) -> Values:
        """Return what the sweep that is here took for the settings whose defaults it may not share."""
        trials = Sweep(fetch(str(self))).trials if exists(self.out(SWEEP_RECORD)) else {}
        if not (entry := next(reversed(trials.values()), None)):
            return {}
        stored = flatten(stored_settings(entry["settings"]))
        return {name: stored[name] for name in KEPT_UNLESS_GIVEN if name not in entry["point"]}

    def out(self, name: str) -> str:
        """Return where a trial's run is."""
        return f"{self.mirror.address}/{name}" if self.mirror else str(Path(self.path, name).absolute())

    def check(self, trials: list[Trial], fingerprint: str) -> None:
        """Refuse what would make the trials that have begun other runs. `fingerprint` is of the first one's data."""
        if exists(self.out(RECORD)):
            raise UserError(f"{self} holds a single run. Choose another `out` for the sweep.")
        faults = []
        for trial in trials:
            if self.has_begun(trial) and (entry := self.trials[trial.name])["status"] != "failed":
                faults += refused_changes(stored_settings(entry["settings"]), trial.settings, finetuning=False)
        if self.has_begun(trials[0]) and self.trials[trials[0].name].get("fingerprint", fingerprint) != fingerprint:
            faults.insert(0, "the dataset holds other rows than it did")
        if faults:
            listing = listed(list(dict.fromkeys(faults)))
            raise UserError(f"{self} holds a different sweep:{listing}\nUndo that, or choose another `out`.")

    def has_begun(self, trial: Trial) -> bool:
        return trial.name in self.trials and exists(self.out(f"{trial.name}/{RECORD}"))

    def is_over(self, trial: Trial, asha: bool) -> bool:
        entry = self.trials.get(trial.name, {})
        has_ended = entry.get("status") in ("finished", "stopped" if asha else None) and self.has_begun(trial)
        return has_ended and not is_extended(stored_settings(entry["settings"]), trial.settings)

    def begin(self, trials: list[Trial], left: list[Trial]) -> None:
        """Record the trials of the grid as it is now. The folders of others stay where they are."""
        entries = {trial.name: self.trials.get(trial.name, {}) for trial in trials}
        for trial in left:
            known = {key: value for key, value in entries[trial.name].items() if key == "fingerprint"}
            settings = trial.settings.model_dump(mode="json", exclude={"out"})
            entries[trial.name] = known | {"point": trial.point, "settings": settings, "status": "unfinished"}
        self.trials.clear()
        self.trials.update(entries)
        if self.mirror:
            self.mirror.take_over()
        self._write()

    def update(self, name: str, **facts: Any) -> None:
        self.trials[name] |= facts
        self._write()

    def _write(self) -> None:
        write_json(self.path / SWEEP_RECORD, {"format": FORMAT, "spa-ray": version("spa-ray"), "trials": self.trials})
        if self.mirror:
            self.mirror.push(self.path / SWEEP_RECORD)


def _row(entries: list[dict[str, Any]]) -> dict[str, Any]:
    row: dict[str, Any] = {"point": entries[0]["point"]}
    row |= {status: sum(e["status"] == status for e in entries) for status in ("finished", "stopped", "failed")}
    for name in _FIGURES:
        if values := [value for e in entries if (value := e.get("summary", {}).get(name)) is not None]:
            row |= {name: fmean(values), f"{name}_interval": interval(values)}
    return row
