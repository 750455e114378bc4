"""Makes a strategy-proof decision, records its draw, and applies it to the service if asked."""

import secrets
from typing import Any

import numpy as np

from trueward.agents.admin import Admin, Request
from trueward.agents.audit.calls import record_change
from trueward.agents.fraud.policy.schema import LIVE_FIELD, SCORE_FIELD, SHADOW_FIELD
from trueward.agents.privacy import choices
from trueward.agents.privacy.choices import Chance, Choice
from trueward.releases.questions import Between, Outcome, Question, Threshold
from trueward.releases.releasing import Stored, source_of
from trueward.releases.shared_points import Shared
from trueward.streams.errors import Refusal
from trueward.streams.validation import validated

KINDS = {kind.kind: kind for kind in (Between, Shared, Threshold)}

_LIARS_SHOWN = 100
_OF_THE_SERVICE = {
    "between": {"first": LIVE_FIELD, "second": SHADOW_FIELD},
    "threshold": {"score": SCORE_FIELD},
}
_CONDITIONS = (
    "It holds if the candidates and weights were fixed without these labels, no party added or "
    "hid points or posed as several, and the draw is not made again."
)
_LEARNED = (
    " The service's models learn from labels, so a lie could still pay by way of later scores; "
    "no guarantee covers that."
)


class MakeChoice(Request[Choice]):
    """Make a strategy-proof decision, record its draw, and apply it if the options say so."""

    writes = True
    subject = ("kind",)
    kind: str
    data: Any
    options: dict[str, Any]

    def run(self, admin: Admin) -> Choice:
        choice = decide(admin, self.kind, self.data, self.options)
        choices.record(admin.store, choice)
        record_change({}, {"result": choice["result"]})
        return choice


def decide(admin: Admin | None, kind: str, data: Any, options: dict[str, Any]) -> Choice:
    """Make a decision. With no `admin`, stored data cannot be used and nothing can be applied."""
    if kind not in KINDS:
        raise Refusal(None, f"a decision is one of {', '.join(KINDS)}")
    is_learned = isinstance(data, Stored) and data.what == "transactions"
    if options.get("predictions") is not None:
        options = options | {"predictions": source_of(options["predictions"])}
    question: Question = validated(
        KINDS[kind], _OF_THE_SERVICE.get(kind, {}) | options if is_learned else options
    )
    if admin is None and (question.apply or isinstance(data, Stored)):
        raise Refusal(None, "this needs a deployment; give its data folder or its Redis")
    source = data.at(admin) if admin and isinstance(data, Stored) else source_of(data)
    columns = question.read(source)
    seed = question.seed or secrets.token_hex(16)
    if admin:
        seed = _kept_seed(admin, question, seed)
    outcome = question.settle(columns, seed)
    choice: Choice = {
        "decision": kind,
        "name": question.name,
        "of": source.name,
        "rule": outcome.rule,
        "result": outcome.candidates[outcome.chosen],
        "errors": outcome.totals.item(outcome.chosen),
        "expected_errors": float(np.array(outcome.lottery, float) @ outcome.totals),
        "lottery": _lottery(outcome),
        "lottery_sampled_from_orders": outcome.sampled_orders,
        "draw": {"seed": seed, **outcome.draw} if outcome.draw else None,
        "guarantee": outcome.guarantee,
        "ratio": outcome.ratio,
        "error_minimisation": _error_minimisation(outcome),
        "parties": len(outcome.parties),
        "labels": outcome.labels,
        "left_out": columns.size - outcome.labels,
        "warnings": columns.warnings,
        "conditions": _CONDITIONS + _LEARNED * is_learned,
    }
    if admin and question.apply:
        from trueward.releases.applying import apply  # Slow to load.

        choice["applied"] = apply(admin, question, outcome)
    return choice


def _kept_seed(admin: Admin, question: Question, offered: str) -> str:
    """The seed that is stored for this question, so that asking again gives the same draw."""
    asked = [question.kind, question.name, question.party, question.subject]
    seed = choices.seed_for(admin.store, asked, offered)
    if question.seed not in (None, seed):
        raise Refusal(
            "seed", "this question already has another; a new occasion needs a name", conflict=True
        )
    return seed


def _lottery(outcome: Outcome) -> list[Chance]:
    """Each candidate's chance. A long or sampled lottery leaves out those that have none."""
    shows_all = len(outcome.lottery) <= 20 and not outcome.sampled_orders
    each = zip(outcome.candidates, outcome.lottery, outcome.totals.tolist(), strict=True)
    return [
        {"candidate": candidate, "chance": float(chance), "errors": errors}
        for candidate, chance, errors in each
        if chance or shows_all
    ]


def _error_minimisation(outcome: Outcome) -> dict[str, Any]:
    """What choosing the fewest errors would give, and who could gain by lying if it did."""
    candidates, best = outcome.candidates, int(outcome.totals.argmin())
    lies = sorted(outcome.lies, key=lambda lie: -lie.errors_saved)
    return {
        "result": candidates[best],
        "errors": outcome.totals.item(best),
        "parties_who_could_game_it": len(lies),
        "lies": [
            {"party": outcome.parties[party], "gets": candidates[wanted], "errors_saved": saved}
            for party, wanted, saved in lies[:_LIARS_SHOWN]
        ],
    }
