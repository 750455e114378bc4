"""Compiles the crowd's kernels, so that no request waits for the compiler."""

import numpy as np

from trueward.agents.crowd.changelog import Add
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.settings import ProjectSettings
from trueward.agents.crowd.validation import Validation
from trueward.agents.reports.events import Outcome, Report


def warm_up() -> None:
    for report in (Report("t", "w", 0.0, label="a"), Report("t", "w", 0.0, probability=0.5)):
        project = Project(ProjectSettings())
        Add(0.0, [report]).apply(project)
        project.consensus.rename_truth(np.arange(2))
        Add(0.0, outcomes=[Outcome("t", None, 1.0)]).insert(project)
        Validation(project).refusals([report], [2.0], 2.0)
        project.consensus.late_on(np.arange(1))
