"""Tasks whose answer is a number, such as a count or a price, or a rating on a scale."""

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from trueward.agents.crowd.kinds.base import Kind, Table, register, rounded
from trueward.agents.reports.events import read_each
from trueward.models.crowd.arrays import VOID, Floats, Indices, Records
from trueward.models.crowd.consensus import Consensus
from trueward.models.crowd.numbers import NOISE, BoundedMean, WeightedMean
from trueward.streams.columnar import AnyColumn
from trueward.streams.errors import Refusal

if TYPE_CHECKING:
    from trueward.agents.crowd.project import Project
    from trueward.agents.crowd.validation import Validation

_LARGEST = 1e200
_DIGITS = 6


@register
class Numbers(Kind):
    name: ClassVar[str] = "number"
    fields = ("value",)
    model: ClassVar[type[Consensus]] = WeightedMean
    rule = "quadratic"
    columns = ("value", "low", "high", "confidence")
    example: ClassVar = {"value": 1.5}
    takes_label = has_own_rule = has_drift_alarms = True

    def read(self, fields: Mapping[str, Any]) -> float | None:
        return _read_number("value", fields.get("value"))

    def read_columns(self, columns: Mapping[str, AnyColumn]) -> Floats | None:
        if not isinstance(values := columns["value"], np.ndarray):
            numbers, codes = read_each(partial(_read_number, "value"), values)
            values = np.array(numbers, float)[codes]
        return values if (np.abs(values) <= _LARGEST).all() else None

    def as_outcome(self, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        value = self.read(fields)
        return fields if value is None else {**fields, "label": value}

    def check_outcome(self, label: str, validation: "Validation") -> None:
        if _read_number("label", label) is None:
            raise Refusal("label", "must be a number")

    def class_names(self, project: "Project") -> list[str]:
        return []

    def results(self, project: "Project", tasks: Indices, records: Records) -> Table:
        model = cast(WeightedMean, project.consensus)
        found = *_shown(model, model.estimates(tasks)).T, rounded(records["confidence"])
        return {name: column.tolist() for name, column in zip(self.columns, found, strict=True)}

    def plain(self, task: str, answer: Any) -> float:
        return float(answer)

    def are_wrong(self, project: "Project", reports: Indices) -> Indices:
        """Off by more than twice a usual report's standard error."""
        model = cast(WeightedMean, project.consensus)
        chosen, units = model.view.reports[reports], model.scale.units
        gaps = np.abs(units(chosen["value"]) - units(model.estimates(chosen["task"])[:, 0]))
        is_void = model.view.tasks["outcome"][chosen["task"]] == VOID
        return np.asarray((gaps > 2 * model.view.classes[NOISE, 0]) & ~is_void)

    def biases(self, project: "Project") -> Floats:
        model = cast(WeightedMean, project.consensus)
        return _shown(model, model.biases())


@register
class Ratings(Numbers):
    name = "rating"
    model = BoundedMean


def _read_number(field: str, value: object) -> float | None:
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    try:
        if isinstance(value, bool):
            raise TypeError
        number = float(cast(float, value))
    except (TypeError, ValueError, OverflowError):
        hint = "; send a class as `label`, which in a file is --label value" * (field == "value")
        raise Refusal(field, f"must be a number, and this is {value!r:.40}{hint}") from None
    if abs(number) > _LARGEST:
        raise Refusal(field, f"must be from {-_LARGEST:g} to {_LARGEST:g}")
    return None if math.isnan(number) else number


def _shown(model: WeightedMean, values: Floats) -> Floats:
    """Rounded far below the size of an error, however small that is, with None for NaN."""
    scale = model.scale
    size = min(scale.spread * (scale.knee or 1), 1) or 1
    decimals = min(_DIGITS - math.floor(math.log10(size)), 100)
    return np.where(np.isnan(values), np.array(None), values.round(decimals) + 0.0)
