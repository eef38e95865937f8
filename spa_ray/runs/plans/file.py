"""The plan file: JSON that people read, and may edit. docs/collecting.md describes it."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from spa_ray.errors import UserError
from spa_ray.files import FORMAT, check_format, write_atomically
from spa_ray.settings.schema import Amount, Cost, Count, Forbidden, Position, Section, Sensitive, Size


class Terms(Section):
    """The settings of `collect` that the plan was made under, and is carried out under."""

    budget: Amount
    cost: Cost
    coordinates: Annotated[list[Count], Field(min_length=1)]
    step_cost: Amount
    rollout_steps: Size
    sensitive: list[Sensitive]
    forbidden: list[Forbidden]


class PlannedStop(Section):
    candidate: int | None = None
    """Its row among the candidates that were offered."""
    position: Position | None = None
    prize: float | None = None
    cost: float | None = None
    observation: Position
    state: Position | None = None


class PlannedRoute(Section):
    home: Position
    stops: list[PlannedStop]


class PlanFile(Section):
    format: int = FORMAT
    dataset: str
    env: str | None
    strategy: str
    cost: float
    prize: float
    optimal: bool
    margin: float
    collect: Terms
    routes: list[PlannedRoute]

    def save(self, path: Path) -> None:
        text = json.dumps(self.model_dump(mode="json"), indent=2, ensure_ascii=False)
        one_line_each = re.sub(r'\[\n([^"{}\[\]]*)\]', lambda numbers: f"[{' '.join(numbers[1].split())}]", text)
        write_atomically(path, one_line_each.encode() + b"\n")

    @classmethod
    def load(cls, path: Path) -> PlanFile:
        try:
            content = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
        except OSError as error:
            raise UserError(f"Cannot read the plan {path}: {error.strerror}. Check the path.") from error
        except ValueError as error:
            raise UserError(f"{path} is not valid JSON: {error}. Correct it, or plan again.") from error
        if isinstance(content, dict) and isinstance(content.get("format"), int):
            check_format(content, path)
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"])) or "the top"
            raise UserError(f"{path} is not a plan. At {place}: {fault['msg']}. Correct it, or plan again.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if len(entries := dict(pairs)) < len(pairs):
        raise ValueError(f"{max(entries, key=names.count)} is given twice")
    return entries
