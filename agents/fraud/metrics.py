"""Prometheus metrics of the fraud pipeline."""

from itertools import product

from trueward.agents.fraud.store.records import DECISIONS as DECISION_NAMES
from trueward.models.ensemble.registry import member_names
from trueward.streams.runtime.metrics import counter, gauge, series

TRANSACTIONS = series(
    counter("transactions_total", "Transactions, by what became of them", "outcome"),
    ["scored", "repeated", "refused", "forwarded"],
)
LABELS = series(
    counter("labels_total", "Labels, by what became of them", "outcome"),
    [
        "joined",
        "corrected",
        "repeated",
        "early",
        "expired",
        "matured",
        "refused",
        "forwarded",
        "overruled",
    ],
)
DECISIONS = series(counter("decisions_total", "First decisions", "decision"), DECISION_NAMES)
EXAMPLES = counter("examples_learned_total", "Examples and corrections that the model has learned")
REFITS = series(counter("refits_total", "Refits of the trees", "outcome"), ["done", "failed"])
MODEL_VERSION = gauge("model_version", "The version of the fraud model that this process uses")
FALLBACK = gauge("model_fallback", "1 while the pool has failed and the linear member scores alone")
PROBING = gauge("probing", "1, in the worker that learns, while some field is being gamed")
OVERRIDES = counter("overrides_total", "First decisions that a rule or list made")
LET_THROUGH = counter("let_through_total", "Would-be declines that were let through")
OPEN_REVIEWS = gauge("open_reviews", "Reviews that await a verdict, in the whole deployment")
WEIGHTS = gauge(
    "member_weight", "A member's share of the score; `scores` is all the users' own", "member"
)
series(WEIGHTS, [*member_names(), "scores"])  # So that each is exported from the start.
_QUALITY = gauge(
    "model_quality",
    "On the deployment's labels of the last day; NaN if undefined",
    "model",
    "measure",
)
QUALITY = {
    labels: _QUALITY.labels(*labels)
    for labels in product(
        ["live", "shadow"], ["precision", "recall", "average_precision", "log_loss"]
    )
}
