"""Consensus on tasks that may have any number of labels."""

from collections.abc import Mapping, Sequence
from zlib import crc32

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit

from trueward.models.crowd import rules, scores
from trueward.models.crowd.arrays import UNKNOWN, Floats, Indices
from trueward.models.crowd.channel import Status
from trueward.models.crowd.distinct import distinct
from trueward.models.crowd.options import OptionsConsensus, yes_or_no_tasks
from trueward.models.crowd.reputation import Reputations, beyond_chance
from trueward.models.crowd.rules import Rule
from trueward.models.crowd.task_reports import reports_on
from trueward.models.crowd.votes import Votes

SEPARATOR = "|"

_FIRST_RATES = np.array([0.1, 0.8])  # Of giving a label that is false, and one that is true.
_PRIOR_TASKS = 4.0
_FIRST_EVIDENCE = np.diff(np.log([1 - _FIRST_RATES, _FIRST_RATES])).ravel()
_NEARLY_NONE = 0.1
_MOST_SCORED = 16


class MultiLabel(OptionsConsensus):
    """Dawid and Skene's model for each label, as a question of yes or no.

    For each label, a worker has a chance of giving it when it is true, and another when it is
    false. Both are shrunk towards the crowd's. Labels are taken to be independent, so that all are
    fitted at once on sparse rows. Log-odds are divided by 1 + (reports - 1) * the correlation of
    two workers' errors on a task.

    An answer is its labels with a bar before each, or a bar alone. Label k has the columns 2k and
    2k + 1: in `classes[0]`, the crowd's evidence from leaving it out and from giving it, beyond a
    first guess; in `seen`, each worker's beyond that. `classes[1, k]` is the log-odds of its
    share of tasks, and `belief[:, k]` its chance on each.

    Examples:
        >>> model, zeros = MultiLabel(), np.zeros(3)
        >>> width = model.width_for(["|cat|dog", "|cat", "|cat|cow|dog"])
        >>> model.make_room(tasks=1, workers=3, reports=3, width=width, features=0)
        >>> _ = model.insert(np.zeros(3, int), np.arange(3), np.arange(3.0), zeros, zeros)
        >>> model.fit()
        >>> dict(zip(model.options, (model.estimates(np.arange(1))[0] > 0.5).tolist()))
        {'cat': True, 'dog': True, 'cow': False}

    References:
        A. P. Dawid and A. M. Skene. Maximum likelihood estimation of observer error-rates using
        the EM algorithm. Applied Statistics 28(1), 1979.
    """

    @staticmethod
    def parse(text: str) -> Mapping[str, float]:
        return dict.fromkeys(filter(None, text.split(SEPARATOR)), 1.0)

    def width_for(self, classes: Sequence[str]) -> int:
        return max(super().width_for(classes), 2 * len(self.options))

    def estimates(self, tasks: Indices) -> Floats:
        """The calibrated chance of each of `options`."""
        return self._with_outcomes(self.arrays.chances, tasks)

    def credit_for(self, reports: Indices) -> tuple[Floats, Floats]:
        """Dice's overlap with the true labels, which is 1 if both sets are empty."""
        chosen = self.arrays.reports[reports]
        return chosen["merit"].astype(float), chosen["row"] * 1.0

    def reputations(self) -> Reputations:
        """Cohen's kappa over every task and label, with luck by each worker's habit for each."""
        view = self.view
        places = np.flatnonzero(self._are_checkable(np.arange(len(view.reports))))
        count, given, true, both = self._tallies(places)
        right = (count - given - true + 2 * both).sum(axis=1)
        lucky = (count - given - true + 2 * given * true / count.clip(1)).sum(axis=1)
        return beyond_chance(
            count[:, 0] * len(self.options), right, lucky, view.workers["reports"].copy()
        )

    def score(self, rule: Rule, folds: Indices, *, trust_majority: bool) -> scores.Scores:
        """The mean of a yes-or-no score for each of the commonest labels that has a reference."""
        view, places = self.view, self._scored_reports()
        task, worker = (view.reports[name][places].astype(np.intp) for name in ("task", "worker"))
        said, outcomes = (
            self.vectors(view.reports["value"][places]).T.tocsr(),
            view.tasks["outcome"],
        )
        truth = self._with_outcomes(view.belief, np.arange(len(view.tasks)))
        total, count = np.zeros((2, len(view.reports)))
        statuses: list[Status] = ["too-few-reports"] * scores.FOLDS
        for k in np.argsort(-said.sum(axis=1) - truth.sum(axis=0), kind="stable")[:_MOST_SCORED][
            ::-1
        ]:
            votes = Votes(task, worker, said[[k]].toarray()[0], len(outcomes), len(folds), 2)
            known = np.where(outcomes > UNKNOWN, 1 + truth[:, k].astype(int), outcomes)
            side = yes_or_no_tasks(
                view.belief[:, k], known, view.tasks["group"].copy(), trust_majority
            )
            found = scores.score(votes, folds, rule, side)
            total[places] += np.nan_to_num(found.of_reports)
            count[places] += ~np.isnan(found.of_reports)
            statuses = [
                a if a == "scored" else b for a, b in zip(statuses, found.statuses, strict=True)
            ]
        return scores.Scores(total / np.where(count, count, np.nan), statuses)

    def blind_score(self, rule: Rule) -> float:
        return rules.blind_score(rule, 2, may_hedge=False)

    def _most_squared_distance(self) -> float:
        return max(len(self.options), 1)

    def _start(self) -> None:
        """From each label's share of the votes."""
        everything = np.arange(len(self.view.tasks))
        voters, rows, _, labels, weights = self._votes(everything)
        votes = self._by_label(rows, labels, weights, len(everything))
        self.view.belief[:, : len(self.options)] = votes / voters.sum(axis=1).clip(1e-9)[:, None]
        self._update_globals()

    def _learn(self, tasks: Indices) -> None:
        tasks, a, size = distinct(tasks), self.arrays, len(self.options)
        voters, rows, workers, labels, weights = self._votes(tasks)
        # As if everyone had left out every label, and then for those that they gave.
        crowd = a.classes[0, : 2 * size].reshape(size, 2) + _FIRST_EVIDENCE
        count = voters.sum(axis=1)[:, None]
        log_odds = (
            a.classes[1, :size] + count * crowd[:, 0] + (voters @ self.view.seen)[:, : 2 * size : 2]
        )
        own = a.seen[workers, 2 * labels + 1] - a.seen[workers, 2 * labels]
        gained = weights * (own + crowd[labels, 1] - crowd[labels, 0])
        log_odds += self._by_label(rows, labels, gained, len(tasks))
        belief = expit(log_odds)
        chances = expit(log_odds / (1 + (count - 1).clip(0) * a.totals[0]["shared_error"]))
        a.totals["moved"] += np.abs(belief - a.belief[tasks, :size]).sum() / max(size, 1)
        a.belief[tasks, :size], a.chances[tasks, :size] = belief, chances
        truth = self._with_outcomes(a.belief, tasks)
        a.tasks["label"][tasks] = (truth > 0.5) @ self._hashes() % 2**31

        places, owners = reports_on(a.tasks, a.reports, tasks)
        report, labels, _ = self.entries(a.reports["value"][places])
        both = np.bincount(report, truth[owners[report], labels], len(places))
        sizes = np.bincount(report, minlength=len(places)) + truth.sum(axis=1)[owners]
        overlap = (2 * both + _NEARLY_NONE) / (sizes + _NEARLY_NONE)
        self._replace_merits(places, overlap, self._are_checkable(places))

    def _decide(self, tasks: Indices) -> None:
        """A task is settled when each label is. Its confidence is the chance of the whole set."""
        chances = self.estimates(tasks)
        sure = np.maximum(chances, 1 - chances)
        self.arrays.tasks["confidence"][tasks] = sure.min(axis=1, initial=1)
        super()._decide(tasks)
        self.arrays.tasks["confidence"][tasks] = sure.prod(axis=1)

    def _fit_globals(self, sample: Indices) -> None:
        a, size = self.view, len(self.options)
        places = np.flatnonzero(self._are_checkable(np.arange(len(a.reports))))
        count, given, true, both = self._tallies(places)
        # By worker, label, and whether the label is true.
        tasks, hits = np.stack([count - true, true], -1), np.stack([given - both, both], -1)
        crowd = _shrunk(hits.sum(axis=0), tasks.sum(axis=0), _FIRST_RATES)
        rates = _shrunk(hits, tasks, crowd)
        a.classes[0, : 2 * size] = (_evidence(crowd) - _FIRST_EVIDENCE).ravel()
        a.seen[:, : 2 * size] = (_evidence(rates) - _evidence(crowd)).reshape(len(rates), 2 * size)
        truth = self._with_outcomes(a.belief, sample)
        a.classes[1, :size] = logit(_shrunk(truth.sum(axis=0), len(sample), 0.5))

        voters, rows, _, labels, weights = self._votes(sample)
        squares, is_true = voters.multiply(voters), truth > 0.5
        expected, variance = (
            np.where(is_true, by @ x[..., 1], by @ x[..., 0])
            for by, x in ((voters, rates), (squares, rates * (1 - rates)))
        )
        errors = self._by_label(rows, labels, weights, len(sample)) - expected
        others = (voters.sum(axis=1) - 1).clip(0)[:, None]
        excess = ((errors**2 - variance) * (others > 0)).sum()
        a.totals["shared_error"] = np.clip(
            excess / ((variance * others).sum() + _PRIOR_TASKS), 0, 1
        )

    def _votes(self, tasks: Indices) -> tuple[csr_array, Indices, Indices, Indices, Floats]:
        """Weights by task and worker; then each given label's task, worker, number and weight."""
        a = self.arrays
        places, owners = reports_on(a.tasks, a.reports, tasks)
        workers = a.reports["worker"][places]
        weights, (report, labels, _) = (
            a.workers["weight"][workers],
            self.entries(a.reports["value"][places]),
        )
        starts = np.r_[0, a.tasks["reports"][tasks].cumsum()]
        voters = csr_array((weights, workers, starts), (len(tasks), a.totals[0]["workers"]))
        return voters, owners[report], workers[report], labels, weights[report]

    def _tallies(self, places: Indices) -> tuple[Floats, Floats, Floats, Floats]:
        """By worker and label: how many of these reports there are, give it, should, and both."""
        view = self.view
        tasks, workers, count = (
            view.reports["task"][places],
            view.reports["worker"][places],
            len(view.workers),
        )
        truth = self._with_outcomes(view.belief, np.arange(len(view.tasks)))
        done = csr_array((np.ones(len(places)), (workers, tasks)), (count, len(truth)))
        report, labels, ones = self.entries(view.reports["value"][places])
        given, both = (
            self._by_label(workers[report], labels, x, count)
            for x in (ones, truth[tasks[report], labels])
        )
        return done.sum(axis=1)[:, None], given, done @ truth, both

    def _by_label(self, rows: Indices, labels: Indices, values: Floats, count: int) -> Floats:
        size = len(self.options)
        return np.bincount(rows * size + labels, values, count * size).reshape(count, size)

    def _with_outcomes(self, chances: Floats, tasks: Indices) -> Floats:
        found, outcomes = (
            chances[tasks, : len(self.options)].astype(float),
            self.arrays.tasks["outcome"][tasks],
        )
        found[known := np.flatnonzero(outcomes > UNKNOWN)] = 0
        rows, labels, _ = self.entries(outcomes[known] - 1)
        found[known[rows], labels] = 1
        return found

    def _hashes(self) -> Indices:
        """Of the labels. Their sum tells when a task's set has changed, and must be published."""
        return np.array([crc32(label.encode()) for label in self.options], np.int64)


def _shrunk(hits: Floats, tasks: Floats | int, usual: Floats | float) -> Floats:
    return np.asarray((hits + _PRIOR_TASKS * usual) / (tasks + _PRIOR_TASKS))


def _evidence(rates: Floats) -> Floats:
    """The log-likelihood ratios of leaving a label out, and of giving it."""
    return np.concatenate([np.diff(np.log1p(-rates)), np.diff(np.log(rates))], axis=-1)
