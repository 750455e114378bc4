"""The service's half of loading history.

Past transactions come as a kind of event of their own, and their labels as usual. Between batches
the loader has each owner catch up with the time that the history has reached, as in a replay.
"""

from trueward.agents.admin import OwnerRequest
from trueward.agents.fraud.labelling import Labelling
from trueward.agents.fraud.learning.learner import Learner
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State

CATCH_UP = "fraud-catch-up"


class CatchUp(OwnerRequest[bool], kw_only=True):
    """Do some of the maturing and refitting that is due by a time. True if there is more."""

    kind = CATCH_UP
    writes = True
    audited = False
    of_shard: int
    reached: float | None
    """The time that the history has reached. None is the present."""

    def shard(self, shards: Shards) -> int:
        return self.of_shard

    def answer(self, labelling: Labelling, learner: Learner, state: State) -> bool:
        labelling.maturity.note_loading(self.reached, state)
        if self.of_shard != min(state.shards.owned):  # Once is enough for each owner.
            return False
        return labelling.mature(state) or learner.refit_without_rest(state)
