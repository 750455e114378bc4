"""The service's own data as sources. They never reveal whether a field or a project exists."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trueward.agents.admin import Admin
from trueward.agents.crowd.admin import ExportCredits
from trueward.agents.fraud.admin.export import ExportColumns
from trueward.agents.fraud.features.names import draws_on_history
from trueward.agents.fraud.policy.schema import LIVE_FIELD, SCORE_FIELD, SHADOW_FIELD
from trueward.agents.fraud.store.member_log_odds import cell_names
from trueward.models.features.rows import number_key
from trueward.releases.columns import Columns, Texts, as_cells, require
from trueward.service import deployment
from trueward.streams.errors import Refusal

_OF_THE_MODEL = SCORE_FIELD, LIVE_FIELD, SHADOW_FIELD


@dataclass(frozen=True)
class StoredTransactions:
    """The stored transactions, as a source."""

    admin: Admin
    name: str = "stored transactions"

    def check(self, person: str | None, columns: Sequence[str]) -> None:
        """Refuse a person or columns that a release may not use, judging by the settings alone."""
        known = deployment.known_entities(self.admin.store)
        if person not in known:
            listed = ", ".join(sorted(known)) or "it has none"
            raise Refusal("person", f"must be one of the service's entities: {listed}")
        mixed = set(map(number_key, cell_names()))
        for column in columns:
            is_mixed = number_key(column) in mixed or draws_on_history(column, known)
            if is_mixed or column in (*_OF_THE_MODEL, *known):
                raise Refusal(column, "draws on other people's data, or names a person")

    def read(self, numbers: Sequence[str], texts: Sequence[str]) -> Columns:
        found = self.admin.call(ExportColumns(numbers=numbers, texts=texts))
        coded = {name: Texts.of(as_cells(values)) for name, values in found.texts.items()}
        return Columns(found.size, found.numbers, coded)


@dataclass(frozen=True)
class StoredReports:
    """A project's stored reports, as a source."""

    admin: Admin
    project: str

    @property
    def name(self) -> str:
        return f"the reports of project {self.project}"

    def check(self, person: str | None, columns: Sequence[str]) -> None:
        if person not in ("worker", "task"):
            raise Refusal("person", "must be worker or task")

    def read(self, numbers: Sequence[str], texts: Sequence[str]) -> Columns:
        require(numbers, ("label", "probability", "credit"))
        require(texts, ("task", "worker", "label"))
        stored = self.admin.call(ExportCredits(project=self.project))
        size = len(stored.codes.get("task", b"")) // 4
        named = {"task": Texts(np.full(size, -1), [])}
        named["worker"] = named["label"] = named["task"]
        for name, codes in stored.codes.items():
            named[name] = Texts(np.frombuffer(codes, "i4").astype(np.intp), stored.names[name])
        found = {"label": named["label"].as_numbers(), "probability": np.full(size, np.nan)}
        found |= {"credit": found["probability"]}
        found |= {name: np.frombuffer(values) for name, values in stored.numbers.items()}
        return Columns(size, {n: found[n] for n in numbers}, {n: named[n] for n in texts})
