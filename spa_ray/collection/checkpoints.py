"""A checkpoint as a folder of safetensors files, with no pickles.

`state.safetensors` is replaced last and in one step. It names the files under `rows/` that belong to it, one for
each round, and those are written once.
"""

from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from spa_ray.collection.campaign import Progress
from spa_ray.collection.harvest import Harvest
from spa_ray.data.transitions import Transitions
from spa_ray.errors import UserError
from spa_ray.files import Arrays, group, pack, prefixed, unpack, write_atomically
from spa_ray.settings import Settings, make_settings

STATE_FILE = "state.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    settings: Settings
    data_fingerprint: str
    loss_behaviour: list[float]
    """What the user's actor loss did on fixed inputs; empty without one."""
    iteration: int
    progress: Progress
    stats: dict[str, float]
    """Of the latest updates."""
    learner: Arrays
    estimator: Arrays
    harvests: list[Harvest]

    def save(self, folder: Path) -> None:
        rows = folder / "rows"
        rows.mkdir(parents=True, exist_ok=True)
        present = {path.stem for path in rows.glob("round-*.safetensors")}
        for harvest in self.harvests:
            if harvest.name not in present:
                content = pack(harvest.rows.arrays(), {"round": harvest.round, "worker_rows": harvest.worker_rows})
                write_atomically(rows / f"{harvest.name}.safetensors", content)
        names = [harvest.name for harvest in self.harvests]
        facts = {
            "settings": self.settings.model_dump(mode="json"),
            "data_fingerprint": self.data_fingerprint,
            "loss_behaviour": self.loss_behaviour,
            "iteration": self.iteration,
            "progress": asdict(self.progress),
            "stats": self.stats,
            "rows": names,
        }
        arrays = prefixed("learner", self.learner) | prefixed("estimator", self.estimator)
        write_atomically(folder / STATE_FILE, pack(arrays, facts))

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint":
        arrays, facts = unpack(folder / STATE_FILE)
        return cls(
            settings=make_settings(facts["settings"]),
            data_fingerprint=facts["data_fingerprint"],
            loss_behaviour=facts["loss_behaviour"],
            iteration=facts["iteration"],
            progress=TypeAdapter(Progress).validate_python(facts["progress"]),
            stats=facts["stats"],
            learner=group("learner", arrays),
            estimator=group("estimator", arrays),
            harvests=[_load_harvest(folder / "rows" / f"{name}.safetensors") for name in facts["rows"]],
        )


def _load_harvest(path: Path) -> Harvest:
    arrays, facts = unpack(path)
    harvest = Harvest(facts["round"], Transitions(**arrays), facts["worker_rows"])  # type: ignore[arg-type]
    if harvest.name != path.stem:
        raise UserError(f"{path} is damaged. Restore it from a copy.")
    return harvest
