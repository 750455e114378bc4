"""What each of a project's reports earns, whatever its kind, and what that rests on."""

from zlib import crc32

import numpy as np

from trueward.agents.crowd.project import Project
from trueward.agents.crowd.timeline import scores_over_time
from trueward.models.crowd.arrays import Indices
from trueward.models.crowd.rings import members_by_ring, unskilled
from trueward.models.crowd.scores import FOLDS, Scores

ASSUMED = "scored-on-assumption"
ASSUMPTION = (
    "Scores rest on the assumption that the crowd beats chance. Nothing has tested it: "
    "about five outcomes would."
)
WHY_PAY_WAITS = {
    "clique": (
        "Some pay waits: a few accounts alone answered many tasks, and agree so well that they "
        "could have invented them. Give outcomes for five of them, or post them to /v1/tasks."
    ),
    "too-few-reports": (
        "Some pay waits: too few tasks have enough reports to check a worker by. Two workers on "
        "a task need a third, or gold answers."
    ),
}


def score_reports(project: Project) -> Scores:
    """NaN for a report that nothing can check. A ring earns once for a task, if it shows skill."""
    consensus, trust_majority = project.consensus, project.settings.trust_majority
    if trust_majority is None:
        trust_majority = not prior_contradicts_majority(project)
    found = consensus.score(project.rule, folds_of(project), trust_majority=trust_majority)
    timed, scores = scores_over_time(project, np.arange(len(project.tasks)), project.rule)
    found.of_reports[timed] = scores
    is_copy, is_unwitnessed = consensus.uncounted()
    found.of_reports[is_copy | is_unwitnessed] = np.nan
    if consensus.view.workers["ring"].any():
        gains = found.of_reports - consensus.blind_score(project.rule)
        is_unskilled = unskilled(consensus.view, gains) & ~np.isnan(gains)
        found.of_reports[is_copy | is_unskilled] = nothing(project)
    return found


def nothing(project: Project) -> float:
    """The pay that is no reward. Under the log rule, 0 is the best score there is."""
    return min(project.consensus.blind_score(project.rule), 0)


def prior_contradicts_majority(project: Project) -> bool:
    trust_majority = bool(project.settings.trust_majority)
    return project.consensus.prior_contradicts_majority(trust_majority=trust_majority)


def is_assumed(project: Project) -> bool:
    """Whether scores take it on trust that the crowd beats chance, and nobody has said to."""
    return (
        project.settings.trust_majority is None
        and project.rule not in ("output-agreement", "correlated-agreement")
        and not (project.settings.trust_prior and project.is_overturned)
        and not project.consensus.view.tasks["outcome"].all()
        and project.consensus.needs_assumption()
        and not prior_contradicts_majority(project)
    )


def folds_of(project: Project) -> Indices:
    """By name, so that no report can move a worker into another fold, unless into their ring's."""
    names = project.workers.names
    if len(names) <= FOLDS:
        folds = np.argsort(project.workers.in_order(np.arange(len(names))))
    else:
        folds = np.array([crc32(name.encode()) % FOLDS for name in names])
    for members in members_by_ring(project.consensus.view.workers["ring"]):
        folds[members] = folds[members].min()
    return folds
