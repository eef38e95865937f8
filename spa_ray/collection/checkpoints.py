"""A checkpoint as a folder of safetensors files, with no pickles. docs/format.md describes them."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from spa_ray.collection.campaign import Progress
from spa_ray.collection.harvest import ROWS, Harvest, save_rows
from spa_ray.errors import DamageError, note
from spa_ray.files import Arrays, group, make_folder, pack, prefixed, unpack, write_atomically
from spa_ray.settings import Settings
from spa_ray.settings.sources import stored_settings

STATE_FILE = "state.safetensors"
PREVIOUS_FILE = "previous.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    settings: Settings
    data_fingerprint: str
    loss_behaviour: list[float]
    """What the user's actor loss did on fixed inputs; empty without one."""
    ground_fingerprint: str
    """Of the user's cost and candidates; empty without them."""
    iteration: int
    progress: Progress
    stats: dict[str, float]
    """Of the latest updates."""
    learner: Arrays
    estimator: Arrays
    harvests: list[Harvest]

    def save(self, folder: Path) -> None:
        """Write the rows that are not there yet, and then the state, which names them. The one before it is kept."""
        present = set(os.listdir(make_folder(folder / ROWS)))  # noqa: PTH208 - making paths would grow with the run
        for harvest in self.harvests:
            for worker, name in enumerate(harvest.files):
                if name and name not in present:
                    save_rows(folder, name, harvest.of_worker(worker))
        write_atomically(folder / STATE_FILE, self.pack(), keep_as=folder / PREVIOUS_FILE)

    def pack(self) -> bytes:
        facts = {
            "settings": self.settings.model_dump(mode="json"),
            "data_fingerprint": self.data_fingerprint,
            "loss_behaviour": self.loss_behaviour,
            "ground_fingerprint": self.ground_fingerprint,
            "iteration": self.iteration,
            "progress": asdict(self.progress),
            "stats": self.stats,
            "rows": [(harvest.round, harvest.files) for harvest in self.harvests],
        }
        return pack(prefixed("learner", self.learner) | prefixed("estimator", self.estimator), facts)

    @classmethod
    def load(cls, folder: Path) -> Checkpoint:
        """Read the newest state or, if that is damaged, the one before it."""
        try:
            return cls.read(folder / STATE_FILE)
        except DamageError as damage:
            try:
                previous = cls.read(folder / PREVIOUS_FILE)
            except DamageError:
                raise damage from None
            if (folder / STATE_FILE).exists():  # Otherwise a crash came between two renames.
                note(f"The newest checkpoint in {folder} is damaged, so the one before it is used.")
            return previous

    @classmethod
    def read(cls, file: Path) -> Checkpoint:
        arrays, facts = unpack(file)
        return cls(
            settings=stored_settings(facts["settings"]),
            data_fingerprint=facts["data_fingerprint"],
            loss_behaviour=facts["loss_behaviour"],
            ground_fingerprint=facts.get("ground_fingerprint", ""),
            iteration=facts["iteration"],
            progress=TypeAdapter(Progress).validate_python(facts["progress"]),
            stats=facts["stats"],
            learner=prefixed("average_actor", group("learner.actor.params", arrays)) | group("learner", arrays),
            estimator=group("estimator", arrays),
            harvests=[Harvest.load(file.parent, *entry) for entry in facts["rows"]],
        )
