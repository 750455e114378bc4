"""The settings of the fraud pipeline."""

import math
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from trueward.agents.fraud.selection import Selection, Selector, implied_by
from trueward.streams.durations import DAY, Seconds

NEVER_FEATURES = ("id", "time", "label")
MAX_ENTITIES = 8
MAX_SCORES = 8
MAX_PLACES = 4
MAX_FEATURES = 200

Probability = Annotated[float, Field(ge=0, le=1)]
# JSON has no infinity, so an infinite cost is stored as null.
Cost = Annotated[float, Field(gt=0), BeforeValidator(lambda c: math.inf if c is None else c)]


class ModelSettings(BaseModel):
    """What decides how a model learns, given the features."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    learner: Literal["mixture", "response-aware", "plain", "mixture-feedback"] = Field(
        default="mixture",
        description="`mixture` is the ensemble. Each of the others is one linear model.",
    )
    loss: Literal["logistic", "hinge"] = Field(
        default="logistic", description="What the linear model minimises. Fixed at the first start."
    )
    optimiser: Literal["bayesian", "erfi"] = Field(
        default="bayesian", description="How the linear model steps. `erfi` has measured worse."
    )
    scores: tuple[str, ...] = Field(
        default=(),
        max_length=MAX_SCORES,
        description="Up to 8 fields that hold your own models' probabilities of fraud.",
    )
    fixed: frozenset[str] = Field(
        default=frozenset(), description="Fields that fraudsters cannot change."
    )
    cheap: frozenset[str] = Field(
        default=frozenset(),
        description="Fields that fraudsters can change at will, if you know before the model finds "
        "out. With `mixture` they count against a payment, and never for it.",
    )
    costs: dict[str, Cost] = Field(
        default={},
        description="`c` for a field, where moving it by `d` costs `c * d**2 / 2` in log-odds.",
    )

    @model_validator(mode="after")
    def _suit_the_learner(self) -> Self:
        if self.scores and self.learner != "mixture":
            raise ValueError("scores are members of the mixture, so they need that learner")
        if len({*self.scores, "linear", "trees"}) < len(self.scores) + 2:
            raise ValueError("scores must differ from each other, and from 'linear' and 'trees'")
        for field in self.fixed & self.cheap:
            raise ValueError(f"{field!r} cannot be both fixed and cheap")
        if self.optimiser == "erfi" and self.learner == "mixture-feedback":
            raise ValueError("the mixture-feedback learner cannot use the erfi optimiser")
        return self

    @property
    def all_costs(self) -> dict[str, float]:
        return self.costs | dict.fromkeys(self.fixed, math.inf)


def parts_of(entity: str) -> list[str]:
    """The fields that an entity is made of: one, or several as in `zip+birthday`."""
    return [part.strip() for part in entity.split("+")]


class FraudSettings(ModelSettings):
    id: str = Field(
        default="id", min_length=1, description="The field that identifies a transaction."
    )
    time: str = Field(
        default="time", min_length=1, description="The field that says when it happened."
    )
    label: str = Field(
        default="label",
        min_length=1,
        description="The column of a file of history that holds the label. It is never a feature.",
    )
    amount: str = Field(default="amount", description="The field that holds the sum of money.")
    entities: tuple[str, ...] = Field(
        default=(),
        max_length=MAX_ENTITIES,
        description="Up to 8 fields, such as a card, to keep history by. `a+b` is one entity made "
        "of two fields. Stored as hashes.",
    )
    categorical: frozenset[str] = Field(
        default=frozenset(), description="Fields whose numbers are codes, such as postcodes."
    )
    ignore: frozenset[str] = Field(
        default=frozenset(), description="Fields that are dropped on arrival."
    )
    personal: frozenset[str] = Field(
        default=frozenset(),
        description="Fields to keep only as a keyed hash and a masked form, beyond those that are "
        "recognised as personal.",
    )
    dates: frozenset[str] = Field(
        default=frozenset(),
        description="Fields that hold dates. Each gives `FIELD.age`, in seconds, in its place.",
    )
    coordinates: tuple[str, ...] = Field(
        default=(),
        max_length=MAX_PLACES,
        description="Up to 4 places, each as its two fields, `LAT,LON`. The model sees distances "
        "and speeds in their place.",
    )
    infer_roles: bool = Field(
        default=True,
        description="Whether a replay gives roles to the fields that have none here, and a service "
        "that it seeded keeps them.",
    )
    check_leaks: bool = Field(
        default=False,
        description="Whether a replay leaves out leaks even among the fields that have a role "
        "here. `init` sets it if it had no labels to check with.",
    )
    keep: frozenset[str] = Field(
        default=frozenset(), description="Fields that stay as they are when roles are inferred."
    )
    features: tuple[str, ...] = Field(
        default=(),
        max_length=MAX_FEATURES,
        description="History features for the model beyond the default set, such as "
        "`card.count_5m`.",
    )

    review_above: Probability = Field(
        default=0.2,
        description="Review above this score, unless the policy says otherwise. 1 is never.",
    )
    decline_above: Probability = Field(
        default=0.8,
        description="Decline above this score, unless the policy says otherwise. 1 is never.",
    )

    unwrap: tuple[str, ...] = Field(
        default=(),
        description="Fields that wrap an event, or a list of events, from the outermost in.",
    )
    select: tuple[Selection, ...] = Field(
        default=(), description="Which events of a mixed stream are transactions, and which labels."
    )

    maturity: Seconds | None = Field(
        default=None,
        description="At this age, a transaction with no label counts as honest. By default it is "
        "estimated, if only fraud is reported.",
    )
    estimate_maturity: bool = Field(
        default=True, description="If false, only `maturity` makes silence count as honest."
    )
    retention: Seconds = Field(
        default=120 * DAY, description="How long a transaction, or an idle entity, is kept."
    )
    early_label_wait: Seconds = Field(
        default=7 * DAY, description="How long a label waits for its transaction."
    )

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.review_above > self.decline_above:
            raise ValueError("review_above must not be higher than decline_above")
        if self.maturity and self.maturity >= self.retention:
            raise ValueError("maturity must be shorter than retention")
        if len({self.id, self.time, self.amount}) < 3:
            raise ValueError("id, time and amount must be three different fields")
        roles = [*{*self.entities, *self.personal}, *self.categorical, *self.ignore, *self.dates]
        roles += {*self.costs, *self.scores}
        for field in (*roles, *self.fixed, *self.cheap):
            if field in self.never_features:
                raise ValueError(f"{field!r} is never a feature, so it can be given no role")
            if roles.count(field) > 1 or self.entities.count(field) > 1:
                raise ValueError(
                    f"{field!r} is named twice among entities, categorical, ignore, personal, "
                    "dates, costs and scores"
                )
        return self

    @model_validator(mode="after")
    def _name_sound_features(self) -> Self:
        if self.features or self.coordinates:
            # It loads numba, which most commands never need.
            from trueward.agents.fraud.features import names

            names.check(self)
        return self

    @property
    def selector(self) -> Selector | None:
        """What picks transactions and labels out of events.

        None if events are taken as they are.
        """
        selections = self.select or implied_by(self.id)
        return Selector(selections, self.unwrap) if selections or self.unwrap else None

    @property
    def never_features(self) -> tuple[str, ...]:
        return self.id, self.time, self.label, *NEVER_FEATURES

    @property
    def field_names(self) -> dict[str, list[str] | str]:
        return {"id": self.id, "time": self.time, "amount": self.amount}

    @property
    def field_roles(self) -> dict[str, list[str] | str]:
        """The settings that decide which features an event gives."""
        optional = {"personal": self.personal, "dates": self.dates}
        return {
            "entities": sorted(self.entities),
            "categorical": sorted(self.categorical),
            "ignore": sorted(self.ignore),
            "amount": self.amount if self.entities else "",
            **{role: sorted(fields) for role, fields in optional.items() if fields},
        }
