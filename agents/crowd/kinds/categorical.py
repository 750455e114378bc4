"""What the kinds share whose result is a class, with a chance for each."""

from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from trueward.agents.crowd.kinds.base import Kind, Table, rounded
from trueward.models.crowd.arrays import TIED, UNKNOWN, VOIDED, Indices, Records

if TYPE_CHECKING:
    from trueward.agents.crowd.project import Project


class TaskRow(msgspec.Struct, gc=False, omit_defaults=True):
    task: str
    label: str | None
    confidence: float
    state: str
    reports: int
    project: str
    probability: float | None = None


class CategoricalKind(Kind):
    row = TaskRow

    def results(self, project: "Project", tasks: Indices, records: Records) -> Table:
        is_blank, classes = _are_blank(records), np.array([*project.classes.names, None, None], "O")
        return {
            "label": classes[np.where(is_blank, -1, records["label"])].tolist(),
            "confidence": np.where(is_blank, 0, rounded(records["confidence"])).tolist(),
        }

    def details(self, project: "Project", task: int) -> dict[str, Any]:
        """The chance of each class."""
        names, tasks = project.classes.names, np.array([task])
        if _are_blank(project.consensus.arrays.tasks[tasks]).item():
            return {"probabilities": {}}
        if len(names) == 1:  # The model always allows for a second class.
            names = [*names, f"(not {names[0]})"]
        chances = rounded(project.consensus.estimates(tasks)[0]).tolist()
        return {"probabilities": dict(zip(names, chances, strict=True))}

    def are_wrong(self, project: "Project", reports: Indices) -> Indices:
        """A forecast is wrong if it is on the other side of a half."""
        view = project.consensus.view
        tasks, values = view.reports["task"][reports], view.reports["value"][reports]
        is_decided = ~np.isin(view.tasks["state"][tasks], (TIED, VOIDED))
        return np.asarray(is_decided & (np.abs(values - view.tasks["label"][tasks]) > 0.5))


def _are_blank(tasks: Records) -> Indices:
    return np.asarray((tasks["reports"] == 0) & (tasks["outcome"] <= UNKNOWN))
