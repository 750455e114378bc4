"""The figures that a replay reports."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.table import Table
from scipy.special import expit

from trueward.agents.fraud.store.records import CHALLENGE, DECISIONS, DECLINED, FLAGGED, NO_LABEL
from trueward.models.ensemble import Ensemble
from trueward.models.evaluation import RunningRanking, precision_and_recall
from trueward.replay.fraud.replay import Scored

LEVELS = np.union1d(expit(np.linspace(-14, 14, 561)), np.arange(100) / 100)
"""The thresholds that a report draws. Level n holds the scores above `LEVELS[n]`."""

_MOST_MOMENTS = 256


class Moment(NamedTuple):
    rows: int
    members: dict[str, float]
    fields: dict[int, float]
    """The linear member's weights, by key."""


class Backtest:
    """Tallies are by label, and then by decision or level."""

    def __init__(self, *, silence_is_honest: bool) -> None:
        self.silence_is_honest = silence_is_honest
        self._moment_rows = 1
        self.rows = 0
        self.ranking = RunningRanking()
        self.outcomes = np.zeros((2, len(DECISIONS)), np.int64)
        self.counts, self.scores, self.amounts = np.zeros((3, 2, len(LEVELS)))
        self.moments: list[Moment] = []

    def add(self, scored: Scored) -> None:
        known, labels = self._labelled(scored)
        self.rows += len(known)
        self.ranking.add(labels, scored.scores[known])
        np.add.at(self.outcomes, (labels, scored.decisions[known]), 1)

    def add_detail(self, scored: Scored, amounts: NDArray[np.float64], model: Ensemble) -> None:
        """Tally what only the report needs."""
        known, labels = self._labelled(scored)
        scores = scored.scores[known]
        cells = labels, (LEVELS.searchsorted(scores) - 1).clip(0)
        np.add.at(self.counts, cells, 1)
        np.add.at(self.scores, cells, scores)
        np.add.at(self.amounts, cells, np.nan_to_num(np.abs(amounts[known])))
        if not self.moments or self.rows >= self.moments[-1].rows + self._moment_rows:
            fields = {field.key: field.weight for field in model.linear.describe()}
            self.moments.append(Moment(self.rows, model.weights, fields))
        if len(self.moments) > _MOST_MOMENTS:
            self.moments, self._moment_rows = self.moments[::2], 2 * self.rows // _MOST_MOMENTS

    def figures(self) -> dict[str, str]:
        figures = {
            "rows": f"{self.rows:,}",
            "with a label": f"{self.outcomes.sum():,}",
            "frauds": f"{self.outcomes[1].sum():,}",
            "average precision": shown(self.ranking.average_precision()),
            "ROC-AUC": shown(self.ranking.roc_auc()),
        }
        challenges = self.outcomes[:, DECISIONS.index(CHALLENGE)].any()
        flagged = "challenge, " * int(challenges) + "review or decline"
        for name, decisions in ((flagged, FLAGGED), ("decline", DECLINED)):
            precision, recall = map(shown, precision_and_recall(self.outcomes, decisions))
            figures |= {f"precision of {name}": precision, f"recall of {name}": recall}
        return figures

    def table(self) -> Table:
        table = Table(show_header=False, box=None, pad_edge=False)
        table.add_column()
        table.add_column(justify="right")
        for row in self.figures().items():
            table.add_row(*row)
        return table

    def _labelled(self, scored: Scored) -> tuple[NDArray[np.bool_], NDArray[np.int8]]:
        labels = np.maximum(scored.labels, 0) if self.silence_is_honest else scored.labels
        known = labels != NO_LABEL
        return known, labels[known]


class Backtests:
    """Whether an empty label is honest may be known only at the end, so both are tallied."""

    def __init__(self) -> None:
        self._each = [Backtest(silence_is_honest=False)]

    def taking(self, scored: Scored) -> list[Backtest]:
        """Those to add it to. They part at the first empty label."""
        if len(self._each) == 1 and (scored.labels == NO_LABEL).any():
            self._each.append(deepcopy(self._each[0]))
            self._each[1].silence_is_honest = True
        return self._each

    def chosen(self, *, has_maturity: bool) -> Backtest:
        return self._each[-1 if has_maturity or not self._each[0].outcomes[0].any() else 0]


def shown(figure: float | None) -> str:
    return "undefined" if figure is None else f"{figure:.4f}"
