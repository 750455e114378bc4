"""The policy: rules, thresholds and the shadow model. It is data, and is never evaluated."""

from collections.abc import Callable
from operator import not_
from typing import Annotated, Any, ClassVar, Literal, Self
from zlib import crc32

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from trueward.agents.fraud.policy.networks import Networks
from trueward.agents.fraud.settings import MAX_FEATURES, FraudSettings, ModelSettings, Probability
from trueward.streams.errors import Refusal
from trueward.streams.events import MAX_NAME_CHARACTERS

SCORE_FIELD = "model.score"
LIVE_FIELD, SHADOW_FIELD = "model.live", "model.shadow"
"""An export's columns that say whether each model declined."""
ORDERINGS = ("<", "<=", ">", ">=")
STARTS_WITH, ENDS_WITH, IN_NETWORK = "starts with", "ends with", "in network"
MAX_RULES = 200
MAX_CONDITIONS = 64
MAX_VALUES = 1000

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARACTERS, pattern=r"^[^\x00]*$")]
Money = Annotated[float, Field(ge=0, le=1e15)]


def override_number(name: str) -> int:
    """The number that a record keeps for the rule or list that decided it. 0 is for none."""
    return crc32(name.encode()) or 1


def _one_complaint(cause: str) -> WrapValidator:
    """A validator that gives one error for a union, where Pydantic would give one for each type."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(cause) from None

    return WrapValidator(validate)


_VALUE = f"must be a finite number, a boolean, or text of at most {MAX_NAME_CHARACTERS} characters"
Value = Annotated[
    bool | int | float | Annotated[str, Field(max_length=MAX_NAME_CHARACTERS)],
    _one_complaint(_VALUE),
]
Operand = Annotated[
    Value | Annotated[list[Value], Field(min_length=1, max_length=MAX_VALUES)] | None,
    _one_complaint(f"{_VALUE}, or a list of 1 to {MAX_VALUES} of those"),
]


class Data(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _is_none(value: object) -> bool:
    return value is None


class Condition(Data):
    field: Name
    op: Literal[
        "==",
        "!=",
        "<",
        "<=",
        ">",
        ">=",
        "in",
        "not in",
        "starts with",
        "not starts with",
        "ends with",
        "not ends with",
        "in network",
        "not in network",
        "missing",
        "present",
    ]
    value: Operand = None
    other: Name | None = Field(default=None, exclude_if=_is_none)
    """A field to compare with, in place of a value."""
    times: float | None = Field(default=None, exclude_if=_is_none)
    """What the other field is multiplied by."""

    @model_validator(mode="after")
    def _operand_suits(self) -> Self:
        if self.times is not None and not (self.other and self.op in ORDERINGS):
            raise ValueError("times goes with other, and one of <, <=, > and >=")
        if self.other:
            suits, wanted = self.op in ("==", "!=", *ORDERINGS), "no other field"
            if self.value is not None:
                suits, wanted = False, "a value or an other field, and not both"
        elif self.op in ("missing", "present"):
            suits, wanted = self.value is None, "no value"
        elif self.op in ORDERINGS:
            suits = self.is_numeric and not isinstance(self.value, list)
            wanted = "a number as its value, or a field as its other"
        elif self.op in ("in", "not in"):
            suits, wanted = isinstance(self.value, list), "a list of values"
        elif self.is_pattern:
            suits, wanted = self.value is not None, "a value, or a list of them"
        else:
            suits, wanted = not isinstance(self.value, list | None), "one value"
        if not suits:
            raise ValueError(f"{self.op!r} takes {wanted}")
        if self.op.endswith(IN_NETWORK):
            Networks(map(str, self.values))
        return self

    @property
    def values(self) -> list[Any]:
        return self.value if isinstance(self.value, list) else [self.value]

    @property
    def fields(self) -> list[str]:
        return [self.field, self.other] if self.other else [self.field]

    @property
    def is_pattern(self) -> bool:
        return self.op.endswith((STARTS_WITH, ENDS_WITH, IN_NETWORK))

    @property
    def is_exact(self) -> bool:
        """Whether it tests a field for equality with whole values, for which hashes will do."""
        return self.value is not None and not self.is_pattern and self.op not in ORDERINGS

    @property
    def is_numeric(self) -> bool:
        """Whether its values are compared as numbers.

        Long integers go as text, to lose no digit.
        """
        return not self.is_pattern and all(
            type(v) is float or (type(v) is int and abs(v) < 2**53) for v in self.values
        )

    def conditions(self) -> "list[Condition]":
        return [self]

    def mapped(self, change: "Change") -> "Condition":
        return change(self)


Change = Callable[[Condition], Condition]


class _Group(Data):
    """A group of conditions or of smaller groups, which are in the field that `key` names."""

    key: ClassVar[str]

    @property
    def parts(self) -> "list[Condition | _Group]":
        parts: list[Condition | _Group] = getattr(self, self.key)
        return parts

    def conditions(self) -> list[Condition]:
        return [condition for part in self.parts for condition in part.conditions()]

    def mapped(self, change: Change) -> Self:
        """A copy, with each condition changed."""
        return self.model_copy(update={self.key: [part.mapped(change) for part in self.parts]})


def _condition_or(group: type[_Group]) -> WrapValidator:
    """A validator that picks the type first, so that Pydantic's errors are about that one."""

    def validate(value: object, _: ValidatorFunctionWrapHandler) -> object:
        is_group = group.key in value if isinstance(value, dict) else isinstance(value, group)
        return (group if is_group else Condition).model_validate(value)

    return WrapValidator(validate)


