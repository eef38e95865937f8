"""One HTML page that needs no other file."""

import base64
import io
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.figure import Figure

from spa_ray.reports import charts
from spa_ray.reports.records import Group
from spa_ray.reports.statistics import bootstrap_interval, interquartile_mean

MARK = b'<meta name="generator" content="spa-ray">'


class Picture(NamedTuple):
    title: str
    caption: str
    figure: Figure | None
    """None if it could not be drawn. The caption then says why."""


def render(title: str, groups: list[Group], pictures: list[Picture]) -> bytes:
    """Runs are compared only with those in the same env. `pictures` are of single runs."""
    envs: dict[str, list[Group]] = {}
    for group in groups:
        envs.setdefault(group.runs[0].env, []).append(group)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": _number, "embedded": _embedded}
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    sections = [(env, [(group, _typical(group)) for group in own], _charts(own)) for env, own in envs.items()]
    return template.render(title=title, groups=groups, sections=sections, pictures=pictures).encode(errors="replace")


def _typical(group: Group) -> tuple[float | None, tuple[float, float] | None]:
    values = group.values("last_return")
    return float(interquartile_mean(np.array(values))) if values else None, bootstrap_interval(values)


def _charts(groups: list[Group]) -> list[Picture]:
    if not any(run.evaluations for group in groups for run in group.runs):
        return []
    bands = "The line is the mean over seeds, and the band their range."
    pictures = [
        Picture("Return against steps", bands, charts.curves(groups, "steps")),
        Picture(
            "Return against cost",
            "A policy is priced at the rows that it was trained on.",
            charts.curves(groups, "costs"),
        ),
        Picture(
            "Before and after",
            "Each seed, from its offline return to its last. A cross marks its dip.",
            charts.before_and_after(groups),
        ),
        Picture(
            "Constrained rows",
            "Where the actor is held to the stored action. Online rows are dashed.",
            charts.constrained_shares(groups),
        ),
    ]
    if sum(len(group.runs) for group in groups) > 1:
        caption = "With a 95% bootstrap interval, which is too narrow for few seeds. Dots are seeds."
        pictures.append(Picture("Interquartile mean", caption, charts.typical_returns(groups)))
    if len({group.point.get("finetune.eta") for group in groups}) > 1:
        pictures.append(
            Picture(
                "η against return", "Dots are seeds, and the line joins their means.", charts.eta_against_return(groups)
            )
        )
    return pictures


def _number(value: Any, form: str = "") -> str:
    if value is None:
        return "–"
    return format(value, form or (",.0f" if abs(value) >= 100 else ".3g"))


def _embedded(figure: Figure) -> str:
    figure.savefig(content := io.BytesIO(), format="png", dpi=170)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
