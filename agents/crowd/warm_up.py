"""Compiles the crowd's kernels, so that no request waits for the compiler."""

import numpy as np

from trueward.agents.crowd.changelog import Add
from trueward.agents.crowd.kinds import KINDS
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.reading import read_report
from trueward.agents.crowd.settings import ProjectSettings
from trueward.agents.crowd.validation import Validation
from trueward.agents.reports.events import Outcome


def warm_up() -> None:
    for kind in KINDS.values():
        project = Project(ProjectSettings())
        report = read_report({"task": "t", "worker": "w", **kind.example}, 0.0)
        Add(0.0, [report]).apply(project)
        project.consensus.warm_up()
        Add(0.0, outcomes=[Outcome(report.task, None, 1.0)]).insert(project)
        Validation(project).refusals([report], [2.0], 2.0)
        project.consensus.late_on(np.arange(1))
