"""Where each table's entries belong once the number of shards has changed.

A table with no rule stops resharding before anything has moved.
"""

from trueward.agents.alarms import resharding as alarms
from trueward.agents.fraud import resharding as fraud
from trueward.agents.privacy import resharding as privacy
from trueward.agents.reports.keys import project_in
from trueward.streams.runtime.resharding import BY_KEY, Move, Rules, runtime_tables

RULES: Rules = {
    # These end in a user's text, so they come before any pattern that such text could match.
    "experts-*:*": Move(lambda name, _, __: name.partition(":")[2].encode()),
    **privacy.RULES,
    "experts-projects": BY_KEY,
    "projects": BY_KEY,
    "crowd": Move(lambda _, key, __: project_in(key).encode()),
    "runtime*": runtime_tables,
    **fraud.RULES,
    **alarms.RULES,
}