_SOME = Field(min_length=1, max_length=MAX_CONDITIONS)


class AllOf(_Group):
    key = "all"
    all: Annotated[list[Condition], _SOME]


class AnyOf(_Group):
    key = "any"
    any: Annotated[list[Annotated[Condition | AllOf, _condition_or(AllOf)]], _SOME]


class Rule(_Group):
    """A decision for the transactions that meet all the conditions in `when`."""

    key = "when"
    name: Name
    when: Annotated[list[Annotated[Condition | AnyOf, _condition_or(AnyOf)]], _SOME]
    then: Literal["approve", "challenge", "review", "decline"]

    @model_validator(mode="after")
    def _is_short(self) -> Self:
        if len(self.conditions()) > MAX_CONDITIONS:
            raise ValueError(f"a rule has at most {MAX_CONDITIONS} conditions in all")
        return self

    @property
    def fields(self) -> list[str]:
        return [field for condition in self.conditions() for field in condition.fields]

    @property
    def number(self) -> int:
        return override_number(self.name)


class ByScore(Data):
    """Thresholds that are fixed scores."""

    by: Literal["score"]
    review_above: Probability
    decline_above: Probability
    challenge_above: Probability | None = Field(default=None, exclude_if=_is_none)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if max(self.review_above, self.challenge_above or 0) > self.decline_above:
            raise ValueError("no threshold may be higher than decline_above")
        return self


class ByCapacity(Data):
    by: Literal["capacity"]
    reviews_per_day: Annotated[float, Field(ge=0)]
    decline_above: Probability = 0.8
    challenge_above: Probability | None = Field(default=None, exclude_if=_is_none)


class ByCost(Data):
    """Thresholds that minimise the expected cost.

    An error costs a fixed sum and a share of the amount, and a review is taken to get it right.
    """

    by: Literal["cost"]
    missed_fraud: Money = 0
    missed_fraud_share: Money = 0
    false_decline: Money = 0
    false_decline_share: Money = 0
    review: Money | None = None
    challenge_above: Probability | None = Field(default=None, exclude_if=_is_none)

    @model_validator(mode="after")
    def _both_errors_cost(self) -> Self:
        for error in ("missed_fraud", "false_decline"):
            if not getattr(self, error) and not getattr(self, f"{error}_share"):
                raise ValueError(f"give {error} or {error}_share, above zero")
        return self


Thresholds = Annotated[ByScore | ByCapacity | ByCost, Field(discriminator="by")]
Rules = Annotated[list[Rule], Field(max_length=MAX_RULES)]


class Shadow(ModelSettings):
    """A second model that scores but decides nothing.

    With no rules or thresholds of its own, it has the live ones.
    """

    features: tuple[Name, ...] = Field(default=(), max_length=MAX_FEATURES, exclude_if=not_)
    """History features that its model sees, beyond the live one's."""
    rules: Rules | None = None
    thresholds: Thresholds | None = None

    def require_promotable(self, live: FraudSettings) -> None:
        """Refuse to promote a shadow that needs settings which take effect only at a start."""
        if self.loss != live.loss:
            raise Refusal("loss", "is not the live model's, which is fixed at the first start")
        if self.scores != live.scores:
            raise Refusal("scores", f"first set this to {list(self.scores)}, and restart")
        if lacking := [name for name in self.features if name not in live.features]:
            raise Refusal("features", f"first add {lacking} to this setting, and restart")


class Policy(Data):
    """All that turns a score into a decision, apart from the lists."""

    rules: Rules = []
    thresholds: Thresholds | None = None
    """None means the thresholds of the settings."""
    let_through: Probability = 0.0
    pinned: Annotated[int, Field(ge=0, lt=2**63, strict=True)] | None = None
    shadow: Shadow | None = None

    @property
    def all_rules(self) -> list[Rule]:
        """The live rules, and then any that are the shadow's own."""
        return [*self.rules, *((self.shadow and self.shadow.rules) or ())]
