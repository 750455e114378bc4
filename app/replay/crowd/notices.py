"""What a replay says of its projects, beyond the results."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from trueward.agents.crowd import numeric_labels
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.quality import alpha_of, calibration_of
from trueward.agents.crowd.scoring import (
    ASSUMED,
    ASSUMPTION,
    WHY_PAY_WAITS,
    prior_contradicts_majority,
)
from trueward.models.crowd.correlation import correlation
from trueward.models.crowd.rings import members_by_ring

_NAMED = 8


def notices(projects: Mapping[str, Project], statuses: Counter[str]) -> Iterator[str]:
    """`statuses` counts the workers' score statuses."""
    for name, project in projects.items():
        if project.is_overturned:
            yield f"By the prior or the outcomes, most of {name!r} is wrong, so it was overturned."
        if prior_contradicts_majority(project):
            yield (
                f"The prior contradicts the majority of {name!r}, which the consensus follows. "
                "Scores wait for a corrected --prior, --outcomes, --trust-majority or "
                "--trust-prior."
            )
        where = f"In {name!r}: " * (len(projects) > 1)
        if warning := numeric_labels.warning(project):
            yield where + warning
        rings = members_by_ring(project.consensus.view.workers["ring"])
        for members in rings[:_NAMED]:
            names = named(project.workers.of(members))
            yield f"{where}A ring of {len(members):,} counts about once: {names}"
        if len(rings) > _NAMED:
            yield f"{where}workers.csv has {len(rings) - _NAMED:,} more rings."
        if (found := correlation(project.consensus)) and found["notice"]:
            yield where + found["notice"]
        if len(declining := np.flatnonzero(project.consensus.view.workers["discount"])):
            yield f"{where}Accuracy has lately fallen for {named(project.workers.of(declining))}"
        if (alpha := alpha_of(project)) is not None:
            yield f"{where}Krippendorff's alpha is {alpha:.3f}."
        if calibration := calibration_of(project):
            yield where + calibration["notice"]
    if statuses[ASSUMED]:
        yield ASSUMPTION
    yield from (why for status, why in WHY_PAY_WAITS.items() if statuses[status])
    if statuses["mirror-unresolved"]:
        yield (
            "Scores need proof of which class is which: --outcomes, or a lopsided --prior "
            "and three other reports on a task. Or pass --trust-majority."
        )


def named(workers: Iterable[str]) -> str:
    """The first few."""
    names = sorted(workers)
    return ", ".join(names[:_NAMED]) + ", …" * (len(names) > _NAMED)
