"""Projects and their use, as users see them."""

from collections import defaultdict
from collections.abc import Iterable
from math import prod
from typing import Any

from haizead.model.projects import Project, Projects
from haizead.model.resources import CORE, in_user_units
from haizead.model.usage import Totals

HOUR_S = 3600


def usage_views(projects: Projects, amounts: Iterable[tuple[str, Totals]]) -> list[dict[str, Any]]:
    """In the order of the tree. A project's figures include its children's."""
    totals: dict[str, Totals] = defaultdict(Totals, dict.fromkeys(projects.listed, Totals()))
    in_all = 0.0
    for name, each in amounts:
        in_all += each.share
        for project in projects.lineage(name):
            totals[project.name] = totals[project.name].plus(each)
    lines = {name: list(projects.lineage(name)) for name in totals}
    sibling_weights: dict[str | None, float] = defaultdict(float)
    for project, *_ in lines.values():
        sibling_weights[project.parent] += project.weight
    views = []
    for line in sorted(lines.values(), key=lambda line: [project.name for project in reversed(line)]):
        share = prod(project.weight / sibling_weights[project.parent] for project in line)
        views.append(_view(line[0], share, totals[line[0].name], in_all))
    return views


def _view(project: Project, share: float, totals: Totals, in_all: float) -> dict[str, Any]:
    others = {name: getattr(project, name) for name in ("longest_lease", "book_ahead", "kept_disks", "own_images")}
    figures = {
        "share": share,
        "used_share": totals.share / in_all if in_all else 0,
        "vm_hours": totals.vms / HOUR_S,
        "cpu_hours": totals.cpu / CORE / HOUR_S,
        "memory_gib_hours": totals.memory / 1024 / HOUR_S,
        "charges": totals.charges,
    }
    return {
        "project": project.name,
        **({"parent": project.parent} if project.parent else {}),
        "weight": project.weight,
        "quota": in_user_units(project.quota) | {name: limit for name, limit in others.items() if limit is not None},
        **{name: round(float(figure), 6) for name, figure in figures.items()},
    }
