"""Questions with several options, whose answer is a probability for each."""

import math
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, cast

import msgspec
import numpy as np

from trueward.agents.crowd.kinds.base import Kind, Table, read_literal, register, rounded
from trueward.agents.crowd.kinds.forecasts import read_probability
from trueward.agents.reports.events import Outcome, read_each, read_optional_name
from trueward.models.crowd.arrays import UNKNOWN, Floats, Indices, Records
from trueward.models.crowd.choices import ChoicePool
from trueward.streams.columnar import AnyColumn, Coded
from trueward.streams.errors import Refusal

if TYPE_CHECKING:
    from trueward.agents.crowd.project import Project
    from trueward.agents.crowd.validation import Validation

_MOST_OPTIONS = 256
_ROUNDING = 0.05


class ChoiceRow(msgspec.Struct):
    task: str
    label: str | None
    confidence: float
    probabilities: dict[str, float]
    state: str
    reports: int
    project: str


@register
class Choices(Kind):
    name = "choice"
    fields = ("probabilities",)
    model = ChoicePool
    rule = "brier"
    columns = ("label", "confidence")
    example: ClassVar = {"probabilities": {"rain": 0.5, "sun": 0.5}}
    credit_of_a_guess = 0.75
    row = ChoiceRow

    def read(self, fields: Mapping[str, Any]) -> str | None:
        return self._read(fields.get("probabilities"))

    def read_columns(self, columns: Mapping[str, AnyColumn]) -> Coded | None:
        answers = read_each(self._read, columns["probabilities"])
        return answers if all(answers.values) else None

    def _read(self, given: Any) -> str | None:
        if given in (None, "") or given != given:
            return None
        given = read_literal(given) if isinstance(given, str) else given
        if not isinstance(given, dict) or len(given) > _MOST_OPTIONS:
            cause = f'must be an object such as {{"a": 0.2, "b": 0.8}}, of {_MOST_OPTIONS} at most'
            raise Refusal("probabilities", cause)
        chances = {
            read_optional_name("probabilities", option): read_probability("probabilities", chance)
            for option, chance in given.items()
        }
        if None in chances or len(chances) < len(given):
            raise Refusal("probabilities", "each option needs a name of its own")
        if abs((total := math.fsum(filter(None, chances.values()))) - 1) > _ROUNDING:
            raise Refusal("probabilities", f"must add up to 1; these add up to {total:g}")
        shares = {option: round((chance or 0) / total, 9) for option, chance in chances.items()}
        return msgspec.json.encode(shares, order="sorted").decode()

    def check_outcome(self, label: str, validation: "Validation") -> None:
        if label.startswith("{"):
            raise Refusal("label", "must be the option that came true")

    def check_resolution(self, outcome: Outcome, project: "Project") -> None:
        task = project.tasks.numbers.get(outcome.task)
        if task is None or not project.consensus.arrays.tasks["reports"][task]:
            return
        if outcome.label not in (own := cast(ChoicePool, project.consensus).options_of(task)):
            options = ", ".join(sorted(own)[:10])
            raise Refusal("label", f"is none of the task's options ({options}); if so, void it")

    def class_names(self, project: "Project") -> Iterable[str]:
        model = project.consensus
        return model.options if isinstance(model, ChoicePool) else project.classes.names

    def results(self, project: "Project", tasks: Indices, records: Records) -> Table:
        model = cast(ChoicePool, project.consensus)
        owners, options, chances = model.chances(tasks)
        tables: list[dict[str, float]] = [{} for _ in tasks]
        names = map(model.names.__getitem__, options.tolist())
        for option, k, chance in sorted(
            zip(names, owners.tolist(), rounded(chances).tolist(), strict=True)
        ):
            tables[k][option] = chance
        return {
            "label": [max(table, key=table.__getitem__, default=None) for table in tables],
            "confidence": [max(table.values(), default=0.0) for table in tables],
            "probabilities": tables,
        }

    def plain(self, task: str, answer: Any) -> Any:
        return ChoicePool.parse(answer) if answer.startswith("{") else answer

    def are_wrong(self, project: "Project", reports: Indices) -> Indices:
        """If another option is likelier in it than the one that leads."""
        chosen = project.consensus.view.reports[reports]
        tasks, places = np.unique(chosen["task"], return_inverse=True)
        rows = map(self.rows("", project, tasks).__getitem__, places.tolist())
        said = (ChoicePool.parse(project.classes.names[int(value)]) for value in chosen["value"])
        wrong = (
            row.state != "void" and chances.get(row.label or "", 0) < max(chances.values())
            for row, chances in zip(rows, said, strict=True)
        )
        return np.fromiter(wrong, bool, len(reports))

    def table_columns(self, classes: Iterable[str]) -> list[str]:
        return ["option", "probability", *self.columns]

    def as_written(self, table: Table) -> Table:
        """A row for each option, since each task has its own."""
        tables = [chances or {None: None} for chances in table["probabilities"]]
        tasks = np.arange(len(tables)).repeat(list(map(len, tables))).tolist()
        return {name: [column[i] for i in tasks] for name, column in table.items()} | {
            "option": list(chain.from_iterable(tables)),
            "probability": list(chain.from_iterable(map(dict.values, tables))),
        }

    def credits(self, project: "Project", reports: Records) -> Floats:
        """The Brier score of the last forecast. That over time rests on others' options."""
        model, credits = cast(ChoicePool, project.consensus), np.full(len(reports), np.nan)
        known = reports[is_known := model.arrays.tasks["outcome"][reports["task"]] > UNKNOWN]
        answers = list(map(project.answer_of, known["value"]))
        credits[is_known] = model.outcome_scores(self.rule, known["task"], answers)
        return credits
