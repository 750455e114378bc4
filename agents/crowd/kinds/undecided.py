"""The kind of a project until its first report, which gives it another."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trueward.agents.crowd.kinds.forecasts import resolution
from trueward.agents.crowd.kinds.labels import Labels

if TYPE_CHECKING:
    from trueward.agents.crowd.changelog import Add
    from trueward.agents.crowd.project import Project


class Undecided(Labels):
    """Outcomes are kept as labels, and are also passed on in case forecasts follow."""

    name = None
    credit_of_a_guess = None

    def domain_events(self, name: str, project: "Project", added: "Add") -> Iterator[object]:
        if added.outcomes:
            yield resolution(name, project, added.outcomes)


UNDECIDED = Undecided()
